package applyset_test

import (
	"testing"
	"time"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/applyset/internal/watch"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestASilentWatchIsGivenUp(t *testing.T) {
	if bound := watch.DefaultLimits.Stream * 11 / 10; bound > 165*time.Second {
		t.Errorf("the manual promises 165 s, and the bound is %v", bound)
	}
	// Each case shortens one limit, and the other outlasts the test's patience.
	for name, shorten := range map[string]func(*watch.Limits){
		"when it outlasts its stream":  func(l *watch.Limits) { l.Stream, l.Behind = 3*time.Second, time.Hour },
		"when our write does not show": func(l *watch.Limits) { l.Stream, l.Behind = time.Hour, time.Second },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, applyset.Config{})
			shorten(b.tracker.WatchLimits())
			queue := b.watch()
			b.apply("created a", cm("a"))
			b.mute.Now()
			b.apply("unchanged a, created b", cm("a"), cm("b"))
			b.Delete(cm("a"))
			rig.Eventually(t, func() error {
				for queue.Len() > 0 {
					req, _ := queue.Get()
					queue.Done(req)
					_, err := b.open(cm("a"), cm("b")).Apply(t.Context(), rig.List(cm("a")))
					rig.Must(t, err)
				}
				return b.Are(rig.Intact, cm("a"))
			})
		})
	}
}

func TestWatchesEndWithTheirLastUserWhileNothingIsPruned(t *testing.T) {
	b := newBench(t, applyset.Config{})
	b.watch()
	b.apply("created a, pending theirs?", cm("a"), rig.Widget("theirs", "ownership=external"))
	rig.Must(t, b.remembers(1, 2))
	b.apply("unchanged a", cm("a"))
	rig.Must(t, b.remembers(1, 1))
}
