package waves_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// shelf is a list of objects from which its script takes what it deletes or keeps.
type shelf struct {
	script
	objs []client.Object
}

func newShelf(a answers, objs ...client.Object) *shelf {
	return &shelf{script{usual: report.Entry{Action: report.Deleted}, answers: a}, objs}
}

func (s *shelf) list(context.Context) ([]client.Object, error) { return slices.Clone(s.objs), nil }

func (s *shelf) remove(ctx context.Context, objs []client.Object) (report.Entries, error) {
	entries, err := s.run(ctx, objs)
	for i, e := range entries {
		if e.Action == report.Deleted && len(objs[i].GetFinalizers()) > 0 {
			objs[i].SetDeletionTimestamp(&metav1.Time{Time: time.Now()})
		} else if e.Action.Changed() {
			s.objs = slices.DeleteFunc(s.objs, func(o client.Object) bool { return o == objs[i] })
		}
	}
	return entries, err
}

func withFinalizer(obj *rig.Object) *rig.Object {
	obj.SetFinalizers([]string{rig.HoldFinalizer})
	return obj
}

func terminating(obj *rig.Object, age time.Duration) *rig.Object {
	obj.SetDeletionTimestamp(&metav1.Time{Time: time.Now().Add(-age)})
	return withFinalizer(obj)
}

func TestBackward(t *testing.T) {
	b := func() *rig.Object { return cm("b", "wave=1") }
	for name, c := range map[string]struct {
		middle        *rig.Object
		answer        report.Entry
		timeout       time.Duration
		removed, want string
	}{
		"all in one call":       {middle: b(), answer: report.Entry{Action: report.Deleted}, removed: "c | b | a", want: "deleted c, deleted b, deleted a"},
		"a finalizer holds":     {middle: withFinalizer(b()), answer: report.Entry{Action: report.Deleted}, removed: "c | b", want: "deleted c, deleted b?, held a?"},
		"a failure holds":       {middle: b(), answer: rejected, removed: "c | b", want: "deleted c, failed b!, held a?"},
		"a wait holds":          {middle: b(), answer: pending, removed: "c | b", want: "deleted c, pending b?, held a?"},
		"a pause holds":         {middle: b(), answer: report.Entry{Action: report.Paused, Waiting: true}, removed: "c | b", want: "deleted c, paused b?, held a?"},
		"kept does not hold":    {middle: b(), answer: report.Entry{Action: report.Kept}, removed: "c | b | a", want: "deleted c, kept b, deleted a"},
		"in use does not hold":  {middle: b(), answer: report.Entry{Action: report.InUse}, removed: "c | b | a", want: "deleted c, in-use b, deleted a"},
		"held does not hold":    {middle: b(), answer: held, removed: "c | b | a", want: "deleted c, held b?, deleted a"},
		"no timeout by default": {middle: terminating(b(), 1000*time.Hour), answer: pending, removed: "c | b", want: "deleted c, pending b?, held a?"},
		"within the timeout":    {middle: terminating(b(), time.Hour), answer: pending, timeout: 3 * time.Hour, removed: "c | b", want: "deleted c, pending b?, held a?"},
		"past the timeout":      {middle: terminating(b(), time.Hour), answer: pending, timeout: time.Minute, removed: "c | b | a", want: "deleted c, stuck b?, deleted a"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShelf(answers{"b": c.answer}, cm("a"), c.middle, cm("c", "wave=2"))
			entries, err := waves.Backward(t.Context(), nil, s.list, s.remove, waves.Options{StuckTimeout: c.timeout})
			rig.Equal(t, "removed", s.log(), c.removed)
			rig.Equal(t, "entries", outcomes(entries), c.want)
			rig.Equal(t, "failed", errors.Is(err, errBoom), strings.Contains(c.want, "!"))
		})
	}
}

func TestBackwardReversesKindsAndEdges(t *testing.T) {
	s := newShelf(nil, rig.Namespace("ns", "wave=9"), rig.CRD("x.io", "wave=9"), rig.In("ns", rig.Gadget("x.io", "g")),
		rig.Deployment("web"), cm("a", after("/ConfigMap/b")), cm("b"), cm("c"))
	entries, err := waves.Backward(t.Context(), nil, s.list, s.remove, waves.Options{})
	rig.Must(t, err)
	rig.Equal(t, "done", entries.Done(), true)
	// Once their last user is gone, the Namespace and the CRD are back in their own wave.
	rig.Equal(t, "removed", s.log(), "g | gadgets.x.io ns | web | a | b c")
}

func TestBackwardSaysWhatItWaitsFor(t *testing.T) {
	s := newShelf(answers{"b": pending}, cm("a"), terminating(cm("b", "wave=1"), time.Hour))
	entries, err := waves.Backward(t.Context(), nil, s.list, s.remove, waves.Options{StuckTimeout: 3 * time.Hour})
	rig.Must(t, err)
	rig.WantText(t, entries[0].Message, "terminating since", rig.HoldFinalizer)
	rig.Equal(t, "since", entries[0].Since, s.objs[1].GetDeletionTimestamp().Time)
	rig.Equal(t, "the rest of the timeout", entries.Status().RetryAfter.Round(time.Hour), 2*time.Hour)
	rig.Equal(t, "a", entries[1].Wave+": "+entries[1].Message, "wave 0: its deletion waits for wave 1")
}

func TestBackwardBelievesOnlyTheList(t *testing.T) {
	s := newShelf(nil, cm("a"), cm("b", "wave=1"))
	entries, err := waves.Backward(t.Context(), nil, s.list, s.run, waves.Options{})
	rig.Must(t, err)
	rig.Equal(t, "removed", s.log(), "b")
	rig.Equal(t, "entries", outcomes(entries), "deleted b?, held a?")
	rig.Equal(t, "asks for a retry", entries.Status().RetryAfter > 0, true)

	s = newShelf(answers{"b": {Action: report.Deleted, Waiting: true}}, cm("a"), cm("b", "wave=1"))
	entries, err = waves.Backward(t.Context(), nil, s.list, s.remove, waves.Options{})
	rig.Must(t, err)
	rig.Equal(t, "entries", outcomes(entries), "deleted b, deleted a")
}

func TestBackwardEndsOnAnError(t *testing.T) {
	s := newShelf(nil, cm("a"), cm("b", "wave=1"))
	entries, err := waves.Backward(t.Context(), nil, func(ctx context.Context) ([]client.Object, error) {
		if len(s.calls) > 0 {
			return nil, errBoom
		}
		return s.list(ctx)
	}, s.remove, waves.Options{})
	rig.WantError(t, err, "boom")
	rig.Equal(t, "entries", outcomes(entries), "deleted b")

	_, err = waves.Backward(t.Context(), nil, s.list, func(context.Context, []client.Object) (report.Entries, error) { return nil, errBoom }, waves.Options{})
	rig.WantError(t, err, "boom")

	s = newShelf(nil, cm("a"), cm("b", "wave=junk"))
	_, err = waves.Backward(t.Context(), nil, s.list, s.remove, waves.Options{})
	rig.WantError(t, err, "ConfigMap b", "junk")
	rig.Equal(t, "removed", s.log(), "")
}
