package parent_test

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/parent"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/applyset/internal/stub"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestAChangedParentIsStaleAndADeletedOneIsForgotten(t *testing.T) {
	for name, c := range map[string]struct {
		edited, deleted bool
	}{
		"untouched": {},
		"edited":    {edited: true},
		"deleted":   {deleted: true},
	} {
		p := stub.New(t)
		live := p.Parent.Object.DeepCopyObject().(*corev1.ConfigMap)
		if c.deleted {
			p.Must(p.Parent.Client.Delete(t.Context(), live))
		} else if c.edited {
			live.Data = map[string]string{"k": "v"}
			p.Must(p.Parent.Client.Update(t.Context(), live))
		}
		err := p.Parent.Confirm(t.Context())
		stale, forgotten := c.edited || c.deleted, !p.Memory.Sets.Holds(p.Parent.Cache)
		if errors.Is(err, report.ErrStale) != stale || (err != nil) != stale || forgotten != c.deleted {
			t.Errorf("%s: got %v, and forgotten is %v", name, err, forgotten)
		}
	}
}

func TestTheParentIsReadOnceForWritesAndAgainForDeletesAfterThem(t *testing.T) {
	p, reads := stub.New(t).Parent, 0
	p.Client = interceptor.NewClient(p.Client.(client.WithWatch), interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			reads++
			return c.Get(ctx, key, obj, opts...)
		},
	})
	applies := func(ctx context.Context) error {
		p.BeginApplies()
		return p.Confirm(ctx)
	}
	for i, step := range []struct {
		do    func(context.Context) error
		reads int
	}{{applies, 1}, {applies, 1}, {p.ConfirmForDelete, 2}, {p.ConfirmForDelete, 2}, {applies, 2}, {p.ConfirmForDelete, 3}, {p.Reconfirm, 4}} {
		if err := step.do(t.Context()); err != nil || reads != step.reads {
			t.Fatalf("after step %d: %d reads, want %d; %v", i, reads, step.reads, err)
		}
	}
}

func TestARecordIsReadBackOnlyByItsToolOrOneThatTakesOver(t *testing.T) {
	p := stub.New(t)
	p.Record("Secret")
	for _, c := range []struct {
		tool, takeFrom string
		want           error
	}{{stub.Manager, "", nil}, {"other", "", parent.ErrOtherTool}, {"other", stub.Manager, nil}} {
		reader := &parent.Parent{Object: p.Parent.Object, Set: record.Set{ID: p.Marks.ID, Tool: c.tool}, Cache: &cache.Set{}}
		if err := reader.Read(t.Context(), c.takeFrom, p.Kinds); !errors.Is(err, c.want) || !reader.Record.Scope.Equal(stub.Scope("Secret")) {
			t.Errorf("%s, taking over from %q: got %v and the scope %v", c.tool, c.takeFrom, err, reader.Record.Scope)
		}
	}
}
