package applyset

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// steering are the annotations that order a member and protect it when it has no manifest any more.
var steering = func() []string {
	all := []string{"reconcilekit.io/wave", "reconcilekit.io/stage", "argocd.argoproj.io/sync-wave",
		"config.kubernetes.io/depends-on", "reconcilekit.io/skip-finalizers", keys.Keep}
	for _, marker := range keys.ForeignKeeps {
		all = append(all, marker.Key)
	}
	return all
}()

// membership returns the patch that makes an object a member.
func (s *Set) membership(ref report.Ref) patch.Meta {
	return patch.Meta{
		Labels:      map[string]*string{keys.PartOf: &s.id, keys.ManagedBy: &s.tracker.name},
		Annotations: map[string]*string{keys.Member: ptr.To(s.marker(ref))},
	}
}

// mark brings only the bookkeeping up to date, on a member that is not to be updated.
func (s *Set) mark(ctx context.Context, it *item, live *unstructured.Unstructured, m mode) (report.Entry, error) {
	return s.patchThenSettle(ctx, it, live, s.bookkeeping(it, live), m)
}

// bookkeeping returns the part of an apply that tracks, orders and protects a member.
func (s *Set) bookkeeping(it *item, live *unstructured.Unstructured) patch.Meta {
	change := s.membership(it.ref)
	for _, key := range steering {
		if value := object.Annotation(it.obj, key); value != "" {
			change.Annotations[key] = &value
		} else if fields.Owns(live.Object, []string{s.tracker.name, direct.Marker(s.tracker.name)}, "annotations", key) {
			change.Annotations[key] = nil
		}
	}
	uid := s.parent.GetUID()
	if !s.wantsOwnerRef(it, live) && object.AppliedOwner(live, s.tracker.name, uid) &&
		!slices.ContainsFunc(it.obj.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.UID == uid }) {
		change.OwnerReferences = patch.Release(it.ref, live, s.ref, uid).OwnerReferences
	}
	return change
}

// leaveAlone handles a shared or external object. One that used to be a member is released.
func (s *Set) leaveAlone(ctx context.Context, it *item, live *unstructured.Unstructured, m mode) (report.Entry, error) {
	var change patch.Meta
	if keys.SetOf(it.ref, live) == s.id {
		change = patch.Release(it.ref, live, s.ref, s.parent.GetUID())
	}
	if live.GetDeletionTimestamp() != nil {
		return s.conclude(it, live, object.Terminating(it.ref, live)), nil
	}
	return s.patchThenSettle(ctx, it, live, change, m)
}

func (s *Set) patchThenSettle(ctx context.Context, it *item, live *unstructured.Unstructured, change patch.Meta, m mode) (report.Entry, error) {
	change, needed := change.Against(live)
	if !needed {
		return s.settle(ctx, it, live, 0), nil
	}
	if m == previewing {
		return report.Entry{Ref: it.ref, Action: report.Configured, Message: "only its membership changes"}, nil
	}
	live, err := s.patchMeta(ctx, it, live, change)
	if err != nil {
		return report.Entry{}, err
	}
	entry := s.settle(ctx, it, live, 0)
	entry.Action = report.Configured
	return entry, nil
}

func (s *Set) patchMeta(ctx context.Context, it *item, live *unstructured.Unstructured, change patch.Meta) (*unstructured.Unstructured, error) {
	if err := s.confirm(ctx); err != nil {
		return nil, err
	}
	return s.tracker.api.patchMeta(ctx, it.res, live, change)
}
