package decide

import "testing"

func TestNext(t *testing.T) {
	member := Desired{Update: true}
	exists := Cached{Exists: true}
	changed := Cached{Exists: true, DesiredChanged: true, NewDigest: true, BodyKnown: true}
	missing := Live{State: Absent}
	// on returns the facts for a member that was read.
	on := func(turn Turn, live Live) Facts {
		live.State = Present
		return Facts{Turn: turn, Desired: member, Live: live}
	}
	for name, c := range map[string]struct {
		facts  Facts
		step   Step
		reason Reason
	}{
		"unusable":                    {Facts{Desired: Desired{Unusable: true}}, Refuse, Unusable},
		"unusable, in a later wave":   {Facts{Turn: Held, Desired: Desired{Unusable: true}}, Wait, NotItsTurn},
		"unusable since it was sent":  {Facts{Turn: Held, Desired: Desired{Unusable: true}, Cached: Cached{Applied: true}}, Refuse, Unusable},
		"before its CRD":              {Facts{Desired: Desired{Unusable: true, AwaitsCRD: true}}, Wait, CRDNotServed},
		"paused in the desired state": {Facts{Desired: Desired{Paused: true}, Cached: Cached{Unchanged: true}}, Wait, Paused},

		"idle":                          {Facts{Desired: member, Cached: Cached{Exists: true, Unchanged: true}}, Nothing, Unchanged},
		"never seen":                    {Facts{Desired: member}, Create, Missing},
		"never seen, in a preview":      {Facts{Desired: member, ReadFirst: true}, Read, Unknown},
		"never seen, with OnCreate":     {Facts{Desired: Desired{ConfirmMissing: true}}, Read, Unknown},
		"changed on the cluster":        {Facts{Desired: member, Cached: exists}, Read, Unknown},
		"changed in the desired state":  {Facts{Desired: member, Cached: changed}, Apply, DesiredChange},
		"changed, in a preview":         {Facts{Desired: member, Cached: changed, ReadFirst: true}, Read, Unknown},
		"changed, in a later wave":      {Facts{Turn: RolledOut, Desired: member, Cached: changed}, Wait, NotItsTurn},
		"changed, and not updated":      {Facts{Cached: changed}, Read, Unknown},
		"changed, with ignored fields":  {Facts{Desired: member, Cached: Cached{Exists: true, DesiredChanged: true}}, Read, Unknown},
		"other options in a later wave": {Facts{Turn: Held, Desired: member, Cached: Cached{Exists: true, DesiredChanged: true, BodyKnown: true}}, Read, Unknown},

		"a new revision, put off":  {on(Due, Live{Differs: true, NewRevision: true, PutOff: true}), Apply, Differs},
		"the rest is rejected too": {on(Due, Live{Differs: true, Rejected: true, NoPatch: true, PutOff: true}), Refuse, Rejected},

		"missing":                     {Facts{Desired: member, Live: missing}, Create, Missing},
		"missing and shared":          {Facts{Desired: Desired{Ownership: Shared}, Live: missing}, Create, Missing},
		"missing and external":        {Facts{Desired: Desired{Ownership: External}, Live: missing}, Wait, Missing},
		"new in a later wave":         {Facts{Turn: Held, Desired: member, Live: missing}, Wait, NotItsTurn},
		"deleted in a later wave":     {Facts{Turn: Held, Desired: member, Cached: Cached{Applied: true}, Live: missing}, Create, Missing},
		"deleted after a rollout":     {Facts{Turn: RolledOut, Desired: member, Live: missing}, Create, Missing},
		"shared, and there":           {Facts{Desired: Desired{Ownership: Shared, Update: true}, Live: Live{State: Present, Differs: true}}, Nothing, NotUpdated},
		"shared, and a member so far": {Facts{Desired: Desired{Ownership: Shared}, Live: Live{State: Present, MarksDiffer: true}}, Mark, NotUpdated},
		"not updated":                 {Facts{Live: Live{State: Present, Differs: true}}, Nothing, NotUpdated},
		"not updated, in a new wave":  {Facts{Live: Live{State: Present, MarksDiffer: true}}, Mark, NotUpdated},

		"changed, and the caller has a say": {Facts{Desired: member, Cached: changed, MustAsk: true}, Read, Unknown},
		"missing, and the caller has a say": {Facts{Desired: member, Live: missing, MustAsk: true}, Create, Missing},
		"differs, and the caller has a say": {Facts{Desired: member, Live: Live{State: Present, Differs: true, NewRevision: true}, MustAsk: true}, Ask, Differs},
		"later, and the caller has a say":   {Facts{Turn: Held, Desired: member, Live: Live{State: Present, Differs: true}, MustAsk: true}, Wait, NotItsTurn},

		"throttled, and drifted": {Facts{Throttled: true, Desired: member, Live: Live{State: Present, Differs: true}}, Wait, Throttled},
		"throttled, and deleted": {Facts{Throttled: true, Desired: member, Live: missing}, Wait, Throttled},
		"throttled, and at rest": {Facts{Throttled: true, Desired: member, Live: Live{State: Present}}, Nothing, AsDesired},

		"terminating":                   {on(Due, Live{Terminating: true, Foreign: true}), Wait, Terminating},
		"foreign":                       {on(Due, Live{Foreign: true, Differs: true}), Refuse, NotMember},
		"foreign in a later wave":       {on(Held, Live{Foreign: true}), Wait, NotItsTurn},
		"foreign after a rollout":       {on(RolledOut, Live{Foreign: true}), Refuse, NotMember},
		"paused on the cluster":         {on(Due, Live{Paused: true, Differs: true}), Wait, Paused},
		"from another set":              {on(Due, Live{OldOwnerRef: true, Differs: true}), Mark, FromOtherSet},
		"from another set, later":       {on(RolledOut, Live{OldOwnerRef: true}), Wait, NotItsTurn},
		"as desired":                    {on(Held, Live{}), Nothing, AsDesired},
		"differs":                       {on(Due, Live{Differs: true}), Apply, Differs},
		"drifted in a later wave":       {on(Held, Live{Differs: true, Applied: true}), Apply, Differs},
		"stripped in a later wave":      {Facts{Turn: Held, Desired: member, Cached: Cached{Applied: true}, Live: Live{State: Present, Differs: true}}, Apply, Differs},
		"outdated in a later wave":      {on(RolledOut, Live{Differs: true, NewRevision: true}), Wait, NotItsTurn},
		"of another revision":           {on(Due, Live{Differs: true, NewRevision: true}), Replace, NewRevision},
		"in a version that is gone":     {on(Due, Live{Differs: true, Rejected: true, Inconvertible: true}), Restate, Inconvertible},
		"with a field that lingers":     {on(Due, Live{Differs: true, Lingers: true}), Patch, Lingering},
		"lingering for good":            {on(Due, Live{Differs: true, Lingers: true, Rejected: true, NoPatch: true}), Replace, Rejected},
		"merged into something invalid": {on(Due, Live{Differs: true, Rejected: true}), Patch, BadMerge},
		"rewritten, and edited":         {on(Held, Live{Differs: true, Applied: true, Rejected: true, Rewritten: true}), Patch, BadMerge},
		"kept, with an ownerRef, held":  {on(Held, Live{Differs: true, WrongOwnerRef: true}), Mark, WrongOwnerRef},
		"rejected":                      {on(Due, Live{Differs: true, Rejected: true, NoPatch: true}), Replace, Rejected},
		"rejected, as it was rewritten": {on(Due, Live{Differs: true, Rejected: true, NoPatch: true, Rewritten: true}), Nothing, Rewritten},
		"with leftovers":                {on(Due, Live{Differs: true, Leftovers: LeftoversUndecided}), Probe, Leftovers},
		"with leftovers that go":        {on(Due, Live{Differs: true, Leftovers: LeftoversGo}), Patch, Leftovers},
		"with leftovers, and at rest":   {on(Due, Live{Leftovers: LeftoversUndecided}), Nothing, AsDesired},
		"with additions":                {Facts{Desired: member, Live: Live{State: Present, Differs: true, Additions: AdditionsUndecided}, MustAsk: true}, Probe, Additions},
		"with additions that go":        {on(Held, Live{Differs: true, Applied: true, Additions: AdditionsGo}), Patch, Additions},
		"a Secret that is rejected":     {on(Due, Live{Differs: true, Rejected: true, NoPatch: true, MayBeRewritten: true}), Probe, Rewritten},
		"rewritten, with an edit left":  {on(Due, Live{Differs: true, Rejected: true, NoPatch: true, Rewritten: true, Edited: true}), Apply, Rewritten},
		"rewritten, and in a new wave":  {on(Due, Live{Differs: true, Rejected: true, NoPatch: true, Rewritten: true, MarksDiffer: true}), Mark, Rewritten},
	} {
		if got, want := Next(c.facts), (Decision{c.step, c.reason}); got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}
