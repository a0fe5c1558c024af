package absent_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/reconcilekit/reconcilekit/applyset/internal/absent"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
)

// deaf never answers a watch.
type deaf struct{ *server }

func (deaf) Watch(ctx context.Context, _ kube.Query) (watch.Interface, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestAWatchThatIsNeverAnsweredGivesWayToLookups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{answer: kube.ErrNotServed}
		k := &absent.Kinds{API: deaf{s}, Wake: func(set string, _ time.Duration) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.woken = append(s.woken, set)
		}}
		k.Start(t.Context())
		k.Note(monitors, "a")
		s.after(t, 5*time.Second, 1)
		s.answers(nil)
		s.after(t, absent.Interval, 2, "a")
	})
}

func TestAWatchThatGoesSilentIsFollowedByALookup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{crds: watch.NewRaceFreeFake()}
		s.start(t)
		s.after(t, 329*time.Second, 0)
		s.answers(nil)
		s.after(t, time.Second, 1, "a", "b")
	})
}
