package kit_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

// optionalGadgets makes Gadget optional, in a group of the test's own.
func optionalGadgets(c *kitrig.Case) (crd, gadget *rig.Object) {
	group := c.NS + ".example.com"
	c.Options.Apply.OptionalKinds = []schema.GroupKind{{Group: group, Kind: "Gadget"}}
	return rig.CRD(group), rig.Gadget(group, "monitor")
}

// reports is the check that some entry has the action.
func reports(action report.Action) func(reconcilekit.Result) error {
	return func(res reconcilekit.Result) error {
		for _, e := range res.Entries {
			if e.Action == action {
				return nil
			}
		}
		return fmt.Errorf("no entry is %s", action)
	}
}

func awaitServed(c *kitrig.Case, obj *rig.Object) {
	rig.Eventually(c.T, func() error {
		_, err := c.Client.RESTMapper().RESTMapping(obj.GroupVersionKind().GroupKind(), obj.GroupVersionKind().Version)
		return err
	})
}

func TestAnOptionalKindIsSkippedWhileItsCRDIsAbsent(t *testing.T) {
	c := kitrig.New(t)
	crd, gadget := optionalGadgets(c)
	later, dropped := rig.ConfigMap("later", "wave=1"), rig.ConfigMap("dropped")
	c.Converge(gadget, later, dropped)
	res := c.Converge(gadget, later)
	entry(t, res, report.Skipped, gadget)
	rig.WantText(t, res.Condition().Message, "skipped", "monitor")
	c.Want(rig.Intact, later)
	c.Want(rig.Gone, dropped)
	rig.Eventually(t, func() error {
		for _, r := range c.Recorder.Requests() {
			if r.Verb == "watch" && r.Resource == "customresourcedefinitions" && r.Code == http.StatusOK {
				return nil
			}
		}
		return errors.New("CRDs are not watched yet")
	})
	// If the server ends that watch, the kind is looked up in the background, which is no request of the pass.
	c.Until(func() (kitResult, error) { c.Recorder.Reset(); return c.Sync(gadget, later) }, func(res kitResult) error {
		if sent := c.Recorder.Requests(); len(sent) == 1 && sent[0].Verb == "discover" {
			return errors.New("the kind was looked up")
		}
		wantNone(t, c.Recorder.Requests())
		return kitrig.Done(res)
	})

	c.Create(crd)
	c.Until(c.Syncing(gadget, later), reports(report.Created))
	c.Want(rig.Intact, gadget)

	// Whichever moment of the CRD's deletion a pass meets, it stays Ready. It may fail only
	// while discovery contradicts itself or a list, since nothing is known then.
	c.Delete(crd)
	rig.Eventually(t, func() error {
		res, err := c.Sync(gadget, later)
		if err != nil {
			rig.WantError(t, err, "could not find the requested resource")
			return err
		}
		if rig.Must(t, kitrig.Done(res)); res.Requeue().RequeueAfter > 0 {
			return errors.New("the CRD is still terminating")
		}
		return reports(report.Skipped)(res)
	})
	c.Converge(gadget)
	c.Want(rig.Gone, later)
	if record := c.Get(c.Parent).GetAnnotations()["reconcilekit.io/set"]; strings.Contains(record, "Gadget") {
		t.Errorf("the record is %s", record)
	}
	c.Finish()
}

func TestAWriteThatMeetsAVanishingCRDIsSkipped(t *testing.T) {
	c := kitrig.New(t, unwatched)
	crd, gadget := optionalGadgets(c)
	c.Create(crd)
	awaitServed(c, gadget)
	_, err := c.Sync(rig.In("no-such-namespace", gadget))
	rig.WantError(t, err, "no-such-namespace", "not found")

	c.Inject(func(req clustertest.Request, _ func() error) error {
		if req.IsWrite() && req.Resource == "gadgets" {
			return apierrors.NewGenericServerResponse(http.StatusNotFound, "patch", schema.GroupResource{}, "", "", 0, true)
		}
		return nil
	})
	if entry(t, pass(t, c.Syncing(gadget)), report.Skipped, gadget).RetryAfter == 0 {
		t.Error("it does not ask to come back")
	}
}

func TestTheArrivalOfAnOptionalKindWakesTheParent(t *testing.T) {
	for name, setup := range map[string]func(*kitrig.Case){"by the watch": noWait, "with no permission to watch": confined} {
		if name != "by the watch" && !rig.Soak() {
			continue // it takes a whole interval
		}
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, setup)
			crd, gadget := optionalGadgets(c)
			c.Converge(gadget)
			if c.Queue.Len() > 0 {
				t.Fatal("it was woken too early")
			}
			c.Create(crd)
			rig.Eventually(t, func() error {
				if c.Queue.Len() == 0 {
					return errors.New("it is not woken")
				}
				return nil
			})
		})
	}
}

func TestWithoutASourceASkippedKindAsksForARequeue(t *testing.T) {
	c := kitrig.New(t, unwatched)
	crd, gadget := optionalGadgets(c)
	if after := c.Converge(gadget).Requeue().RequeueAfter; after != 20*time.Second {
		t.Errorf("it asks to come back after %s", after)
	}
	preview, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(gadget), c.Options)
	rig.Must(t, err)
	entry(t, preview, report.Skipped, gadget)
	c.Create(crd)
	awaitServed(c, gadget)
	c.Converge(gadget)
	c.Want(rig.Intact, gadget)
}

func TestOnlyAKindThatIsAbsentInEveryVersionIsSkipped(t *testing.T) {
	c := kitrig.New(t)
	crd, gadget := optionalGadgets(c)
	old := rig.ConfigMap("old")
	c.Converge(old)

	c.Inject(func(req clustertest.Request, _ func() error) error {
		if req.Verb == "discover" {
			return errors.New("discovery is down")
		}
		return nil
	})
	_, err := c.Sync(gadget)
	rig.WantError(t, err, "discovery is down")
	c.Inject(nil)

	c.Create(crd)
	awaitServed(c, gadget)
	_, err = c.Sync(rig.Set(gadget, "apiVersion", c.NS+".example.com/v2"))
	rig.WantError(t, err, "no such kind", "/v2")
	c.Want(rig.Intact, old)
}

func TestAnOptionalKindWaitsForACRDInTheSameSet(t *testing.T) {
	c := kitrig.New(t)
	crd, gadget := optionalGadgets(c)
	c.Converge(gadget)
	entry(t, c.Converge(gadget, crd), report.Created, gadget)
}

func TestAMemberIsNotPrunedWhileItsKindIsWronglyTakenForAbsent(t *testing.T) {
	c := kitrig.New(t, unwatched)
	crd, gadget := optionalGadgets(c)
	c.Create(rig.Set(crd, "spec.scope", "Cluster"))
	awaitServed(c, gadget)
	c.Converge(gadget)

	// One server of several has yet to learn of the CRD, and answers the first two lookups.
	c.Restart()
	var lookups atomic.Int32
	c.Inject(func(req clustertest.Request, _ func() error) error {
		if req.Verb == "discover" && lookups.Add(1) <= 2 {
			return apierrors.NewNotFound(schema.GroupResource{}, "")
		}
		return nil
	})
	entry(t, pass(t, c.Syncing(gadget)), report.Skipped, gadget)
	c.Want(rig.Intact, gadget)
}

func TestSourceWaitsForTheParentsCRD(t *testing.T) {
	t.Parallel()
	h := rig.NewHands(t)
	group := h.NS + ".example.com"
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	t.Cleanup(queue.ShutDown)
	h.WantWaitForCRD(group, func(home cluster.Cluster) func() error {
		kit, err := reconcilekit.New(home, h.NS, reconcilekit.Config{})
		rig.Must(t, err)
		return func() error { return kit.Source(rig.Gadget(group, "")).Start(t.Context(), queue) }
	})
}
