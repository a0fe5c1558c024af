package consent

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

func change(name string, uid types.UID, diff ...string) report.Change {
	live := object.Named(report.Ref{Kind: "ConfigMap", Name: name}, "v1")
	live.SetUID(uid)
	return report.Change{Live: live, Desired: &unstructured.Unstructured{}, Diff: diff}
}

func TestAskTurnsAWaitIntoAPendingEntry(t *testing.T) {
	ref := report.Ref{Name: "a"}
	pending := func(message string, after time.Duration) report.Entry {
		return report.Entry{Ref: ref, Action: report.Pending, Waiting: true, Message: message, RetryAfter: after}
	}
	for status, want := range map[report.Status]report.Entry{
		{Done: true}: {},
		{}:           pending("BeforeChange said to wait", 5*time.Second),
		{Message: "busy", RetryAfter: time.Minute}:          pending("busy", time.Minute),
		{Message: strings.Repeat("x", 300), RetryAfter: -1}: pending(strings.Repeat("x", 253)+"...", 5*time.Second),
	} {
		got, err := Ask(t.Context(), func(context.Context, report.Change) (report.Status, error) { return status, nil }, ref, change("a", "1"))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%+v: got %+v, %v", status, got, err)
		}
	}
}

func TestAskHandsOutCopiesAndNamesTheHookInItsError(t *testing.T) {
	ours := change("a", "1", "image")
	_, err := Ask(t.Context(), func(_ context.Context, c report.Change) (report.Status, error) {
		c.Live.SetName("b")
		c.Desired.SetName("b")
		c.Diff[0] = "b"
		return report.Status{Done: true}, errors.New("no")
	}, report.Ref{}, ours)
	if err == nil || err.Error() != "BeforeChange: no" || !reflect.DeepEqual(ours, change("a", "1", "image")) {
		t.Fatalf("got %v, and the change is %+v", err, ours)
	}
}

func TestOnceDoesNotAskAgainAboutAChangeThatWasAgreedTo(t *testing.T) {
	first := change("a", "1", "image")
	for name, c := range map[string]struct {
		done   bool
		err    error
		second report.Change
		asked  int
	}{
		"the same change":      {true, nil, first, 1},
		"another change":       {true, nil, change("a", "1", "replicas"), 2},
		"another object":       {true, nil, change("b", "2", "image"), 2},
		"a re-created object":  {true, nil, change("a", "2", "image"), 2},
		"after a wait":         {false, nil, first, 2},
		"after a failed agree": {true, errors.New("no"), first, 2},
	} {
		asked := 0
		before := Once(func(context.Context, report.Change) (report.Status, error) {
			asked++
			return report.Status{Done: c.done}, c.err
		}, &sync.Mutex{})
		for _, change := range []report.Change{first, c.second} {
			if status, err := before(t.Context(), change); status.Done != c.done || !errors.Is(err, c.err) {
				t.Errorf("%s: got %+v, %v", name, status, err)
			}
		}
		if asked != c.asked {
			t.Errorf("%s: asked %d times, want %d", name, asked, c.asked)
		}
	}
}

func TestOnceAsksWithTheLockHeld(t *testing.T) {
	var mu sync.Mutex
	before := Once(func(context.Context, report.Change) (report.Status, error) {
		return report.Status{Done: !mu.TryLock()}, nil
	}, &mu)
	if status, err := before(t.Context(), change("a", "1")); err != nil || !status.Done || !mu.TryLock() {
		t.Fatalf("the lock was not held, or not let go: %+v, %v", status, err)
	}
}

func TestNoHookAgreesToEverything(t *testing.T) {
	before := Once(nil, &sync.Mutex{})
	if entry, err := Ask(t.Context(), before, report.Ref{}, report.Change{}); before != nil || err != nil || entry.Waiting {
		t.Fatalf("got %+v, %v", entry, err)
	}
}
