package applyset_test

import (
	"errors"
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/waves"
)

func TestExample(t *testing.T) {
	b := newBench(t, applyset.Config{})
	_, err := applyAndTrack(t.Context(), b.tracker, b.parent, rig.List(cm("a"), rig.Secret("b")))
	rig.Must(t, err)
	dropped, err := applyAndTrack(t.Context(), b.tracker, b.parent, rig.List(cm("a")))
	rig.Must(t, err)
	rig.Equal(t, "dropped", rig.Names(dropped), "b")
}

func TestHandWrittenLoop(t *testing.T) {
	config := applyset.Config{Ready: waves.Checks{}.Ready}
	b := newBench(t, config)
	// Each pass is that of a new process.
	run := func(desired ...client.Object) (string, error) {
		b.restart(config)
		entries, err := converge(t.Context(), b.Client, b.tracker, b.Get(b.parent), desired)
		return rig.Outcomes(entries), err
	}
	pass := func(want string, desired ...client.Object) {
		t.Helper()
		got, err := run(desired...)
		rig.Must(t, err)
		rig.Equal(t, "entries", got, want)
	}
	base, kept, db, web := cm("base"), cm("kept", "keep=always"), rig.Deployment("db", "wave=1"), rig.Widget("web", "wave=2")

	pass("created old", rig.Secret("old"))
	pass("created base, created kept, created db?, held web?", web, db, base, kept)
	b.Want(rig.Intact, rig.Secret("old"))
	b.MarkReady(db)
	pass("unchanged base, unchanged kept, unchanged db, created web?", web, db, base, kept)
	b.PatchStatus(web, `status: {phase: Fine}`)
	pass("unchanged base, unchanged kept, unchanged db, unchanged web, deleted old", web, db, base, kept)
	_, err := run()
	rig.Equal(t, "an empty list is refused", errors.Is(err, prune.ErrEmpty), true)

	b.Hold(web)
	b.Delete(b.parent)
	pass("deleted web?, held db?, held base?, held kept?")
	b.Want(rig.Intact, db, base)
	b.Want(rig.Terminating, b.parent)
	b.Unhold(web)
	rig.Eventually(t, func() error {
		if got, err := run(); err != nil || b.Find(b.parent) != nil {
			return fmt.Errorf("the last pass gave %q and %w", got, err)
		}
		return nil
	})
	b.Want(rig.Gone, web, db, base, rig.Secret("old"))
	b.WantField(kept, "metadata.labels", nil)
}

// The finalizer comes before the record, so a parent can have one without the other.
func TestHandWrittenLoopEndsWithNothingApplied(t *testing.T) {
	b := newBench(t, applyset.Config{})
	b.Patch(b.parent, `metadata: {finalizers: [%s]}`, cleanup)
	b.Delete(b.parent)
	_, err := converge(t.Context(), b.Client, b.tracker, b.Get(b.parent), nil)
	rig.Must(t, err)
	b.Want(rig.Gone, b.parent)
}
