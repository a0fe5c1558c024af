package workloads_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	recordKey = "resize.reconcilekit.io/StatefulSet"
	copyKey   = "grown.reconcilekit.io/record"
)

func growing(c *kitrig.Case) { c.Options.GrowVolumes = true }

// database loses its claims, too, if it ever comes back with fewer replicas.
func database(size string) *rig.Object {
	return rig.Set(rig.Database("db", size, "ignore-fields=spec.replicas", "wave=1"), "spec.persistentVolumeClaimRetentionPolicy.whenScaled", "Delete")
}

// run plays the kubelet and the volume binder until all replicas of the StatefulSet are ready and up to date.
func run(h *rig.Hands, set *rig.Object) {
	h.T.Helper()
	rig.Eventually(h.T, func() error {
		pods := h.All("Pod") // first, as a Pod's claims are made before it
		for _, obj := range append(h.All("PersistentVolumeClaim"), pods...) {
			if rig.Field(&obj, "status.phase") == "Pending" {
				_ = h.Cluster.MarkReady(h.T.Context(), &obj) // the controller may just have replaced it
			}
		}
		live := h.Get(set)
		status, n := live.Object["status"].(map[string]any), rig.Field(live, "spec.replicas")
		return equal([]any{status["observedGeneration"], status["readyReplicas"], status["updatedReplicas"], status["currentRevision"]},
			[]any{live.GetGeneration(), n, n, status["updateRevision"]})
	})
}

// inUse is a database that others have scaled to 5 and restarted, beside a neighbour named db-1.
type inUse struct {
	*kitrig.Case
	running  map[string]types.UID
	template any
}

func newInUse(c *kitrig.Case) *inUse {
	db := database("1Gi")
	c.Until(c.Syncing(settings("a"), db), func(result) error { return c.Are(rig.Intact, db) })
	c.Patch(db, `spec: {replicas: 5, template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: "2026-01-01T00:00:00Z"}}}}`)
	neighbour := c.Create(rig.Set(rig.Database("db-1", "1Gi"), "spec.replicas", int64(1)))
	run(c.Hands, db)
	run(c.Hands, neighbour)
	return &inUse{c, c.PodsAndClaims(), rig.Field(c.Get(db), "spec.template")}
}

func (u *inUse) undisturbed() error { return equal(u.PodsAndClaims(), u.running) }

func (u *inUse) grown() error {
	live := u.Find(database(""))
	if live == nil {
		return errors.New("the StatefulSet is away")
	}
	return errors.Join(u.undisturbed(),
		equal(u.ClaimSizes(), "[2Gi 2Gi 1Gi 2Gi 2Gi 2Gi]"),
		equal(rig.Field(live, "spec.replicas"), 5), equal(rig.Field(live, "status.readyReplicas"), 5),
		equal(rig.Field(live, "spec.template"), u.template),
		equal(rig.Field(&rig.Object{Object: rig.Field(live, "spec.volumeClaimTemplates").([]any)[0].(map[string]any)}, "spec.resources.requests.storage"), "2Gi"),
		equal(u.Get(rig.PVC("data-db-0")).GetAnnotations()[copyKey], ""),
		equal(u.Get(u.Parent).GetAnnotations()[recordKey], ""))
}

// tornDown wants only the neighbour's Pod left.
func (u *inUse) tornDown() error {
	return errors.Join(u.Are(rig.Gone, u.Parent, database("")), equal(len(u.All("Pod")), 1))
}

// The writes are five claims, the record, two copies of it, the delete, the create, its field managers,
// the erasure of the copies and of the record, the apply, and twice the progress.
func TestACrashAtAnyWriteOfAResizeDisturbsNoPod(t *testing.T) {
	for n := int32(1); n <= 17; n++ {
		if slices.Contains([]int32{1, 3, 4, 5, 8, 13, 17}, n) && !rig.Soak() {
			continue // it is like its neighbour
		}
		t.Run(fmt.Sprint("write ", n), func(t *testing.T) {
			u := newInUse(kitrig.New(t, growing))
			rig.Must(t, equal(dieAt(u.Case, n, nil, settings("a"), database("2Gi")), true))
			rig.Must(t, u.undisturbed())
			atRest(u.Case, settings("a"), database("2Gi"))
			rig.Must(t, u.grown())
		})
	}
}

// sendAway begins a resize, and stops the operator while the StatefulSet does not exist.
func (u *inUse) sendAway() {
	u.Until(u.Syncing(settings("a"), database("2Gi")), says("being replaced"))
	rig.Eventually(u.T, func() error { return u.Are(rig.Gone, database("")) })
	u.Restart()
}

func TestAParentDeletedDuringAResizeLeaksNoPod(t *testing.T) {
	u := newInUse(kitrig.New(t, growing))
	u.sendAway()
	u.Finish()
	rig.Eventually(t, u.tornDown)
}

func TestAResizeIsFinishedBeforeAllElse(t *testing.T) {
	u := newInUse(kitrig.New(t, growing))
	u.sendAway()
	// The option is off again, an earlier wave is not ready, and the parent's annotations are copied to a member.
	u.Options.GrowVolumes = false
	copied := rig.ConfigMap("copy")
	copied.SetAnnotations(u.Get(u.Parent).GetAnnotations())
	u.Until(u.Syncing(settings("a"), copied, rig.Deployment("unready"), database("2Gi")), func(result) error { return u.grown() })
	rig.Must(t, equal(u.Get(copied).GetAnnotations()[recordKey], ""))
}

func TestAResizeThatIsRefusedIsNotRecreatedEither(t *testing.T) {
	c := kitrig.New(t, growing, noWait, func(c *kitrig.Case) { c.Options.Recreate = true })
	c.Converge(database("2Gi"))
	run(c.Hands, database(""))
	c.Recorder.Reset()
	_, err := c.Fails(c.Syncing(database("1Gi")))
	rig.WantError(t, err, "cannot shrink from 2Gi to 1Gi")
	_, err = c.Fails(c.Syncing(rig.Set(database("3Gi"), "spec.serviceName", "other")))
	rig.WantError(t, err, "spec.serviceName")

	res, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(database("3Gi")), c.Options)
	rig.Must(t, err)
	entry := entryOf(res, database(""))
	rig.Must(t, equal([]any{entry.Action, entry.RestartReason, entry.Diff}, []any{report.Recreated, "", `[~ spec.volumeClaimTemplates[0].spec.resources.requests.storage: "2Gi" -> "3Gi"]`}))
	rig.Must(t, equal(c.Recorder.Writes(), []clustertest.Request{}))

	c.Converge(rig.With(database("3Gi"), "ignore-fields=spec.volumeClaimTemplates"))
	rig.Must(t, equal(c.ClaimSizes(), "[2Gi 2Gi]"))
}

func TestAStatefulSetOfSomebodyElsesDoesNotGrow(t *testing.T) {
	c := kitrig.New(t, growing)
	run(c.Hands, c.Create(database("1Gi")))
	_, err := c.Fails(c.Syncing(database("2Gi")))
	rig.WantError(t, err, "it exists outside this set")
	rig.Must(t, equal(c.ClaimSizes(), "[1Gi 1Gi]"))
}

func TestAStatefulSetThatJoinsTheSetGrowsWithItsPodsLeftRunning(t *testing.T) {
	adopted := func(c *kitrig.Case) {
		c.Create(database("1Gi"))
		c.Options.Apply.Adopt = true
	}
	for name, before := range map[string]func(*kitrig.Case){
		"adopted": adopted,
		"adopted with consent": func(c *kitrig.Case) {
			adopted(c)
			c.Options.Apply.BeforeChange = (&window{open: true}).ask
		},
		"moved": func(c *kitrig.Case) {
			c.Converge(database("1Gi"))
			id, err := c.Kit.ID(c.Parent)
			rig.Must(c.T, err)
			c.Parent, c.Options.Apply.Takeover.Sets = c.Create(rig.App("receiver")), []string{id}
		},
		"stripped": func(c *kitrig.Case) {
			c.Converge(database("1Gi"))
			c.Patch(database(""), `metadata: {labels: null, annotations: null}`)
		},
	} {
		for _, recreate := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", recreate ", recreate), func(t *testing.T) {
				c := kitrig.New(t, growing, noWait)
				c.Options.Recreate = recreate
				before(c)
				run(c.Hands, database(""))
				running := c.PodsAndClaims()
				res, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(database("2Gi")), c.Options)
				rig.Must(t, err)
				rig.WantText(t, entryOf(res, database("")).Message, "its volumes grow")
				atRest(c, database("2Gi"))
				rig.Must(t, errors.Join(equal(c.ClaimSizes(), "[2Gi 2Gi]"), equal(c.PodsAndClaims(), running)))
			})
		}
	}
}

func TestAStatefulSetIsNotAdoptedByRecreatingItSmaller(t *testing.T) {
	c := kitrig.New(t, growing, noWait)
	c.Options.Recreate, c.Options.Apply.Adopt = true, true
	db := c.Create(database("2Gi"))
	run(c.Hands, db)
	_, err := c.Fails(c.Syncing(database("1Gi")))
	rig.WantError(t, err, "cannot shrink from 2Gi to 1Gi")
	rig.Must(t, equal(c.Get(db).GetUID(), db.GetUID()))
}
