package workloads_test

import (
	"testing"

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
func recreateAfterAScaleDown(c *kitrig.Case) {
	c.MarkReady(c.Create(claimOf(7, "1Gi")))
	settled(c, hasOwners(c, 1, 1), withClaimsGoing("db", 2))
	settled(c, func(result) error { return equal(len(c.All("Pod")), 1) }, withClaimsGoing("db", 1))
	c.Until(c.Syncing(withClaimsGoing("other", 1)), says("created again"))
	c.Restart()
	settled(c, hasOwners(c, 0, 1), withClaimsGoing("other", 1))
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
		recreateAfterAScaleDown(c)
		c.Finish()
		wantClaimsLeft(c, "[data-db-7]")
	})
	t.Run("by the garbage collector", func(t *testing.T) {
		c := kitrig.New(t, growing)
		recreateAfterAScaleDown(c)
		c.Delete(database(""))
		wantClaimsLeft(c, "[data-db-7]")
	})
	t.Run("but not with another parent's", func(t *testing.T) {
		c := kitrig.New(t)
		recreateAfterAScaleDown(c)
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
