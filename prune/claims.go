package prune

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/heir"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

// settleClaims comes before a StatefulSet's delete. If a successor is to take over its Pods, it notes the claims that would lose
// their owner. If it goes for good, it is first given those that a predecessor has left, so that they go with it.
func (w writer) settleClaims(ctx context.Context, c child) error {
	if c.gvk.GroupKind() != object.StatefulSet {
		return nil
	}
	successor, orphans := w.wanted.content(c.ref), w.propagation(c) == metav1.DeletePropagationOrphan
	handsOver, forGood := w.replacing && orphans && successor != nil, !w.replacing && !orphans
	if !handsOver && !forGood {
		return nil
	}
	if _, partial := c.obj.(*metav1.PartialObjectMetadata); partial {
		if err := w.refresh(ctx, &c); err != nil {
			return err
		}
	}
	content, err := object.Content(c.obj)
	if err != nil {
		return err
	}
	live := &unstructured.Unstructured{Object: content}
	live.SetGroupVersionKind(c.gvk)
	if forGood {
		return heir.TakeNoted(ctx, w.Client, w.Parent.GetUID(), live)
	}
	return heir.Note(ctx, w.Client, w.Parent.GetUID(), live, &unstructured.Unstructured{Object: successor})
}
