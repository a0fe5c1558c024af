package applyset

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
)

// claim returns nil if the set may write to live, which bears a desired object's name.
func (s *Set) claim(ctx context.Context, it *item, live *unstructured.Unstructured) error {
	label, marker := live.GetLabels()[keys.PartOf], keys.ReadMarker(live)
	// A marker that names another object was copied, and so was the label beside it.
	copied := marker.Set != "" && marker.Set == label && marker.Self != it.ref
	if label != "" && label != s.id && !copied {
		if slices.Contains(s.opts.Takeover.Sets, label) {
			return nil
		}
		if marker.Set == label {
			return fmt.Errorf("%w, in the set %s of %s", ErrNotMember, label, marker.Parent)
		}
		return fmt.Errorf("%w, in the set %s", ErrNotMember, label)
	}
	if marker.Set == s.id && marker.Self == it.ref && label == s.id {
		return nil
	}
	if it.known != nil && it.known.member && it.known.uid == live.GetUID() || s.inherits(live) {
		return nil
	}
	if alias, err := s.isAlias(ctx, it, live, marker); alias || err != nil {
		return err
	}
	if c := metav1.GetControllerOfNoCopy(live); c != nil && c.UID != s.parent.GetUID() &&
		!slices.ContainsFunc(it.obj.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.UID == c.UID }) {
		return fmt.Errorf("%w, and is controlled by %s %s", ErrNotMember, c.Kind, c.Name)
	}
	if link, ok := keys.ReadLink(it.ref, live); ok && link.Owner() != s.ref && object.Annotation(it.obj, keys.Owner) != object.Annotation(live, keys.Owner) {
		return fmt.Errorf("%w, and is owned by %s", ErrNotMember, link.Owner())
	}
	released := marker.Set == s.id && marker.Self == it.ref
	if released || s.opts.Adopt || it.gvk.GroupKind() == object.Namespace {
		return nil
	}
	return fmt.Errorf("%w; turn on adoption (Adopt) to take it in", ErrNotMember)
}

// leaveOldParent returns the patch that a member from another set needs first. Its
// ownerRef may be under another field manager, and would have it collected with that parent.
func (s *Set) leaveOldParent(live *unstructured.Unstructured) (patch.Meta, bool) {
	marker, refs := keys.ReadMarker(live), live.GetOwnerReferences()
	if marker.Set == s.id || !slices.Contains(s.opts.Takeover.Sets, marker.Set) {
		return patch.Meta{}, false
	}
	rest := slices.DeleteFunc(slices.Clone(refs), func(r metav1.OwnerReference) bool {
		return r.Name == marker.Parent.Name && schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupKind() == object.GroupKind(marker.Parent)
	})
	return patch.Meta{OwnerReferences: &rest}, len(rest) < len(refs)
}

// isAlias reports whether live is our member as served under a second group.
func (s *Set) isAlias(ctx context.Context, it *item, live *unstructured.Unstructured, marker keys.Marker) (bool, error) {
	twin := marker.Self
	if twin.Group = it.ref.Group; marker.Set != s.id || twin != it.ref || marker.Self == it.ref || !s.scope.Has(pairOf(marker.Self)) {
		return false, nil
	}
	res, err := s.tracker.api.find(ctx, schema.GroupVersionKind{Group: marker.Self.Group, Kind: twin.Kind})
	if err != nil {
		return false, err
	}
	other, err := s.tracker.api.get(ctx, res, twin.Namespace, twin.Name)
	return other != nil && other.GetUID() == live.GetUID(), err
}
