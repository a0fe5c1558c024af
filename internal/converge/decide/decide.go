// Package decide says what to do next about one desired object. It does no I/O,
// and has no lock and no clock. Apply, Repair and Preview all ask it.
package decide

// Step is what to do.
type Step string

// The steps. Create, Apply, Restate, Patch, Mark and Replace write.
const (
	Nothing Step = "nothing" // report the object's readiness
	Read    Step = "read"    // get the live object, and ask again
	Ask     Step = "ask"     // preview the change for BeforeChange, and wait or decide again
	Probe   Step = "probe"   // send a dry run for a fact that is missing, and ask again
	Create  Step = "create"  // apply, on condition that the object does not exist
	Apply   Step = "apply"   // apply, on condition that it is the version that was judged
	Restate Step = "restate" // move its managedFields to the desired version, and ask again
	Patch   Step = "patch"   // look for an update that the server accepts, and send it or ask again
	Mark    Step = "mark"    // patch only the metadata that tracks, orders and protects it
	Replace Step = "replace" // have the caller delete it, and create it anew
	Wait    Step = "wait"
	Refuse  Step = "refuse"
)

// Reason is why.
type Reason string

// The reasons.
const (
	Unchanged     Reason = "neither it nor the desired object has changed"
	Unknown       Reason = "the live object is not known"
	Unusable      Reason = "it cannot be applied"
	CRDNotServed  Reason = "its CRD is not served yet"
	NotItsTurn    Reason = "its turn has not come"
	Paused        Reason = "it is paused"
	Throttled     Reason = "it was written too often in a row"
	Missing       Reason = "it does not exist yet"
	Terminating   Reason = "it is terminating"
	NotMember     Reason = "it exists outside the set"
	FromOtherSet  Reason = "it has an ownerRef to the parent that it leaves"
	WrongOwnerRef Reason = "its ownerRef to the parent is missing, or must go"
	NotUpdated    Reason = "its content is left alone"
	AsDesired     Reason = "it is as desired"
	DesiredChange Reason = "the desired object has changed"
	Differs       Reason = "it differs from the desired object"
	NewRevision   Reason = "its revision has changed"
	Rewritten     Reason = "a webhook rewrote an immutable field, and would do so to a replacement too"
	Inconvertible Reason = "the server cannot convert it to a version in its managedFields"
	Lingering     Reason = "an apply would leave a dropped field in force"
	Leftovers     Reason = "earlier managers' fields in its Pod template stay until that changes"
	Additions     Reason = "others have added fields to its Pod template"
	BadMerge      Reason = "the server rejects the apply"
	Rejected      Reason = "the server rejects the update"
)

// Decision is a step and its reason.
type Decision struct {
	Step   Step
	Reason Reason
}

// Next returns the next step. The first case that holds decides.
func Next(f Facts) Decision {
	d := unthrottled(f)
	leadsToWrite := d.Step != Nothing && d.Step != Read && d.Step != Wait && d.Step != Refuse
	if f.Throttled && leadsToWrite {
		return Decision{Wait, Throttled}
	}
	return d
}

func unthrottled(f Facts) Decision {
	switch d := f.Desired; {
	case d.Unusable && f.Turn == Held && !f.Cached.Applied:
		return Decision{Wait, NotItsTurn} // an earlier wave may yet bring its kind, or the permission for it
	case d.AwaitsCRD:
		return Decision{Wait, CRDNotServed}
	case d.Unusable:
		return Decision{Refuse, Unusable}
	case d.Paused:
		return Decision{Wait, Paused}
	case f.Live.State == Unread:
		return unread(f)
	case f.Live.State == Absent:
		return absent(f)
	}
	return present(f)
}

// unread goes by the cache where that saves a read.
func unread(f Facts) Decision {
	switch d, c := f.Desired, f.Cached; {
	case c.Unchanged:
		return Decision{Nothing, Unchanged}
	case !c.Exists && !f.ReadFirst && !d.ConfirmMissing:
		return absent(f) // a create fails if the object exists after all
	case c.DesiredChanged && d.Update && f.Turn != Due && c.NewDigest:
		return Decision{Wait, NotItsTurn}
	case c.DesiredChanged && d.Update && f.Turn == Due && c.BodyKnown && !f.ReadFirst && !f.MustAsk:
		return Decision{Apply, DesiredChange}
	}
	return Decision{Read, Unknown}
}

func absent(f Facts) Decision {
	switch {
	case f.Desired.Ownership == External:
		return Decision{Wait, Missing}
	case f.Turn == Held && !f.Cached.Applied:
		return Decision{Wait, NotItsTurn}
	}
	return Decision{Create, Missing}
}

func present(f Facts) Decision {
	switch d, l := f.Desired, f.Live; {
	case l.Terminating:
		return Decision{Wait, Terminating}
	case d.Ownership != Member:
		return markOnly(l, NotUpdated)
	case l.Foreign && f.Turn == Held:
		return Decision{Wait, NotItsTurn}
	case l.Foreign:
		return Decision{Refuse, NotMember}
	case l.Paused:
		return Decision{Wait, Paused}
	case l.OldOwnerRef && f.Turn != Due:
		return Decision{Wait, NotItsTurn}
	case l.OldOwnerRef:
		return Decision{Mark, FromOtherSet}
	case l.WrongOwnerRef:
		return Decision{Mark, WrongOwnerRef} // in any turn, as the parent can go at any time
	case !d.Update:
		return markOnly(l, NotUpdated)
	case !l.Differs:
		return Decision{Nothing, AsDesired}
	case f.Turn != Due && !f.Cached.Applied && !l.Applied:
		return Decision{Wait, NotItsTurn} // it is a change, and not drift
	case l.Additions == AdditionsUndecided:
		return Decision{Probe, Additions}
	case f.MustAsk:
		return Decision{Ask, Differs}
	case l.NewRevision && !l.PutOff:
		return Decision{Replace, NewRevision}
	case l.Inconvertible:
		return Decision{Restate, Inconvertible}
	case l.Leftovers == LeftoversUndecided:
		return Decision{Probe, Leftovers}
	case !l.Rejected && l.Leftovers == LeftoversGo:
		return Decision{Patch, Leftovers} // one write, as a fold of its own would give them up even if the change never follows
	case !l.Rejected && l.Additions == AdditionsGo:
		return Decision{Patch, Additions}
	case !l.Rejected && l.Lingers:
		return Decision{Patch, Lingering}
	case !l.Rejected:
		return Decision{Apply, Differs}
	case !l.NoPatch:
		return Decision{Patch, BadMerge}
	case l.PutOff:
		return Decision{Refuse, Rejected}
	case l.MayBeRewritten:
		return Decision{Probe, Rewritten}
	case l.Rewritten && l.Edited:
		return Decision{Apply, Rewritten}
	case l.Rewritten:
		return markOnly(l, Rewritten)
	}
	return Decision{Replace, Rejected}
}

func markOnly(l Live, why Reason) Decision {
	if l.MarksDiffer {
		return Decision{Mark, why}
	}
	return Decision{Nothing, why}
}
