package protect_test

import (
	"errors"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/inventory"
	"github.com/reconcilekit/reconcilekit/applyset/internal/protect"
	"github.com/reconcilekit/reconcilekit/applyset/internal/stub"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// run goes through the protection of one pass, and returns its requests.
func run(t *testing.T, p *stub.Parts, desired ...client.Object) (string, report.Entries) {
	t.Helper()
	view := p.Observed(desired...)
	members := &inventory.Inventory{View: view, Parent: p.Parent, Marks: p.Marks, Engine: p.Engine}
	failures := protect.Protector{View: view, Notes: p.Notes, Inventory: members, Recorded: true}.Run(t.Context())
	return p.API.Requests(), failures
}

func TestAKeepMarkerIsWrittenOnlyWhereItIsDue(t *testing.T) {
	keep := []string{keys.Keep, "always"}
	for name, c := range map[string]struct {
		live, desired []string
		failure       error
		requests      string
		keep          string
		fails         bool
	}{
		"none is asked for": {},
		"it is there":       {live: keep, desired: keep, keep: "always"},
		"it is new":         {desired: keep, requests: "patch a", keep: "always"},
		"paused":            {live: []string{keys.Paused, "true"}, desired: keep},
		"just deleted":      {desired: keep, failure: apierrors.NewNotFound(schema.GroupResource{}, "a"), requests: "patch a"},
		"refused":           {desired: keep, failure: errors.New("no"), requests: "patch a", fails: true},
		"always outrun": {
			desired: keep, failure: apierrors.NewConflict(schema.GroupResource{}, "a", errors.New("changed")), fails: true,
			requests: strings.Repeat("get a, ", converge.MaxRaces) + strings.Repeat("patch a, ", converge.MaxRaces) + "patch a",
		},
	} {
		p := stub.New(t)
		live := p.Member(stub.Object("ConfigMap", "a", c.live...))
		p.API.Fail = map[string]error{"patch a": c.failure}
		requests, failures := run(t, p, stub.Object("ConfigMap", "a", c.desired...))
		if requests != c.requests || (len(failures) > 0) != c.fails || object.Annotation(live, keys.Keep) != c.keep {
			t.Errorf("%s: after %q and the failures %v, it has %v", name, requests, failures, live.GetAnnotations())
		}
	}
}

// collect has the garbage collector take each member that has no keep marker.
func collect(p *stub.Parts) {
	p.Marks.Owner.Refer, p.Marks.Owner.If = true, func(obj client.Object) bool { return !keys.MayBeKept(obj) }
	p.Engine.Owner = p.Marks.Owner
}

func TestADroppedMemberThatIsKeptLosesItsOwnerRef(t *testing.T) {
	p := stub.New(t)
	collect(p)
	p.Record("Secret")
	kept, collected := p.Member(stub.Object("Secret", "kept", keys.Keep, "always")), p.Member(stub.Object("Secret", "collected"))
	kept.SetOwnerReferences(stub.Owners("parent"))
	requests, failures := run(t, p, stub.Object("ConfigMap", "a"))
	if requests != "list Secret, patch kept" || len(failures) > 0 || p.Marks.Owner.Owns(kept) || !p.Marks.Owner.Owns(collected) {
		t.Errorf("after %q and the failures %v, the owners are %v and %v",
			requests, failures, kept.GetOwnerReferences(), collected.GetOwnerReferences())
	}
}

func TestAProtectionThatWasOnlyADryRunIsNotTakenForStored(t *testing.T) {
	p, desired := stub.New(t), stub.Object("ConfigMap", "a", keys.Keep, "always")
	collect(p)
	p.Member(desired).SetOwnerReferences(stub.Owners("parent"))
	p.API.DryRun = true
	view := p.Observed(desired)
	members := &inventory.Inventory{View: view, Parent: p.Parent, Marks: p.Marks, Engine: p.Engine}
	p.Must(protect.Protector{View: view, Notes: p.Notes, Inventory: members, Recorded: true}.Run(t.Context()).Err())
	if got := p.API.Requests(); got != "patch a" {
		t.Fatalf("requests: %s", got)
	}
	// The engine starts from Listed. If that is as desired, it is cached as final under the version that is stored.
	if listed := view.Desired.All[0].Listed; listed != nil && !p.Marks.Owner.Owns(listed) {
		t.Error("the reply to a dry run is handed on as the live object")
	}
}
