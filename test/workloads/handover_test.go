package workloads_test

import (
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

// withClaimsGoing is a database whose claims are deleted with it, and which is recreated for a new service name.
func withClaimsGoing(service string, replicas int64) *rig.Object {
	db := rig.Set(scaled("1Gi", replicas), "spec.persistentVolumeClaimRetentionPolicy.whenDeleted", "Delete")
	return rig.With(rig.Set(db, "spec.serviceName", service), "recreate=orphan")
}

func hasOwners(c *kitrig.Case, ordinal, n int) func(result) error {
	return func(result) error {
		claim := c.Find(claimOf(ordinal, ""))
		return equal(claim != nil && len(claim.GetOwnerReferences()) == n, true)
	}
}

// recreateAfterAScaleDown leaves data-db-1, which the old StatefulSet owned, and data-db-7, which it did not.
// Unless handsOver is set, the Kit may not patch a claim while it creates the successor.
func recreateAfterAScaleDown(c *kitrig.Case, handsOver bool) {
	c.MarkReady(c.Create(claimOf(7, "1Gi")))
	settled(c, hasOwners(c, 1, 1), withClaimsGoing("db", 2))
	settled(c, func(result) error { return equal(len(c.All("Pod")), 1) }, withClaimsGoing("db", 1))
	c.Until(c.Syncing(withClaimsGoing("other", 1)), says("created again"))
	c.Restart()
	c.Inject(func(req clustertest.Request, _ func() error) error {
		if !handsOver && req.Verb == "patch" && req.Resource == "persistentvolumeclaims" {
			return apierrors.NewForbidden(schema.GroupResource{Resource: req.Resource}, req.Name, errors.New("not now"))
		}
		return nil
	})
	settled(c, hasOwners(c, 0, 1), withClaimsGoing("other", 1))
	c.Inject(nil)
	c.WantField(database(""), "spec.serviceName", "other")
}

// wantClaimsLeft allows for the finalizer that protects a claim, as its controller does not run here.
func wantClaimsLeft(c *kitrig.Case, want string) {
	c.T.Helper()
	rig.Eventually(c.T, func() error {
		var left []string
		for _, claim := range c.All("PersistentVolumeClaim") {
			if claim.GetDeletionTimestamp() == nil {
				left = append(left, claim.GetName())
			}
		}
		return equal(left, want)
	})
}

func TestALeftoverClaimGoesWithARecreatedStatefulSet(t *testing.T) {
	t.Run("in a teardown", func(t *testing.T) {
		c := kitrig.New(t)
		recreateAfterAScaleDown(c, false)
		c.Finish()
		wantClaimsLeft(c, "[data-db-7]")
	})
	for name, setUp := range map[string][]func(*kitrig.Case){"by the garbage collector": nil, "and so with GrowVolumes": {growing}} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, setUp...)
			recreateAfterAScaleDown(c, true)
			c.Delete(database(""))
			wantClaimsLeft(c, "[data-db-7]")
		})
	}
	t.Run("but not with another parent's", func(t *testing.T) {
		c := kitrig.New(t)
		recreateAfterAScaleDown(c, false)
		retaining := rig.Set(withClaimsGoing("other", 1), "spec.persistentVolumeClaimRetentionPolicy.whenDeleted", "Retain")
		settled(c, hasOwners(c, 0, 0), retaining)
		c.Finish()
		rig.Must(t, equal(c.Get(claimOf(1, "")).GetOwnerReferences(), "[]"))

		c.Parent = c.Create(rig.App("parent"))
		settled(c, hasOwners(c, 0, 1), withClaimsGoing("db", 1))
		c.Finish()
		wantClaimsLeft(c, "[data-db-1 data-db-7]")
		rig.Must(t, equal(c.Get(claimOf(1, "")).GetOwnerReferences(), "[]"))
	})
}

func TestARecreateDoesNotUndoAnAutoscalersWork(t *testing.T) {
	c := kitrig.New(t)
	db := func(service string, replicas int64) *rig.Object {
		return rig.With(withClaimsGoing(service, replicas), "ignore-fields=spec.replicas")
	}
	settled(c, always, db("db", 1))
	c.Patch(database(""), `spec: {replicas: 2}`)
	settled(c, func(result) error { return equal(len(c.All("Pod")), 2) }, db("db", 1))
	before := c.PodsAndClaims()
	_, err := c.Fails(c.Syncing(db("other", 1)))
	rig.WantError(t, err, "from 2 replicas to 1; render at least 2")

	settled(c, hasOwners(c, 1, 1), db("other", 2))
	c.WantField(database(""), "spec.serviceName", "other")
	rig.Must(t, equal(c.PodsAndClaims(), before))
}
