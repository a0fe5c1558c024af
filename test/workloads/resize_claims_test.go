package workloads_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/workloads"
)

func claimOf(ordinal int, size string) *rig.Object {
	claim := rig.Set(rig.PVC(fmt.Sprint("data-db-", ordinal)), "spec.storageClassName", "elastic")
	return rig.Set(claim, "spec.resources.requests.storage", size)
}

func scaled(size string, replicas int64) *rig.Object {
	return rig.Set(rig.Database("db", size), "spec.replicas", replicas)
}

func TestANewStatefulSetGrowsTheClaimsThatItFinds(t *testing.T) {
	var w window
	c := kitrig.New(t, growing, noWait, func(c *kitrig.Case) { c.Options.Apply.BeforeChange = w.ask })
	c.Create(claimOf(0, "1Gi"))
	c.MarkReady(c.Create(claimOf(1, "1Gi")))
	c.PatchStatus(claimOf(1, ""), `status: {capacity: {storage: 5Gi}}`)
	c.MarkReady(c.Create(claimOf(2, "3Gi")))
	db := scaled("2Gi", 3)
	res := c.Until(c.Syncing(db), says("data-db-0 is bound"))
	rig.Must(t, equal(res.Done(), false))

	c.Restart()
	c.Until(serving(c, db), says("not before Sunday"))
	rig.Must(t, equal(w.asked[0].Diff, []string{`~ PersistentVolumeClaim data-db-0: "1Gi" -> "2Gi"`}))
	rig.Must(t, equal(c.ClaimSizes(), "[1Gi 1Gi 3Gi]"))
	w.open = true
	settled(c, always, db)
	rig.Must(t, equal(c.ClaimSizes(), "[2Gi 1Gi 3Gi]"))
}

func TestAClaimThatCannotGrowKeepsTheParentFromBeingReady(t *testing.T) {
	c := kitrig.New(t, growing, noWait)
	c.MarkReady(c.Create(rig.Set(claimOf(0, "1Gi"), "spec.storageClassName", "rigid")))
	for range 2 {
		_, err := c.Fails(c.Syncing(scaled("2Gi", 1)))
		rig.WantError(t, err, "data-db-0", "cannot grow to 2Gi")
		c.Want(rig.Intact, database(""))
	}
}

func TestClaimsAreLookedAtForAScaleButNotForAnUpgrade(t *testing.T) {
	c := kitrig.New(t)
	c.MarkReady(c.Create(claimOf(0, "1Gi")))
	db := database("2Gi")
	settled(c, always, db)
	// A parent of the earlier release has no note of its StatefulSets either.
	c.Options.GrowVolumes = true
	wantNoLookAtClaims(c, db)
	rig.Must(t, equal(len(c.Recorder.Writes()), 1))
	wantNoLookAtClaims(c, db)
	rig.Must(t, equal(c.ClaimSizes(), "[1Gi 2Gi]"))

	c.Patch(db, `spec: {replicas: 3}`)
	c.Restart()
	settled(c, always, db)
	rig.Must(t, equal(c.ClaimSizes(), "[2Gi 2Gi 2Gi]"))
}

func TestAPreviewShowsTheClaimsThatACreateOrAScaleWouldGrow(t *testing.T) {
	c := kitrig.New(t, growing)
	c.MarkReady(c.Create(claimOf(0, "1Gi")))
	wantPreview := func(db *rig.Object, action report.Action, claims ...string) {
		t.Helper()
		c.Restart()
		c.Recorder.Reset()
		res, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(db), c.Options)
		entry := entryOf(res, db)
		got := slices.DeleteFunc(entry.Diff, func(line string) bool { return !strings.Contains(line, "PersistentVolumeClaim") })
		rig.Must(t, errors.Join(err, equal(entry.Action, action), equal(got, claims), equal(len(c.Recorder.Writes()), 0)))
	}
	const grows = `~ PersistentVolumeClaim data-db-%d: "1Gi" -> "2Gi"`
	wantPreview(scaled("2Gi", 1), report.Created, fmt.Sprintf(grows, 0))
	c.Inject(forbid("persistentvolumeclaims"))
	wantPreview(scaled("2Gi", 1), report.Created)
	c.Inject(nil)
	settled(c, always, scaled("2Gi", 1))

	c.MarkReady(c.Create(claimOf(1, "1Gi")))
	wantPreview(scaled("2Gi", 1), report.Unchanged)
	wantPreview(scaled("2Gi", 2), report.Configured, fmt.Sprintf(grows, 1))
	// Somebody else scales it.
	ignoring := rig.With(scaled("2Gi", 1), "ignore-fields=spec.replicas")
	settled(c, always, ignoring)
	c.Patch(ignoring, `spec: {replicas: 2}`)
	wantPreview(ignoring, report.Configured, fmt.Sprintf(grows, 1))
	rig.Must(t, equal(c.ClaimSizes(), "[2Gi 1Gi]"))
}

// serverLowersRequests is false before Kubernetes 1.32, where RecoverVolumeExpansionFailure is off by default.
func serverLowersRequests(t *testing.T) bool {
	server, err := discovery.NewDiscoveryClientForConfigOrDie(rig.Cluster().Config()).ServerVersion()
	rig.Must(t, err)
	return version.MustParseGeneric(server.GitVersion).AtLeast(version.MajorMinor(1, 32))
}

func TestARequestThatWasNeverMetCanBeLowered(t *testing.T) {
	for name, image := range map[string]string{"after the replacement": "db:1", "while that is put off": "db:2"} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, growing)
			settled(c, always, partitioned("1Gi", "db:1", 1))
			settled(c, always, partitioned("1Gi", image, 1))
			running := c.PodsAndClaims()
			settled(c, always, partitioned("200Ti", image, 1))
			rig.Must(t, equal(c.ClaimSizes(), "[200Ti 200Ti]"))
			if !serverLowersRequests(t) {
				_, err := c.Fails(c.Syncing(partitioned("3Gi", image, 1)))
				rig.WantError(t, err, "cannot shrink from 200Ti to 3Gi")
				rig.Must(t, errors.Join(equal(c.ClaimSizes(), "[200Ti 200Ti]"), equal(c.PodsAndClaims(), running)))
				return
			}
			settled(c, always, partitioned("3Gi", image, 1))
			rig.Must(t, errors.Join(equal(c.ClaimSizes(), "[3Gi 3Gi]"), equal(c.PodsAndClaims(), running)))

			c.PatchStatus(claimOf(1, ""), `status: {capacity: {storage: 3Gi}}`)
			_, err := c.Fails(c.Syncing(partitioned("2Gi", image, 1)))
			rig.WantError(t, err, "cannot shrink from 3Gi to 2Gi")
			rig.Must(t, equal([]any{errors.Is(err, workloads.ErrShrink), report.IsPermanent(err), c.ClaimSizes()}, "[true true [3Gi 3Gi]]"))
		})
	}
}

func TestALargerRequestOfSomebodyElsesIsLeftAlone(t *testing.T) {
	c := kitrig.New(t, growing)
	settled(c, always, scaled("1Gi", 2))
	c.Patch(claimOf(1, ""), `spec: {resources: {requests: {storage: 9Gi}}}`)
	settled(c, always, scaled("2Gi", 2))
	rig.Must(t, equal(c.ClaimSizes(), "[2Gi 9Gi]"))
}

func TestOnlyTheClaimsThatAStatefulSetOwnedPassToItsSuccessor(t *testing.T) {
	c := kitrig.New(t, growing)
	db := func(size string, replicas int64) *rig.Object {
		return rig.Set(scaled(size, replicas), "spec.persistentVolumeClaimRetentionPolicy.whenDeleted", "Delete")
	}
	c.MarkReady(c.Create(claimOf(7, "1Gi")))
	settled(c, always, db("1Gi", 2))
	settled(c, func(result) error { return equal(len(c.All("Pod")), 1) }, db("1Gi", 1))
	settled(c, always, db("2Gi", 1))
	rig.Must(t, equal(c.Get(claimOf(7, "")).GetOwnerReferences(), "[]"))
	c.Finish()
	wantClaimsLeft(c, "[data-db-7]")
}

func TestAParentThatIsReplacedDuringAResizeLosesNoReplica(t *testing.T) {
	for _, name := range []string{"while the operator runs", "while it is down", "by an earlier copy while it is down"} {
		t.Run(name, func(t *testing.T) {
			u := newInUse(kitrig.New(t, growing))
			u.Converge(settings("a"), database("1Gi"))
			earlier := u.Get(u.Parent)
			if name != "by an earlier copy while it is down" {
				earlier = rig.App("parent")
			}
			u.Until(u.Syncing(settings("a"), database("2Gi")), says("being replaced"))
			rig.Eventually(t, func() error { return u.Are(rig.Gone, database("")) })
			u.Edit(u.Parent, func(live *rig.Object) {
				live.SetAnnotations(earlier.GetAnnotations())
				live.SetLabels(earlier.GetLabels())
				live.SetFinalizers(earlier.GetFinalizers())
			})
			if name != "while the operator runs" {
				u.Restart()
			}
			atRest(u.Case, settings("a"), database("2Gi"))
			rig.Must(t, u.grown())
		})
	}
}

func TestACopyThatAnEarlierReleaseLeftOnAClaimBringsNothingBack(t *testing.T) {
	c := kitrig.New(t, growing)
	settled(c, always, scaled("1Gi", 1))
	c.Patch(database(""), `spec: {minReadySeconds: 1}`)
	c.Until(c.Syncing(scaled("2Gi", 1)), says("being replaced"))
	copied := c.Get(claimOf(0, "")).GetAnnotations()[copyKey]
	rig.Must(t, equal(copied, c.Get(c.Parent).GetAnnotations()[recordKey]))
	settled(c, always, scaled("2Gi", 1))
	c.Patch(claimOf(0, ""), `metadata: {annotations: {%s: %q}}`, copyKey, copied)

	old := c.Get(database(""))
	c.Delete(old)
	c.Restart()
	settled(c, func(result) error { return equal(c.Get(old).GetUID() == old.GetUID(), false) }, scaled("2Gi", 1))
	c.WantField(old, "spec.minReadySeconds", nil)
}

// fillQuota leaves no room for a second StatefulSet. No controller keeps the figures here.
func fillQuota(c *kitrig.Case) *rig.Object {
	quota := c.Create(rig.YAML(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: one}, spec: {hard: {count/statefulsets.apps: 1}}}`))
	c.PatchStatus(quota, `status: {hard: {count/statefulsets.apps: 1}, used: {count/statefulsets.apps: 1}}`)
	rig.Eventually(c.T, func() error {
		err := c.Client.Create(c.T.Context(), c.Placed(rig.StatefulSet("probe")), client.DryRunAll)
		return equal(err != nil, true)
	})
	return quota
}

func TestNeitherAnUnboundLeftoverNorAFullQuotaStopsAResize(t *testing.T) {
	c := kitrig.New(t, growing)
	settled(c, always, scaled("1Gi", 1))
	c.Create(claimOf(1, "1Gi"))
	quota, running := fillQuota(c), c.PodsAndClaims()
	c.Until(c.Syncing(scaled("2Gi", 1)), says("once its ResourceQuota has room"))
	c.PatchStatus(quota, `status: {used: {count/statefulsets.apps: 0}}`)
	atRest(c, scaled("2Gi", 1))
	rig.Must(t, errors.Join(hasSize(c, "2Gi"), equal(c.ClaimSizes(), "[2Gi 1Gi]"), equal(c.PodsAndClaims(), running)))

	settled(c, always, scaled("2Gi", 2))
	rig.Must(t, equal(c.ClaimSizes(), "[2Gi 2Gi]"))
}
