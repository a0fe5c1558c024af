package stream_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/reconcilekit/reconcilekit/internal/stream"
)

var (
	limits     = stream.Limits{Open: 5 * time.Second, Stall: 10 * time.Second, Behind: 8 * time.Second, Stream: 100 * time.Second}
	errRefused = errors.New("refused")
)

// reply answers one request for a stream.
type reply func(ctx context.Context) (watch.Interface, error)

func refused(context.Context) (watch.Interface, error) { return nil, errRefused }

// unanswered does what client-go does: it answers a cancelled request with a stream that has ended.
func unanswered(ctx context.Context) (watch.Interface, error) {
	<-ctx.Done()
	return watch.NewEmptyWatch(), nil
}

func silent(context.Context) (watch.Interface, error) { return watch.NewRaceFreeFake(), nil }

// sends is a stream that brings the events and ends, all after a delay.
func sends(delay time.Duration, events ...watch.Event) reply {
	return func(context.Context) (watch.Interface, error) {
		w := watch.NewRaceFreeFake()
		time.AfterFunc(delay, func() {
			for _, event := range events {
				w.Action(event.Type, event.Object)
			}
			w.Stop()
		})
		return w, nil
	}
}

func at(event watch.EventType, version string) watch.Event {
	return watch.Event{Type: event, Object: &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}}}
}

// server gives its replies in turn, and then refuses.
type server struct {
	replies []reply
	// asked has the resourceVersion of each request, and got that of each event.
	asked, got []string
}

func (s *server) loop() stream.Loop {
	return stream.Loop{
		Limits: limits,
		List:   func(context.Context, func()) (string, error) { return "1", nil },
		Watch: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			s.asked = append(s.asked, opts.ResourceVersion)
			if len(s.asked) > len(s.replies) {
				return refused(ctx)
			}
			return s.replies[len(s.asked)-1](ctx)
		},
		Event: func(_ watch.EventType, obj *metav1.PartialObjectMetadata) { s.got = append(s.got, obj.ResourceVersion) },
	}
}

func wantEnd(t *testing.T, l stream.Loop, want error, after time.Duration) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	began := time.Now()
	if err := l.Run(ctx); !errors.Is(err, want) || time.Since(began) != after {
		t.Errorf("got %q after %v, want %q after %v", err, time.Since(began), want, after)
	}
}

func TestWhyALoopEnds(t *testing.T) {
	expired := watch.Event{Type: watch.Error, Object: &metav1.Status{Status: metav1.StatusFailure, Code: 410}}
	closedByDeadline := func(ctx context.Context) (watch.Interface, error) {
		w := watch.NewRaceFreeFake()
		context.AfterFunc(ctx, w.Stop)
		return w, nil
	}
	for name, c := range map[string]struct {
		replies []reply
		want    error
		after   time.Duration
	}{
		"refused":                     {[]reply{refused}, errRefused, 0},
		"never answered":              {[]reply{unanswered}, stream.ErrUnanswered, 5 * time.Second},
		"ended at once":               {[]reply{sends(0)}, stream.ErrUnanswered, 0},
		"failed at once":              {[]reply{sends(0, expired)}, stream.ErrUnanswered, 0},
		"failed later":                {[]reply{sends(time.Minute, expired)}, stream.ErrUntrusted, time.Minute},
		"silent":                      {[]reply{silent}, stream.ErrUntrusted, 110 * time.Second},
		"silent until it is cut":      {[]reply{closedByDeadline}, stream.ErrUntrusted, 110 * time.Second},
		"silent after a renewal":      {[]reply{sends(100 * time.Second), silent}, stream.ErrUntrusted, 210 * time.Second},
		"not answered at its renewal": {[]reply{sends(100 * time.Second), unanswered}, stream.ErrUnanswered, 105 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { wantEnd(t, (&server{replies: c.replies}).loop(), c.want, c.after) })
		})
	}
}

func TestEachStreamBeginsWhereTheLastEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{replies: []reply{
			sends(time.Minute, at(watch.Added, "2"), at(watch.Deleted, "3")), sends(time.Minute), sends(time.Minute, at(watch.Bookmark, "9"))}}
		wantEnd(t, s.loop(), errRefused, 3*time.Minute)
		if !slices.Equal(s.asked, []string{"1", "3", "3", "9"}) || !slices.Equal(s.got, []string{"2", "3", "9"}) {
			t.Errorf("it asked for %q, and got %q", s.asked, s.got)
		}
	})
}

func TestWithoutAListEachStreamBeginsAfresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{replies: []reply{sends(time.Minute, at(watch.Added, "7"), at(watch.Added, "4"))}}
		l := s.loop()
		l.List = nil
		wantEnd(t, l, errRefused, time.Minute)
		if !slices.Equal(s.asked, []string{"", ""}) {
			t.Errorf("it asked for %q", s.asked)
		}
	})
}

func TestAListMayTakeLongWhileItMakesProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, stuck := &server{}, make(chan struct{})
		defer close(stuck)
		l := s.loop()
		l.List = func(_ context.Context, progress func()) (string, error) {
			for range 5 {
				time.Sleep(9 * time.Second)
				progress()
			}
			<-stuck // and it ignores its context
			return "1", nil
		}
		wantEnd(t, l, stream.ErrStalled, 55*time.Second)
		if len(s.asked) > 0 {
			t.Error("it watched without a list")
		}
	})
}

func TestAStreamThatOwesAnEventIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, due := (&server{replies: []reply{silent}}).loop(), time.Now().Add(21*time.Second)
		l.Behind = func(now time.Time) time.Duration { return max(now.Sub(due), 0) }
		wantEnd(t, l, stream.ErrUntrusted, 30*time.Second) // the first check after 21 + 8 seconds
	})
}

func TestAFailureToOpenIsNotedBeforeAnyWaiterHearsOfIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var noted atomic.Bool
		r := (&server{}).loop().Start(t.Context(), func(_ error, wasOpen bool) {
			time.Sleep(time.Second)
			noted.Store(!wasOpen)
		})
		if err := r.Await(t.Context()); !errors.Is(err, errRefused) || !noted.Load() {
			t.Errorf("got %v, and noted is %v", err, noted.Load())
		}
	})
}

func TestStopEndsARunningLoopAndItsStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events, ended := watch.NewRaceFreeFake(), make(chan error)
		s := &server{replies: []reply{func(context.Context) (watch.Interface, error) { return events, nil }}}
		r := s.loop().Start(t.Context(), func(err error, _ bool) { ended <- err })
		if err := r.Await(t.Context()); err != nil {
			t.Fatal(err)
		}
		r.Stop()
		if err := <-ended; !errors.Is(err, context.Canceled) || !events.IsStopped() {
			t.Errorf("got %v, and stopped is %v", err, events.IsStopped())
		}
	})
}

func TestTheBackoffDoublesToAMinuteAndThenExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b stream.Backoff
		delay := func() (seconds int) {
			for ; b.Waiting(); seconds++ {
				time.Sleep(time.Second)
			}
			return seconds
		}
		got := []int{delay()}
		for range 8 {
			b = b.Failed(errRefused)
			got = append(got, delay())
		}
		time.Sleep(2 * time.Minute)
		b = b.Failed(errRefused)
		if got = append(got, delay()); !slices.Equal(got, []int{0, 1, 2, 4, 8, 16, 32, 60, 60, 1}) {
			t.Errorf("the delays are %v", got)
		}
	})
}
