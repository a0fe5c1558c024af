package applyset_test

import (
	"errors"
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestSourceWakesTheParentForANewKind(t *testing.T) {
	b := newBench(t, applyset.Config{})
	queue := b.watch()
	b.apply("created a", cm("a"))

	group := b.NS + ".example.com"
	gadget := rig.Gadget(group, "g")
	b.Create(rig.CRD(group))
	apply := func() error {
		_, err := b.open(cm("a"), gadget).Apply(t.Context(), rig.List(gadget))
		return err
	}
	rig.Eventually(t, apply)

	// From here on only a wake-up leads to a pass, as in a controller. The server may
	// end the first watch of a new kind at once, and it takes a pass to start another.
	repaired := func() error {
		for queue.Len() > 0 {
			req, _ := queue.Get()
			queue.Done(req)
			rig.Equal(t, "request", req.NamespacedName, client.ObjectKeyFromObject(b.parent))
			rig.Must(t, apply())
		}
		if live := b.Find(gadget); live == nil || rig.Field(live, "spec.size") != int64(1) {
			return errors.New("the Gadget is not repaired")
		}
		return b.remembers(1, 2)
	}
	// A wake-up that is left from the creation can explain only the first repair.
	for range 3 {
		b.Patch(gadget, `spec: {size: 9}`)
		rig.Eventually(t, repaired)
	}
	b.Delete(gadget)
	rig.Eventually(t, repaired)
}

func (b *bench) remembers(parents, watches int) error {
	if p, w := b.tracker.Remembered(); p != parents || w != watches {
		return fmt.Errorf("%d parents are remembered and %d watches run, want %d and %d", p, w, parents, watches)
	}
	return nil
}

func TestMemoryGoesWithTheParent(t *testing.T) {
	b := newBench(t, applyset.Config{})
	b.watch()
	first := b.parent
	b.apply("created a, created w", cm("a"), rig.Widget("w"))
	b.parent = b.Create(rig.App("second"))
	b.apply("created b", cm("b"))
	rig.Must(t, b.remembers(2, 2))

	b.Delete(first)
	rig.Eventually(t, func() error { return b.remembers(1, 1) })
	b.Delete(b.parent)
	rig.Eventually(t, func() error { return b.remembers(0, 0) })

	// A pass that was queued before the deletion.
	_, err := b.open(cm("b")).Apply(t.Context(), rig.List(cm("b")))
	rig.Equal(t, "stale", errors.Is(err, report.ErrStale), true)
	rig.Must(t, b.remembers(0, 0))
}

func TestMemoryGoesWithAParentThatIsDeletedInMidPass(t *testing.T) {
	b := newBench(t, applyset.Config{})
	b.watch()
	b.apply("created a", cm("a"))

	// Open has begun when it looks up the new kind, and has yet to watch it.
	desired := rig.List(cm("a"), rig.Widget("w"))
	b.inject(func(req clustertest.Request, _ func() error) error {
		if req.Verb == "discover" {
			b.inject(nil)
			b.Delete(b.parent)
			rig.Eventually(t, func() error { return b.remembers(0, 0) })
		}
		return nil
	})
	_, err := b.open(desired...).Apply(t.Context(), desired)
	rig.Equal(t, "stale", errors.Is(err, report.ErrStale), true)
	rig.Must(t, b.remembers(0, 0))
}

func TestAWatchEndsWithTheLastMemberOfItsKind(t *testing.T) {
	b := newBench(t, applyset.Config{})
	b.watch()
	b.apply("created a, created w", cm("a"), rig.Widget("w"))
	set := b.apply("unchanged a", cm("a"))
	b.wantDropped(set, "w")
	rig.Must(t, b.remembers(1, 2))
	b.Delete(rig.Widget("w"))
	b.wantDropped(set, "")
	rig.Must(t, b.remembers(1, 1))
}

// Without the source, nothing tells that these parents are gone.
func TestWhatIsKeptOfParentsThatGoUnheardIsBounded(t *testing.T) {
	b := newBench(t, applyset.Config{})
	collected := applyset.Options{OwnerRefIf: func(client.Object) bool { return true }}
	for i := range 2000 {
		gone := rig.Set(rig.Set(b.parent, "metadata.name", fmt.Sprint("gone-", i)), "metadata.uid", fmt.Sprint(i))
		_, err := b.tracker.Open(t.Context(), gone, nil, collected)
		rig.Must(t, err)
	}
	rig.Must(t, b.remembers(1024, 0))
}
