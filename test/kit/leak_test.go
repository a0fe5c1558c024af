package kit_test

// These tests are about leaving something behind.

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func TestTheRecordAndTheFinalizerComeBeforeTheFirstMember(t *testing.T) {
	c := kitrig.New(t)
	var checked atomic.Int32
	c.Inject(func(req clustertest.Request, _ func() error) error {
		if req.Verb == "apply" {
			parent := c.Get(c.Parent)
			kind := map[string]string{"configmaps": "ConfigMap", "secrets": "Secret"}[req.Resource]
			if !slices.Contains(parent.GetFinalizers(), "reconcilekit.io/teardown") || !strings.Contains(parent.GetAnnotations()["reconcilekit.io/set"], kind) {
				t.Errorf("%v was sent while the parent had %v and %v", req, parent.GetFinalizers(), parent.GetAnnotations())
			}
			checked.Add(1)
		}
		return nil
	})
	c.Converge(rig.ConfigMap("a"))
	c.Converge(rig.ConfigMap("a"), rig.Secret("b"))
	if checked.Load() != 2 {
		t.Fatalf("saw %d applies", checked.Load())
	}
}

func TestADeniedDeleteIsReportedAndDoneOnceAllowed(t *testing.T) {
	c := kitrig.New(t)
	var lifted atomic.Bool
	admit(t, c, func(req *admissionv1.AdmissionRequest) (string, string) {
		if req.Operation == admissionv1.Delete && !lifted.Load() {
			return "", "not today"
		}
		return "", ""
	})
	dropped, stays := rig.ConfigMap("dropped"), rig.Widget("stays", "wait=false")
	c.Converge(dropped, stays)
	for range 2 {
		res, err := c.Sync(stays)
		rig.WantError(t, err, "/dropped", "not today")
		rig.WantText(t, res.Condition().Message, "not today")
		c.Restart()
	}
	lifted.Store(true)
	c.Converge(stays)
	c.Want(rig.Gone, dropped)
}

func TestTheValidHalfOfAFailedApplyIsCleanedUp(t *testing.T) {
	for _, how := range []string{"prune", "teardown"} {
		t.Run(how, func(t *testing.T) {
			c := kitrig.New(t)
			valid := rig.Secret("valid")
			_, err := c.Sync(rig.ConfigMap("In_valid"), valid)
			rig.WantError(t, err, "In_valid")
			c.Want(rig.Intact, valid)
			c.Restart()
			if how == "prune" {
				c.Converge(rig.Widget("other"))
			} else {
				c.Finish()
			}
			c.Want(rig.Gone, valid)
		})
	}
}

// frozen opens member watches that never deliver an event.
type frozen struct{ http.RoundTripper }

func (f frozen) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := f.RoundTripper.RoundTrip(req)
	if err == nil && req.URL.Query().Get("watch") == "true" && req.URL.Query().Has("labelSelector") {
		silent, end := io.Pipe()
		go func(events io.ReadCloser) {
			_, err := io.Copy(io.Discard, events)
			end.CloseWithError(errors.Join(err, events.Close()))
		}(resp.Body)
		resp.Body = silent
	}
	return resp, err
}

func freeze(c *kitrig.Case) {
	c.REST.Wrap(func(rt http.RoundTripper) http.RoundTripper { return frozen{rt} })
}

func TestAFrozenWatchNeitherHidesAMemberNorFreesTheParent(t *testing.T) {
	c := kitrig.New(t, freeze)
	a, dropped := rig.ConfigMap("a"), rig.ConfigMap("dropped")
	c.Converge(a, dropped)
	c.Converge(a)
	c.Want(rig.Gone, dropped)

	c.Hold(a)
	c.Delete(c.Parent)
	for range 3 {
		c.Until(c.Teardown, says(rig.HoldFinalizer))
	}
	c.Want(rig.Terminating, c.Parent, a)
	c.Unhold(a)
	c.Finish()
}

func TestAFrozenWatchThatShowsNoMemberDoesNotFreeTheParent(t *testing.T) {
	c := kitrig.New(t, freeze)
	unseen := rig.ConfigMap("unseen")
	c.Converge(unseen)
	saved := c.Get(unseen)
	c.Delete(unseen)
	c.Restart()
	// This pass starts a watch on an empty kind, which will never tell of what comes later.
	pass(t, c.Syncing(rig.With(unseen, "paused=true")))
	saved.SetResourceVersion("")
	c.Create(saved)
	c.Finish()
	c.Want(rig.Gone, unseen)
}

func TestMembersSurviveABackupAndRestore(t *testing.T) {
	c := kitrig.New(t)
	stays, dropped := rig.ConfigMap("stays"), rig.Secret("dropped")
	c.Converge(stays, dropped)
	for _, obj := range []*rig.Object{c.Parent, stays, dropped} {
		saved := c.Get(obj)
		c.Patch(obj, `metadata: {finalizers: null}`)
		c.Delete(obj)
		saved.SetUID("")
		saved.SetResourceVersion("")
		saved.SetManagedFields(nil)
		c.Create(saved)
		c.Patch(obj, `metadata: {managedFields: [{}]}`)
	}
	restored := c.Get(stays)
	c.Restart()
	c.Converge(stays)
	wantSameUID(t, c, restored)
	c.Want(rig.Gone, dropped)
	wantIdle(t, c, stays)
}

func TestADamagedRecordIsRepairedOrRebuiltButNeverEmpty(t *testing.T) {
	const ours, kinds, namespaces = "reconcilekit.io/set", "applyset.kubernetes.io/contains-group-kinds", "applyset.kubernetes.io/additional-namespaces"
	for name, tc := range map[string]struct {
		patch string
		// repairable means that the rest of the parent's keys spare a search.
		repairable bool
	}{
		"ours erased":      {ours + ": null", true},
		"ours garbled":     {ours + `: "{garbled"`, true},
		"ours emptied":     {ours + `: "{}"`, true},
		"kinds erased":     {kinds + ": null", true},
		"kinds garbled":    {kinds + `: "a b,,;"`, true},
		"kinds emptied":    {kinds + `: "", ` + namespaces + `: ""`, true},
		"both erased":      {ours + ": null, " + kinds + ": null", false},
		"both emptied":     {ours + `: "", ` + kinds + `: ""`, false},
		"both garbled":     {ours + ": x, " + kinds + `: "?"`, false},
		"no namespaces":    {ours + ": null, " + namespaces + ": null", false},
		"all the metadata": {"", false},
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, unwatched)
			members := []*rig.Object{rig.Secret("a"), rig.In(c.Cluster.Namespace(t), rig.ConfigMap("b"))}
			c.Converge(members...)
			if tc.patch == "" {
				c.Patch(c.Parent, `metadata: {annotations: null, labels: null}`)
			} else {
				c.Patch(c.Parent, `metadata: {annotations: {%s}}`, tc.patch)
			}
			c.Delete(c.Parent)
			c.Restart()
			c.Recorder.Reset()
			c.Finish()
			if searched := count(c, listsOf("services")) > 0; searched == tc.repairable {
				t.Errorf("all kinds were searched: %v", searched)
			}
			c.Want(rig.Gone, members...)
		})
	}
}

func TestAStrippedMemberIsReclaimedByItsUID(t *testing.T) {
	c := kitrig.New(t)
	wanted, dropped := rig.ConfigMap("wanted"), rig.ConfigMap("dropped")
	c.Converge(wanted, dropped)
	marks := rig.Field(c.Get(wanted), "metadata.annotations")
	for _, obj := range []*rig.Object{wanted, dropped} {
		c.Patch(obj, `metadata: {labels: null, annotations: null}`)
	}
	c.Until(c.Syncing(wanted), field(c, wanted, "metadata.annotations", marks))
	c.Want(rig.Gone, dropped)
}

func TestTeardownFinishesWithNothingAppliedOrAKindGone(t *testing.T) {
	t.Run("nothing applied", func(t *testing.T) {
		c := kitrig.New(t)
		_, err := c.Sync(rig.ConfigMap("In_valid"))
		rig.WantError(t, err, "In_valid")
		c.Finish()
	})
	t.Run("never synced", func(t *testing.T) {
		c := kitrig.New(t)
		c.Hold(c.Parent)
		c.Delete(c.Parent)
		c.Until(c.Teardown, kitrig.Done)
		wantNone(t, c.Recorder.Writes())
	})
	t.Run("a recorded kind is gone", func(t *testing.T) {
		c := kitrig.New(t)
		group := c.NS + ".example.com"
		crd, config := c.Create(rig.CRD(group)), rig.ConfigMap("config")
		rig.Eventually(t, func() error { _, err := c.Sync(rig.Gadget(group, "gadget"), config); return err })
		c.Delete(crd)
		rig.Eventually(t, func() error { return c.Are(rig.Gone, crd) })
		c.Delete(c.Parent)
		rig.Eventually(t, func() error { res, err := c.Teardown(); return errors.Join(err, kitrig.Done(res)) })
		c.Want(rig.Gone, config, c.Parent)
	})
}

func TestDeletingTheParentsNamespaceCleansUpOutsideIt(t *testing.T) {
	c := kitrig.New(t)
	inside, outside, global := rig.ConfigMap("inside"), rig.In(c.Cluster.Namespace(t), rig.ConfigMap("outside")), rig.ClusterRole(c.NS)
	c.Converge(inside, outside, global)
	c.Delete(rig.Namespace(c.NS))
	rig.Eventually(t, func() error { return c.Are(rig.Terminating, c.Parent) })
	c.Recorder.Reset()
	c.Finish()
	wantNames(t, names(c, "apply"))
	c.Want(rig.Gone, inside, outside, global)
}

func TestAForbiddenKindDoesNotWedgeTheParent(t *testing.T) {
	c := kitrig.New(t, confined)
	a, b := rig.ConfigMap("a"), rig.ConfigMap("b")
	_, err := c.Sync(a, b, rig.Service("forbidden"))
	rig.WantError(t, err, "/forbidden", `cannot list resource "services"`)
	c.Restart()
	c.Converge(a)
	c.Want(rig.Gone, b)
	c.Finish()
	c.Want(rig.Gone, a)
}

func TestAKindLeavesTheRecordOnlyWhenItsLastMemberIsGone(t *testing.T) {
	c := kitrig.New(t)
	low, held, high := rig.ConfigMap("low"), rig.Secret("held", "wave=1"), rig.Widget("high", "wave=2")
	c.Converge(low, held, high)
	c.Hold(held)
	kinds := func() string { return c.Get(c.Parent).GetAnnotations()["applyset.kubernetes.io/contains-group-kinds"] }
	c.Until(c.Syncing(low), says(rig.HoldFinalizer))
	wantNames(t, []string{kinds()}, "ConfigMap,Secret")
	c.Unhold(held)
	c.Converge(low)
	wantNames(t, []string{kinds()}, "ConfigMap")
	wantIdle(t, c, low)
}

func TestAMemberThatIsAlsoAParentKeepsItsOwnSet(t *testing.T) {
	c := kitrig.New(t)
	outer, inner, leaf := c.Parent, rig.App("inner"), rig.ConfigMap("leaf")
	c.Converge(inner)
	c.Parent = inner
	c.Converge(leaf)

	c.Parent = outer
	c.Restart()
	c.Converge(rig.Set(inner, "spec.changed", true))
	c.Delete(outer)
	c.Until(c.Teardown, says("held by reconcilekit.io/teardown"))
	c.Parent = inner
	c.Restart()
	c.Finish()
	c.Want(rig.Gone, leaf)
	c.Parent = outer
	c.Finish()
}

func TestTeardownOfALivingParentLeavesNoTrace(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Order.Stages = []string{"a"}
	c.Converge(rig.ConfigMap("a", "stage=a"))
	if res := c.Until(c.Teardown, kitrig.Done); res.Condition().Reason != "Deleted" {
		t.Fatalf("got %+v", res.Condition())
	}
	if p := c.Get(c.Parent); len(p.GetAnnotations())+len(p.GetLabels())+len(p.GetFinalizers()) > 0 {
		t.Fatalf("the parent still has %v", p.Object["metadata"])
	}
	c.Converge(rig.ConfigMap("b"))
}
