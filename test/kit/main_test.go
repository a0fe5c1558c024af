// Package kit_test shows the behaviour of a Kit on a real control plane.
package kit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

const partOf = "applyset.kubernetes.io/part-of"

type kitResult = reconcilekit.Result

func TestMain(m *testing.M) {
	rig.Main(m, "--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
}

func unwatched(c *kitrig.Case) { c.Unwatched = true }

func noWait(c *kitrig.Case) { c.Options.Order.NoWait = true }

// entry returns the first entry for obj with that action.
func entry(t *testing.T, res reconcilekit.Result, action report.Action, obj *rig.Object) report.Entry {
	t.Helper()
	for _, e := range res.Entries {
		if e.Action == action && e.Ref.Kind == obj.GetKind() && e.Ref.Name == obj.GetName() {
			return e
		}
	}
	t.Fatalf("no entry says %s %s %s: %v", action, obj.GetKind(), obj.GetName(), res.Entries)
	return report.Entry{}
}

// state is the check that objs have reached a state.
func state(c *kitrig.Case, state string, objs ...*rig.Object) func(reconcilekit.Result) error {
	return func(reconcilekit.Result) error { return c.Are(state, objs...) }
}

// says is the check that the condition's message holds text.
func says(text string) func(reconcilekit.Result) error {
	return func(res reconcilekit.Result) error {
		if !strings.Contains(res.Condition().Message, text) {
			return fmt.Errorf("the condition does not say %q", text)
		}
		return nil
	}
}

// field is the check that a live field has a value.
func field(c *kitrig.Case, obj *rig.Object, path string, want any) func(reconcilekit.Result) error {
	return func(reconcilekit.Result) error {
		if got := rig.Field(c.Get(obj), path); fmt.Sprint(got) != fmt.Sprint(want) {
			return fmt.Errorf("%s is %v, want %v", path, got, want)
		}
		return nil
	}
}

// pass runs one pass that must not fail.
func pass(t *testing.T, p kitrig.Pass) reconcilekit.Result {
	t.Helper()
	res, err := p()
	rig.Must(t, err)
	return res
}

// names returns the names in the successful requests of one verb, leaving out those for the parent.
func names(c *kitrig.Case, verb string) []string {
	var all []string
	for _, r := range c.Recorder.Requests() {
		if r.Verb == verb && !r.DryRun && r.Code < 300 && r.Resource != "apps" {
			all = append(all, r.Name)
		}
	}
	return all
}

func wantNames(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func wantNone(t *testing.T, requests []clustertest.Request) {
	t.Helper()
	if len(requests) > 0 {
		t.Fatalf("got %d requests, want none: %v", len(requests), requests)
	}
}

// wantIdle asserts that a pass is done, and sends nothing.
func wantIdle(t *testing.T, c *kitrig.Case, desired ...*rig.Object) {
	t.Helper()
	c.Recorder.Reset()
	rig.Must(t, kitrig.Done(pass(t, c.Syncing(desired...))))
	wantNone(t, c.Recorder.Requests())
}

// wantReleased asserts that obj exists with no tie to any set or owner.
func wantReleased(t *testing.T, c *kitrig.Case, obj *rig.Object) {
	t.Helper()
	c.Want(rig.Intact, obj)
	if live := c.Get(obj); live.GetLabels()[partOf] != "" || len(live.GetOwnerReferences()) > 0 {
		t.Fatalf("%s is not released: labels %v, owners %v", obj.GetName(), live.GetLabels(), live.GetOwnerReferences())
	}
}

func wantSameUID(t *testing.T, c *kitrig.Case, before *rig.Object) {
	t.Helper()
	if c.Get(before).GetUID() != before.GetUID() {
		t.Fatalf("%s %s was re-created", before.GetKind(), before.GetName())
	}
}

// refuse fails each request of that verb on that resource.
func refuse(verb, resource string) kitrig.Fault {
	return func(req clustertest.Request, _ func() error) error {
		if req.Verb == verb && req.Resource == resource {
			return apierrors.NewServiceUnavailable("refused by the test")
		}
		return nil
	}
}

// sent is the check that a request of that verb has gone out for a member.
func sent(c *kitrig.Case, verb string) func(reconcilekit.Result) error {
	return func(reconcilekit.Result) error {
		if len(names(c, verb)) == 0 {
			return fmt.Errorf("no %s yet", verb)
		}
		return nil
	}
}

// listsOf matches the lists of a resource.
func listsOf(resource string) func(clustertest.Request) bool {
	return func(req clustertest.Request) bool { return req.Verb == "list" && req.Resource == resource }
}

// stripped returns the parent as a cache that strips managedFields would.
func stripped(c *kitrig.Case) *rig.Object {
	parent := c.Get(c.Parent)
	parent.SetManagedFields(nil)
	return parent
}

// replaceParent does what kubectl replace does, while no operator runs.
func replaceParent(c *kitrig.Case) {
	c.Edit(c.Parent, func(live *rig.Object) {
		live.SetLabels(nil)
		live.SetAnnotations(nil)
		live.SetFinalizers(nil)
		live.SetManagedFields(nil)
	})
	c.Restart()
}

// awaitEvent waits for an Event in the namespace whose note holds all the parts.
func awaitEvent(c *kitrig.Case, parts ...string) {
	c.T.Helper()
	rig.Eventually(c.T, func() error {
		var events eventsv1.EventList
		rig.Must(c.T, c.Client.List(c.T.Context(), &events, client.InNamespace(c.NS)))
		var notes []string
		for _, e := range events.Items {
			if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(e.Note, part) }) {
				return nil
			}
			notes = append(notes, e.Note)
		}
		return fmt.Errorf("the Events say %q", notes)
	})
}
