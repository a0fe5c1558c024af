package kit_test

import (
	"errors"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestAnEmptyListIsRefusedAndDeletionsCanBeCapped(t *testing.T) {
	c := kitrig.New(t)
	a, b, d := rig.ConfigMap("a"), rig.ConfigMap("b", "wave=1"), rig.ConfigMap("d", "wave=2")
	c.Converge(a, b, d)
	_, err := c.Kit.Sync(t.Context(), c.Get(c.Parent), nil, c.Options)
	rig.WantError(t, err, "AllowEmpty")
	if _, err = c.Sync(); !errors.Is(err, prune.ErrEmpty) {
		t.Fatal(err)
	}
	c.Options.Prune.MaxDeletes = 1
	_, err = c.Sync(a)
	rig.WantError(t, err, "2 objects", "MaxDeletes")
	c.Want(rig.Intact, a, b, d)

	c.Options.Prune = prune.Options{AllowEmpty: true, MaxDeletes: 3}
	c.Converge()
	c.Want(rig.Gone, a, b, d)
}

func deletesOf(c *kitrig.Case) []clustertest.Request {
	var deletes []clustertest.Request
	for _, r := range c.Recorder.Writes() {
		if r.Verb == "delete" {
			deletes = append(deletes, r)
		}
	}
	return deletes
}

func TestAnObjectThatChangesBetweenListAndDeleteIsSpared(t *testing.T) {
	victim := rig.Widget("victim")
	for name, race := range map[string]func(*kitrig.Case){
		"replaced":       func(c *kitrig.Case) { c.Delete(victim); c.Create(victim) },
		"moved":          func(c *kitrig.Case) { c.Patch(victim, `metadata: {labels: {%s: another-set}}`, partOf) },
		"marked to keep": func(c *kitrig.Case) { c.Patch(victim, `metadata: {annotations: {helm.sh/resource-policy: keep}}`) },
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t)
			c.Converge(victim)
			var once sync.Once
			c.Inject(func(req clustertest.Request, _ func() error) error {
				if req.Verb == "delete" {
					once.Do(func() { race(c) })
				}
				return nil
			})
			c.Finish()
			c.Want(rig.Intact, victim)
		})
	}
}

func TestAnObjectWithCopiedMarksIsNeitherDeletedNorAwaited(t *testing.T) {
	c := kitrig.New(t)
	member := rig.ConfigMap("member")
	c.Converge(member)
	live := c.Get(member)
	plain, owned := rig.ConfigMap("plain"), rig.ConfigMap("owned")
	owned.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(c.Create(rig.Widget("owner")), rig.Widget("").GroupVersionKind())})
	for _, twin := range []*rig.Object{plain, owned} {
		twin.SetLabels(live.GetLabels())
		twin.SetAnnotations(live.GetAnnotations())
		twin.SetFinalizers([]string{rig.HoldFinalizer})
		c.Create(twin)
	}
	_, err := c.Sync(member, rig.ConfigMap("plain"))
	rig.WantError(t, err, "/plain", "outside this set")
	c.Converge(rig.Secret("other"))
	c.Finish()
	c.Want(rig.Intact, plain, owned)
}

func TestAMemberThatAnotherControllerClaimsIsNotPruned(t *testing.T) {
	c := kitrig.New(t)
	owner := *metav1.NewControllerRef(c.Create(rig.Widget("owner")), rig.Widget("").GroupVersionKind())
	claimed, declared := rig.ConfigMap("claimed"), rig.ConfigMap("declared")
	declared.SetOwnerReferences([]metav1.OwnerReference{owner})
	c.Converge(claimed, declared)
	c.Edit(claimed, func(live *rig.Object) { live.SetOwnerReferences([]metav1.OwnerReference{owner}) })
	rig.WantText(t, entry(t, c.Finish(), report.Kept, claimed).Message, "Widget owner")
	c.Want(rig.Intact, claimed)
	c.Want(rig.Gone, declared)
}

func TestAnotherVersionOrGroupIsTheSameObject(t *testing.T) {
	for _, pruneFirst := range []bool{false, true} {
		t.Run(map[bool]string{false: "prune last", true: "prune first"}[pruneFirst], func(t *testing.T) {
			c := kitrig.New(t)
			c.Options.PruneFirst = pruneFirst
			const common = `kind: Event, metadata: {name: event}, eventTime: "2026-01-01T00:00:00.000000Z", action: Test, reason: Test, type: Normal, reportingInstance: a`
			core := rig.YAML(`{apiVersion: v1, %s, reportingComponent: example.com/a, involvedObject: {namespace: %s}}`, common, c.NS)
			events := rig.YAML(`{apiVersion: events.k8s.io/v1, %s, reportingController: example.com/a, regarding: {namespace: %s}}`, common, c.NS)
			widget := rig.Widget("widget")
			c.Converge(widget, core)
			before := []*rig.Object{c.Get(widget), c.Get(core)}
			c.Restart()
			c.Converge(rig.Set(widget, "apiVersion", "test.reconcilekit.io/v2"), events)
			for _, obj := range before {
				wantSameUID(t, c, obj)
			}
			c.Finish()
			c.Want(rig.Gone, before...)
		})
	}
}

func TestAStaleParentWritesNoMember(t *testing.T) {
	a, b := rig.ConfigMap("a"), rig.ConfigMap("b")
	for name, change := range map[string]func(*kitrig.Case){
		"deleted":    func(c *kitrig.Case) { c.Finish() },
		"re-created": func(c *kitrig.Case) { c.Finish(); c.Parent = c.Create(rig.App("parent")); c.Converge(a) },
		"edited":     func(c *kitrig.Case) { c.Patch(c.Parent, `spec: {edited: true}`) },
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t)
			c.Converge(a)
			stale := c.Get(c.Parent)
			change(c)
			before := c.Find(c.Parent)
			c.Recorder.Reset()
			c.Options.Prune.AllowEmpty = true
			for _, desired := range [][]client.Object{{a, b}, {rig.Set(a, "data.key", "new")}, {rig.Secret("new-kind")}, nil} {
				if res, err := c.Kit.Sync(t.Context(), stale.DeepCopy(), desired, c.Options); err != nil || res.Done() || res.Requeue().RequeueAfter == 0 {
					t.Fatalf("got %+v, %v", res.Condition(), err)
				}
			}
			if res, err := c.Kit.Teardown(t.Context(), stale.DeepCopy(), c.Options); err != nil || res.Done() {
				t.Fatalf("got %+v, %v", res.Condition(), err)
			}
			for _, r := range c.Recorder.Writes() {
				if r.Resource != "apps" || r.Code < 400 {
					t.Errorf("it sent %v", r)
				}
			}
			if after := c.Find(c.Parent); (before == nil) != (after == nil) {
				t.Fatal("the parent was brought back")
			}
		})
	}
}

func TestAFailedApplyOrLookupStopsThePrune(t *testing.T) {
	for _, pruneFirst := range []bool{false, true} {
		t.Run(map[bool]string{false: "prune last", true: "prune first"}[pruneFirst], func(t *testing.T) {
			c := kitrig.New(t)
			c.Options.PruneFirst = pruneFirst
			old := rig.ConfigMap("old")
			c.Converge(old)
			_, err := c.Sync(rig.Set(old, "kind", "ConfigMpa"))
			rig.WantError(t, err, "ConfigMpa", "no such kind")
			if !pruneFirst {
				_, err = c.Sync(rig.ConfigMap("Not_A_Name"))
				rig.WantError(t, err, "Not_A_Name")
			}
			c.Want(rig.Intact, old)
		})
	}
}
