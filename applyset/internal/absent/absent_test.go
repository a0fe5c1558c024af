package absent_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/reconcilekit/reconcilekit/applyset/internal/absent"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
)

var monitors = schema.GroupKind{Group: "example.com", Kind: "Monitor"}

// server answers discovery, and notes the looks and who is woken. Its clock is synctest's.
type server struct {
	kube.API
	// crds is nil if they may not be watched.
	crds *watch.RaceFreeFakeWatcher

	mu     sync.Mutex
	answer error
	looks  int
	woken  []string
}

func (s *server) Find(context.Context, schema.GroupVersionKind) (kube.Resource, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.looks++
	return kube.Resource{}, s.answer
}

func (s *server) Watch(ctx context.Context, _ kube.Query) (watch.Interface, error) {
	if s.crds == nil {
		return nil, errors.New("forbidden")
	}
	context.AfterFunc(ctx, s.crds.Stop)
	return s.crds, nil
}

func (s *server) answers(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer = err
}

func (s *server) start(t *testing.T) *absent.Kinds {
	s.answer = kube.ErrNotServed
	k := &absent.Kinds{API: s, Wake: func(set string, _ time.Duration) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.woken = append(s.woken, set)
	}}
	k.Start(t.Context())
	if !k.Note(monitors, "a") || !k.Known(monitors, "b") {
		t.Fatal("the absence is not remembered")
	}
	return k
}

func (s *server) after(t *testing.T, d time.Duration, looks int, woken ...string) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Sort(s.woken); s.looks != looks || !slices.Equal(s.woken, woken) {
		t.Fatalf("got %d looks and woke %q, want %d and %q", s.looks, s.woken, looks, woken)
	}
}

func TestWithoutAWatchAllParentsShareOneLookInEachInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		k := s.start(t)
		s.after(t, 10*time.Minute, 30)
		s.answers(nil)
		s.after(t, 20*time.Second, 31, "a", "b")
		s.after(t, time.Hour, 31, "a", "b")
		if k.Known(monitors, "a") {
			t.Error("it is still taken for absent")
		}
	})
}

func TestWithAWatchOnlyTheGroupsCRDsCauseALook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{crds: watch.NewRaceFreeFake()}
		s.start(t)
		s.crds.Add(&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "monitors.other.example.com"}})
		s.after(t, time.Minute, 0)
		s.crds.Add(&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "monitors.example.com"}})
		s.after(t, 0, 1)
		s.answers(nil) // discovery catches up, with no further event
		s.after(t, time.Second, 2, "a", "b")
	})
}

func TestAnAbsenceThatCannotBeConfirmedEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		s.start(t)
		s.answers(errors.New("503"))
		s.after(t, absent.Interval, 1)
		s.after(t, time.Second, 2, "a", "b")
	})
}

func TestTheLookingEndsWithTheLastParent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		k := s.start(t)
		k.Forget("a")
		s.after(t, absent.Interval, 1)
		k.Forget("b")
		s.after(t, time.Hour, 1)
	})
}
