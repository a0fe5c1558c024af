package workloads_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/workloads"
)

const recordKey = "resize.reconcilekit.io/StatefulSet"

var parent = rig.App("parent")

// grower is new each time, as after a restart of the operator.
func (f *fixture) grower() *workloads.Grower {
	return &workloads.Grower{Client: f.operator, Name: "shop"}
}

func (f *fixture) grow(g *workloads.Grower, desired *rig.Object, opts workloads.GrowOptions) (report.Entry, error) {
	return g.Grow(f.T.Context(), f.Get(parent), f.Get(desired), desired, opts)
}

func (f *fixture) finish(g *workloads.Grower) {
	f.T.Helper()
	rig.Eventually(f.T, func() error {
		entries, err := g.Resume(f.T.Context(), f.Get(parent))
		rig.Must(f.T, err)
		return equal(entries, report.Entries{})
	})
	rig.Must(f.T, equal(f.Get(parent).GetAnnotations()[recordKey], ""))
}

func (f *fixture) begin(g *workloads.Grower, desired *rig.Object) {
	f.T.Helper()
	rig.Eventually(f.T, func() error {
		entry, err := f.grow(g, desired, workloads.GrowOptions{})
		rig.Must(f.T, err)
		return equal(entry.Message, "its volumes grow, and it is being replaced with its Pods left running")
	})
}

func TestVolumesGrowAndAllElseStays(t *testing.T) {
	f := newFixture(t)
	f.Create(parent)
	labelled := func(size string) *rig.Object { return rig.Set(rig.Database("db", size), "metadata.labels.old", "x") }
	db := labelled("1Gi")
	f.apply(db)
	f.Patch(db, `spec: {replicas: 3, template: {metadata: {annotations: {theirs: x}}}}`)
	f.Create(rig.PVC("data-db-1-0"))
	rig.Eventually(t, func() error {
		status := f.Get(db).Object["status"].(map[string]any)
		for _, pod := range f.All("Pod") {
			if pod.GetAnnotations()["theirs"] == "" {
				_ = f.Client.Delete(t.Context(), &pod)
			}
		}
		return equal([]any{status["replicas"], status["updatedReplicas"]}, []any{3, 3})
	})
	running := f.RunPods(3)
	rig.Eventually(t, func() error {
		live := f.Get(db)
		return equal(rig.Field(live, "status.currentRevision"), rig.Field(live, "status.updateRevision"))
	})
	before := f.Get(db)

	f.recorder.Reset()
	entry, err := f.grow(f.grower(), labelled("1024Mi"), workloads.GrowOptions{})
	rig.Must(t, err)
	rig.Must(t, equal([]any{entry.Action, len(f.recorder.Requests())}, []any{report.Unchanged, 0}))

	f.begin(f.grower(), labelled("2Gi"))
	f.finish(f.grower())
	after := f.Get(db)
	rig.Must(t, equal(after.GetUID() == before.GetUID(), false))
	rig.Must(t, equal(f.ClaimSizes(), "[2Gi 2Gi 1Gi 2Gi]"))
	rig.Must(t, equal(f.PodsAndClaims(), running))
	for _, path := range []string{"spec.replicas", "spec.template", "status.updateRevision", "metadata.labels"} {
		rig.Must(t, equal(rig.Field(after, path), rig.Field(before, path)))
	}
	for _, pod := range f.All("Pod") {
		rig.Must(t, equal(pod.GetOwnerReferences()[0].UID, after.GetUID()))
	}

	// The field managers are back too: the applier can drop its own label, and leaves the annotation of another.
	f.apply(rig.Set(rig.Database("db", "2Gi"), "spec.replicas", int64(3)))
	f.WantField(db, "metadata.labels", nil)
	f.WantField(db, "spec.template.metadata.annotations.theirs", "x")
}

func TestAResizeIsRefusedBeforeAnyClaimGrows(t *testing.T) {
	small, large := rig.Database("db", "2Gi"), rig.Database("db", "3Gi")
	rigid := func(db *rig.Object) *rig.Object {
		db = db.DeepCopy()
		rig.Field(db, "spec.volumeClaimTemplates").([]any)[0].(map[string]any)["spec"].(map[string]any)["storageClassName"] = "rigid"
		return db
	}
	for name, c := range map[string]struct {
		live, desired *rig.Object
		keep          prune.KeepPolicy
		want          string
	}{
		"a shrink":            {small, rig.Database("db", "1Gi"), "", "claim template data cannot shrink from 2Gi to 1Gi"},
		"no size":             {small, rig.Database("db", "1e999999999"), "", "which is no size"},
		"a rigid class":       {rigid(small), rigid(large), "", `PersistentVolumeClaim data-db-0, of StorageClass "rigid", cannot grow to 3Gi`},
		"a keep marker":       {rig.With(small, "helm.sh/resource-policy=keep"), large, "", "helm.sh/resource-policy: keep"},
		"a keep policy":       {small, large, prune.KeepAlways, "the keep policy is always"},
		"a finalizer":         {rig.Set(small, "metadata.finalizers", []any{rig.HoldFinalizer}), large, "", rig.HoldFinalizer},
		"an invalid object":   {small, rig.Set(large, "spec.replicas", int64(-1)), "", "spec.replicas"},
		"another serviceName": {small, rig.Set(large, "spec.serviceName", "other"), "", "another immutable field changes too: spec.serviceName"},
		"another class":       {small, rigid(large), "", "another immutable field changes too: spec.volumeClaimTemplates"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.Create(parent)
			f.apply(c.live)
			f.RunPods(2)
			var err error
			rig.Eventually(t, func() error {
				_, err = f.grow(f.grower(), c.desired, workloads.GrowOptions{Keep: c.keep})
				return equal(err != nil, true)
			})
			rig.WantError(t, err, "StatefulSet.apps "+f.NS+"/db", c.want)
			rig.Must(t, equal(errors.Is(err, workloads.ErrShrink), name == "a shrink"))
			f.wantNoWrite()
		})
	}
}

func TestAResizeWaitsForItsClaimsAndForTheCaller(t *testing.T) {
	f := newFixture(t)
	f.Create(parent)
	f.apply(rig.Database("db", "1Gi"))
	rig.Eventually(t, func() error { return equal(f.ClaimSizes(), "[1Gi 1Gi]") })
	opts := workloads.GrowOptions{BeforeChange: func(_ context.Context, change report.Change) (report.Status, error) {
		return report.Status{Message: fmt.Sprint(change.Diff, change.RestartReason)}, nil
	}}
	waitsFor := func(message string) {
		t.Helper()
		rig.Eventually(t, func() error {
			entry, err := f.grow(f.grower(), rig.Database("db", "2Gi"), opts)
			rig.Must(t, err)
			return equal([]any{entry.Waiting, entry.Message}, []any{true, message})
		})
	}
	waitsFor("its volumes grow once PersistentVolumeClaim data-db-0 is bound")
	f.RunPods(2)
	waitsFor(`[~ spec.volumeClaimTemplates[0].spec.resources.requests.storage: "1Gi" -> "2Gi"]`)
	f.wantNoWrite()
}

func TestARecordThatNoClaimVouchesForCreatesNothing(t *testing.T) {
	f := newFixture(t)
	f.Create(parent)
	db := rig.Set(rig.Database("db", "1Gi"), "spec.replicas", int64(0))
	f.apply(db)
	sized := func(size string) *rig.Object { return rig.Set(rig.Database("db", size), "spec.replicas", int64(0)) }

	// The process that wrote the record needs no claim to trust it.
	g := f.grower()
	f.begin(g, sized("2Gi"))
	f.finish(g)
	f.Want(rig.Intact, db)

	f.begin(g, sized("3Gi"))
	record := f.Get(parent).GetAnnotations()[recordKey]
	f.finish(f.grower())
	f.Want(rig.Gone, db)

	// Nor does it count on a copy of the parent.
	f.Delete(parent)
	f.Create(rig.With(parent, recordKey+"="+record))
	f.finish(g)
	f.Want(rig.Gone, db)

	f.Patch(parent, `metadata: {annotations: {%s: garbage}}`, recordKey)
	_, err := g.Resume(t.Context(), f.Get(parent))
	rig.WantError(t, err, "App.test.reconcilekit.io", recordKey+" is damaged")
}

func TestAStaleParentNeitherGrowsAClaimNorBringsAStatefulSetBack(t *testing.T) {
	f := newFixture(t)
	stale, db := f.Create(parent), rig.Database("db", "2Gi")
	f.apply(rig.Database("db", "1Gi"))
	f.RunPods(2)
	f.Patch(parent, `metadata: {labels: {changed: "yes"}}`)
	rig.Eventually(t, func() error {
		_, err := f.grower().Grow(t.Context(), stale, f.Get(db), db, workloads.GrowOptions{})
		return equal(errors.Is(err, report.ErrStale), true)
	})
	rig.Must(t, equal(f.ClaimSizes(), "[1Gi 1Gi]"))

	f.begin(f.grower(), db)
	stale = f.Get(parent)
	f.finish(f.grower())
	f.Delete(db)
	_, err := f.grower().Resume(t.Context(), stale)
	rig.Must(t, equal(errors.Is(err, report.ErrStale), true))
	f.Want(rig.Gone, db)
}

func TestAQuotaMustHaveRoomForAllClaims(t *testing.T) {
	for name, c := range map[string]struct {
		hard, most string
		refused    bool
	}{
		"room for one":              {"3Gi", "9Gi", true},
		"room for both":             {"4Gi", "9Gi", false},
		"a limit below their total": {"4Gi", "2Gi", false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.Create(parent)
			f.apply(rig.Database("db", "1Gi"))
			f.RunPods(2)
			f.Create(rig.YAML(`{apiVersion: v1, kind: LimitRange, metadata: {name: most}, spec: {limits: [{type: PersistentVolumeClaim, max: {storage: %s}}]}}`, c.most))
			quota := f.Create(rig.YAML(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: small}, spec: {hard: {requests.storage: %s}}}`, c.hard))
			f.PatchStatus(quota, `status: {hard: {requests.storage: %s}, used: {requests.storage: 2Gi}}`, c.hard)
			rig.Eventually(t, func() error {
				probe := f.Placed(rig.Set(rig.PVC("probe"), "spec.resources.requests.storage", "2Gi"))
				err := f.Client.Create(t.Context(), probe, client.DryRunAll)
				return equal(err != nil, c.refused)
			})
			if !c.refused {
				f.begin(f.grower(), rig.Database("db", "2Gi"))
				return
			}
			var err error
			rig.Eventually(t, func() error {
				_, err = f.grow(f.grower(), rig.Database("db", "2Gi"), workloads.GrowOptions{})
				return equal(err != nil, true)
			})
			rig.WantError(t, err, "exceeded quota: small")
			f.wantNoWrite()
		})
	}
}

func TestAProgramThatOnlyCallsGrowCanEndItsRollout(t *testing.T) {
	f := newFixture(t)
	f.Create(parent)
	db := func(size, image string, partition int64) *rig.Object {
		set := withPod(rig.Database("db", size), "containers: [{name: db, image: "+image+"}]")
		return rig.Set(set, "spec.updateStrategy.rollingUpdate.partition", partition)
	}
	f.apply(db("1Gi", "old", 2))
	running := f.RunPods(2)
	f.apply(db("1Gi", "new", 2))
	g, old := f.grower(), f.Get(db("", "", 0))
	putOff := func(desired *rig.Object) {
		t.Helper()
		rig.Eventually(t, func() error {
			entry, err := f.grow(g, desired, workloads.GrowOptions{})
			rig.Must(t, err)
			return equal([]any{entry.Action, entry.PutOff}, []any{report.Pending, "a rollout is under way"})
		})
	}
	putOff(db("2Gi", "new", 2))
	rig.Must(t, errors.Join(equal(f.ClaimSizes(), "[2Gi 2Gi]"), equal(f.Get(old).GetUID(), old.GetUID())))
	f.recorder.Reset()
	putOff(db("2Gi", "new", 2))
	f.wantNoWrite()

	f.begin(g, db("2Gi", "old", 2))
	f.finish(g)
	rig.Must(t, errors.Join(equal(f.Get(old).GetUID() == old.GetUID(), false), equal(f.PodsAndClaims(), running)))
}

func TestWhatGrowAppliesMeanwhileLeavesASetsMarksAndIgnoredFields(t *testing.T) {
	f := newFixture(t)
	f.Create(parent)
	db := func(size, image string) *rig.Object {
		set := withPod(rig.Database("db", size, "ignore-fields=spec.minReadySeconds"), "containers: [{name: db, image: "+image+"}]")
		return rig.Set(set, "spec.updateStrategy.rollingUpdate.partition", int64(2))
	}
	asMember := func(set *rig.Object) *rig.Object {
		set = rig.With(set, "member=marker")
		set.SetLabels(map[string]string{"applyset.kubernetes.io/part-of": "set"})
		return set
	}
	f.apply(asMember(db("1Gi", "old")))
	f.RunPods(2)
	f.apply(asMember(db("1Gi", "new")))
	desired := rig.Set(db("2Gi", "newer"), "spec.minReadySeconds", int64(3))
	rig.Eventually(t, func() error {
		_, err := f.grow(f.grower(), desired, workloads.GrowOptions{})
		rig.Must(t, err)
		return equal(rig.Field(f.Get(desired), "spec.template.spec.containers").([]any)[0].(map[string]any)["image"], "newer")
	})
	live := f.Get(desired)
	rig.Must(t, equal([]string{live.GetLabels()["applyset.kubernetes.io/part-of"], live.GetAnnotations()["reconcilekit.io/member"]}, "[set marker]"))
	f.WantField(desired, "spec.minReadySeconds", nil)
}

func TestResumePutsBackARecordThatTheParentHasLost(t *testing.T) {
	f := newFixture(t)
	f.Create(parent)
	db := rig.Set(rig.Database("db", "1Gi"), "spec.replicas", int64(0))
	f.apply(db)
	g := f.grower()
	f.begin(g, rig.Set(rig.Database("db", "2Gi"), "spec.replicas", int64(0)))
	rig.Eventually(t, func() error { return f.Are(rig.Gone, db) })
	f.Patch(parent, `metadata: {annotations: null}`)
	f.finish(g)
	f.Want(rig.Intact, db)
}

func TestARecordOnAStaleParentBringsNothingBack(t *testing.T) {
	f := newFixture(t)
	f.Create(parent)
	db := rig.Database("db", "1Gi")
	f.apply(db)
	f.RunPods(2) // Only a record whose seal is on a claim is acted on.
	g := f.grower()
	f.begin(g, rig.Database("db", "2Gi"))
	stale := f.Get(parent)
	f.finish(g)
	f.Delete(db)
	rig.Eventually(t, func() error { return f.Are(rig.Gone, db) })

	if _, err := g.Resume(t.Context(), stale); !errors.Is(err, report.ErrStale) {
		t.Errorf("the stale parent gave %v", err)
	}
	current := f.Get(parent)
	if entries, err := g.Resume(t.Context(), current); entries != nil || err != nil {
		t.Errorf("the current parent gave %v, %v", entries, err)
	}
	if now := f.Get(parent); now.GetResourceVersion() != current.GetResourceVersion() || len(now.GetAnnotations()) > 0 {
		t.Errorf("the parent was written to, and has %v", now.GetAnnotations())
	}
	f.Want(rig.Gone, db)
}

func TestWhatGrowAppliesMeanwhileUndoesNoScaleThatItHasNotSeen(t *testing.T) {
	f := newFixture(t)
	f.Create(parent)
	db := func(size, image string) *rig.Object {
		set := withPod(rig.Database("db", size, "ignore-fields=spec.replicas"), "containers: [{name: db, image: "+image+"}]")
		return rig.Set(set, "spec.updateStrategy.rollingUpdate.partition", int64(9))
	}
	f.apply(db("1Gi", "old"))
	f.RunPods(2)
	f.apply(db("1Gi", "new"))
	g, desired := f.grower(), db("2Gi", "new")
	var stale *rig.Object
	rig.Eventually(t, func() error {
		stale = f.Get(desired)
		entry, err := g.Grow(t.Context(), f.Get(parent), stale, desired, workloads.GrowOptions{})
		// The Grower remembers why this very version waits, and so does not read it again.
		return errors.Join(err, equal(entry.PutOff, "a rollout is under way"), equal(f.Get(desired).GetResourceVersion(), stale.GetResourceVersion()))
	})
	f.Patch(desired, `spec: {replicas: 5}`)
	entry, err := g.Grow(t.Context(), f.Get(parent), stale, desired, workloads.GrowOptions{})
	rig.Must(t, errors.Join(err, equal(entry.Waiting, true)))
	f.WantField(desired, "spec.replicas", 5)
}

func TestNoClaimGrowsForAStatefulSetThatWentWhileBeforeChangeWasAsked(t *testing.T) {
	f := newFixture(t)
	f.Create(parent)
	f.apply(rig.Database("db", "1Gi"))
	f.RunPods(2)
	desired := rig.Database("db", "2Gi")
	entry, err := f.grow(f.grower(), desired, workloads.GrowOptions{BeforeChange: func(context.Context, report.Change) (report.Status, error) {
		f.Delete(desired)
		return report.Status{Done: true}, nil
	}})
	rig.Must(t, errors.Join(err, equal(entry.Waiting, true), equal(f.ClaimSizes(), "[1Gi 1Gi]")))
	f.Want(rig.Gone, desired)
}
