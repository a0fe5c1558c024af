package workloads_test

import (
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func TestAJobThatGainsOrLosesATTLDoesNotRunAgain(t *testing.T) {
	for name, finishes := range map[string]bool{"finished": true, "running": false} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t)
			c.Options.Recreate = true
			plain := rig.Job("migrate", "migrate:1", "revision=1")
			withTTL := rig.Set(plain, "spec.ttlSecondsAfterFinished", int64(3600))
			_, err := c.Sync(plain)
			rig.Must(t, err)
			first := c.Get(plain).GetUID()
			if finishes {
				c.MarkReady(plain)
			}
			for _, job := range []*rig.Object{withTTL, plain, withTTL} {
				c.Restart()
				_, err := c.Sync(job)
				rig.Must(t, err)
				if finishes {
					atRest(c, job)
					c.WantField(job, "spec.ttlSecondsAfterFinished", rig.Field(job, "spec.ttlSecondsAfterFinished"))
				}
				c.Want(rig.Intact, job)
				c.WantField(job, "metadata.uid", first)
			}
			c.Until(c.Syncing(rig.With(withTTL, "revision=2")), func(result) error {
				live := c.Find(plain)
				return equal(live != nil && live.GetUID() != first, true)
			})
		})
	}
}
