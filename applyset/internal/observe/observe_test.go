package observe_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/stub"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestWithNoWatchOneListOfEachPairSortsOutTheMembers(t *testing.T) {
	p := stub.New(t)
	p.Record("ConfigMap", "Secret")
	p.Member(stub.Object("ConfigMap", "same"))
	p.Member(stub.Object("ConfigMap", "changed"))
	p.Member(stub.Object("Secret", "dropped")).DeepCopyInto(p.Store(stub.Object("Secret", "copy")))
	p.API.Objects[3].SetName("copy")

	view := p.View(stub.Object("ConfigMap", "same"), stub.Object("ConfigMap", "changed", "k", "v"), stub.Object("ConfigMap", "new"))
	view.Observe(t.Context())
	type state struct{ exists, fresh, listed bool }
	for name, want := range map[string]state{"same": {exists: true, fresh: true}, "changed": {exists: true, listed: true}, "new": {}} {
		m := view.Desired.Get(stub.Ref("ConfigMap", name))
		if got := (state{m.Exists, m.Fresh, m.Listed != nil}); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	if got := view.Undesired(); !slices.Equal(got, []report.Ref{stub.Ref("Secret", "dropped")}) {
		t.Errorf("undesired: %v", got)
	}
	if got := p.API.Requests(); got != "list ConfigMap, list Secret" {
		t.Errorf("requests: %s", got)
	}
}

func TestAFailedListFailsOnlyTheMembersOfItsPair(t *testing.T) {
	p, down := stub.New(t), errors.New("down")
	p.API.Fail = map[string]error{"list Secret": down}
	all := p.Observed(stub.Object("Secret", "a"), stub.Object("ConfigMap", "b")).Desired.All
	if !errors.Is(all[0].Err, down) || all[1].Err != nil {
		t.Errorf("the Secret has %v, and the ConfigMap %v", all[0].Err, all[1].Err)
	}
}

func TestAnIncompletePassForgetsNothingOfALaterStage(t *testing.T) {
	for name, c := range map[string]struct{ member, incomplete, kept bool }{
		"an external object":           {incomplete: true, kept: true},
		"one that is dropped":          {},
		"a member with a newer status": {member: true, incomplete: true, kept: true},
	} {
		p := stub.New(t)
		p.Record("Secret")
		if c.member {
			p.Member(stub.Object("Secret", "later")).SetResourceVersion("2")
		}
		later := &cache.State{Ref: stub.Ref("Secret", "later")}
		p.Parent.Cache.Put(later, &cache.Entry{UID: "uid-later", Version: "1", Member: c.member, Desired: 7, ServerDrift: 9})

		view := p.View(stub.Object("ConfigMap", "first"))
		view.Incomplete = c.incomplete
		view.Observe(t.Context())
		p.Parent.Cache.Load(slices.Values([]*cache.State{later}))
		if kept := later.Cached != nil && later.Cached.Desired == 7 && later.Cached.ServerDrift == 9; kept != c.kept {
			t.Errorf("%s: its entry is %+v", name, later.Cached)
		}
	}
}
