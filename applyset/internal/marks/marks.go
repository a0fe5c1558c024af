// Package marks makes the labels and annotations that tie a member to its set, and those that protect it. It does no I/O.
package marks

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/report"
)

// Set is one parent's set, as its members show it.
type Set struct {
	// Owner is the parent, and says which members refer to it natively.
	Owner converge.Owner
	ID    string
	// Suffix is what the Tracker adds to a parent's name to make an ID.
	Suffix string
}

// Marker returns the annotation that proves ref a member.
func (s *Set) Marker(ref report.Ref) string {
	return keys.Marker{Set: s.ID, Self: ref, Parent: s.Owner.Ref}.String()
}

// Has reports whether obj is proven to be in the set.
func (s *Set) Has(ref report.Ref, obj client.Object) bool { return keys.SetOf(ref, obj) == s.ID }

// Selector selects the members of the set with that ID, and whatever has copied their label.
func Selector(id string) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: keys.PartOf + "=" + id}
}

// For returns the marks to apply over live, which is nil for a create.
func (s *Set) For(ref report.Ref, live *unstructured.Unstructured) (labels, annotations map[string]string) {
	labels = map[string]string{keys.PartOf: s.ID, keys.ManagedBy: s.Owner.Manager}
	annotations = map[string]string{keys.Member: s.Marker(ref)}
	if object.GroupKind(ref) != object.Namespace {
		return labels, annotations
	}
	if live == nil || object.Annotation(live, keys.CreatedBy) == s.ID {
		annotations[keys.CreatedBy] = s.ID
	}
	// The gate's note is ours only if a takeover has folded the manager that wrote it.
	if live != nil && fields.Owns(live.Object, []string{s.Owner.Manager}, "annotations", keys.Holds) {
		annotations[keys.Holds] = object.Annotation(live, keys.Holds)
	}
	return labels, annotations
}

// Membership returns the patch that makes an object a member.
func (s *Set) Membership(ref report.Ref) patch.Meta {
	return patch.Meta{
		Labels:      patch.Values(map[string]string{keys.PartOf: s.ID, keys.ManagedBy: s.Owner.Manager}),
		Annotations: patch.Values(map[string]string{keys.Member: s.Marker(ref)}),
	}
}

// Release returns the patch that takes a member out of the set.
func (s *Set) Release(ref report.Ref, live client.Object) patch.Meta {
	return patch.Release(ref, live, s.Owner.Ref, s.Owner.UID)
}

// Wrote reports whether one of our field managers has set that label or annotation.
func (s *Set) Wrote(live *unstructured.Unstructured, section, key string) bool {
	return fields.Owns(live.Object, []string{s.Owner.Manager, direct.Marker(s.Owner.Manager)}, section, key)
}

// steering are the annotations that order a member and protect it when it has no manifest any more.
var steering = func() []string {
	all := []string{"reconcilekit.io/wave", "reconcilekit.io/stage", "argocd.argoproj.io/sync-wave",
		"config.kubernetes.io/depends-on", "reconcilekit.io/skip-finalizers", keys.Keep}
	for _, marker := range keys.ForeignKeeps {
		all = append(all, marker.Key)
	}
	return all
}()

// Patch returns the part of an apply that tracks, orders and protects a member, and
// whether live needs it. A shared or external object that used to be a member is released.
func (s *Set) Patch(f *converge.Form, live *unstructured.Unstructured) (patch.Meta, bool) {
	if f.Ownership != decide.Member {
		if !s.Has(f.Ref, live) {
			return patch.Meta{}, false
		}
		return s.Release(f.Ref, live).Against(live)
	}
	change := s.Membership(f.Ref)
	for _, key := range steering {
		if value := object.Annotation(f.Object, key); value != "" {
			change.Annotations[key] = &value
		} else if s.Wrote(live, "annotations", key) {
			change.Annotations[key] = nil
		}
	}
	if mark := object.Annotation(f.Object, keys.WithVolumes); mark != "" {
		change.Annotations[keys.WithVolumes] = &mark
	}
	if s.Owner.Outdated(f.Ref, f.Object, live) {
		change.OwnerReferences = s.Release(f.Ref, live).OwnerReferences
	}
	return change.Against(live)
}

// Entry returns what a member tells the cache without its desired object. index was running before obj was read.
func (s *Set) Entry(obj client.Object, index *cache.Index) *cache.Entry {
	if obj.GetLabels()[keys.ManagedBy] != s.Owner.Manager {
		index = nil // it does not see this object
	}
	e := &cache.Entry{UID: obj.GetUID(), Version: obj.GetResourceVersion(), Watch: index.ID(), Member: true}
	e.Applied = object.Annotation(obj, keys.Applied)
	if live, whole := obj.(*unstructured.Unstructured); whole {
		gk := live.GroupVersionKind().GroupKind()
		e.OldPods, e.Needs = podtemplate.HasOldPods(gk, live.Object), podtemplate.NeedsOf(gk, live.Object)
	}
	return e
}
