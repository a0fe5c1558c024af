package evidence_test

import (
	"errors"
	"testing"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

// These sequences need several things to go wrong in one process, which random histories rarely draw.

// loseCreation lets name be created, and loses the reply.
func loseCreation(c *kitrig.Case, name string) kitrig.Fault {
	return func(req clustertest.Request, send func() error) error {
		if req.Verb != "apply" || req.Name != name || c.Find(rig.ConfigMap(name)) != nil {
			return nil
		}
		return errors.Join(send(), errors.New("injected"))
	}
}

func TestRecreatedMemberIsPrunedAfterALostReply(t *testing.T) {
	c := kitrig.New(t, func(c *kitrig.Case) { c.Unwatched, c.Options.Recreate = true, true })
	base, sealed := rig.ConfigMap("base"), rig.Set(rig.ConfigMap("sealed"), "immutable", true)
	c.Converge(base, sealed)
	c.Inject(loseCreation(c, "sealed"))
	_, err := c.Sync(base, changed(sealed))
	rig.WantError(t, err, "injected")
	c.WantField(sealed, "data.key", "changed")

	c.Converge(base)
	c.Want(rig.Gone, sealed)
}

func TestMemberThatOnlyAPruneHasListedIsNotForgotten(t *testing.T) {
	c := kitrig.New(t, func(c *kitrig.Case) { c.Options.PruneFirst = true })
	base, old, unknown := rig.ConfigMap("base"), rig.ConfigMap("old"), rig.ConfigMap("unknown")
	c.Converge(base, old)
	c.Inject(loseCreation(c, "unknown"))
	_, err := c.Sync(base, old, unknown)
	rig.WantError(t, err, "injected")

	c.Inject(func(req clustertest.Request, _ func() error) error {
		if req.Name == "unknown" {
			return errors.New("injected")
		}
		return nil
	})
	_, err = c.Sync(base, unknown)
	rig.WantError(t, err, "injected")
	c.Want(rig.Gone, old)

	c.Inject(nil)
	c.Converge(base)
	c.Want(rig.Gone, unknown)
}

func TestMemberStrippedWhileItsDeletionWaitsIsReclaimed(t *testing.T) {
	c := kitrig.New(t)
	base, first, second := rig.ConfigMap("base"), rig.ConfigMap("first", "wave=2"), rig.ConfigMap("second", "wave=1")
	c.Converge(base, first, second)
	c.Hold(first)
	_, err := c.Sync(base)
	rig.Must(t, err)
	c.Want(rig.Terminating, first)

	c.Patch(second, `metadata: {labels: null, annotations: null}`)
	c.Unhold(first)
	c.Converge(base)
	c.Want(rig.Gone, first, second)
}

func TestAMemberMovedBehindAWatchsBackWaitsForItsNewTurn(t *testing.T) {
	var watches tap
	c := kitrig.New(t, func(c *kitrig.Case) { c.REST = watches.wrap(c.REST) })
	base, held, moved := rig.ConfigMap("base"), rig.ConfigMap("held", "wave=1"), rig.ConfigMap("moved", "wave=2")
	c.Converge(base, held, moved)
	c.Hold(held)

	watches.freeze()
	c.Patch(moved, `metadata: {annotations: {%s: "0"}}`, waveAnnotation)
	c.Until(c.Syncing(base), func(reconcilekit.Result) error {
		if !terminating(c.Get(held)) {
			return errors.New("held is not being deleted")
		}
		return nil
	})
	c.Want(rig.Intact, moved)

	watches.thaw()
	c.Unhold(held)
	c.Converge(base)
	c.Want(rig.Gone, held, moved)
}
