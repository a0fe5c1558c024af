package applyset

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
)

// claim returns nil if the set may write to live, which bears a desired object's name.
func (p *pass) claim(ctx context.Context, m *member, live *unstructured.Unstructured) error {
	label, marker := live.GetLabels()[keys.PartOf], keys.ReadMarker(live)
	// A marker that names another object was copied, and so was the label beside it.
	copied := marker.Set != "" && marker.Set == label && marker.Self != m.Ref
	if label != "" && label != p.marks.id && !copied {
		if slices.Contains(p.opts.Takeover.Sets, label) {
			return nil
		}
		if err := p.checkOtherSet(ctx, label, marker); err != nil {
			return err
		}
	}
	if marker.Set == p.marks.id && marker.Self == m.Ref && label == p.marks.id {
		return nil
	}
	if m.Cached != nil && m.Cached.Member && m.Cached.UID == live.GetUID() || p.takeover.inherits(live) {
		return nil
	}
	if alias, err := p.isAlias(ctx, m, live, marker); alias || err != nil {
		return err
	}
	if c := metav1.GetControllerOfNoCopy(live); c != nil && c.UID != p.marks.parentUID && !refersTo(m.obj, c.UID) {
		return fmt.Errorf("%w, and is controlled by %s %s", ErrNotMember, c.Kind, c.Name)
	}
	if link, ok := keys.ReadLink(m.Ref, live); ok && link.Owner() != p.marks.parent && object.Annotation(m.obj, keys.Owner) != object.Annotation(live, keys.Owner) {
		return fmt.Errorf("%w, and is owned by %s", ErrNotMember, link.Owner())
	}
	released := marker.Set == p.marks.id && marker.Self == m.Ref
	// A controller that copied the label owns it on the copy.
	stripped := marker.Set == "" && label == p.marks.id && fields.Owns(live.Object, []string{p.tracker.name, direct.Marker(p.tracker.name)}, "labels", keys.PartOf)
	if released || stripped || p.opts.Adopt || m.gvk.GroupKind() == object.Namespace {
		return nil
	}
	return fmt.Errorf("%w; turn on adoption (Adopt) to take it in", ErrNotMember)
}

// checkOtherSet refuses a member of another set, unless it is to be adopted and its parent has left it behind.
func (p *pass) checkOtherSet(ctx context.Context, set string, marker keys.Marker) error {
	if marker.Set != set {
		return fmt.Errorf("%w, in the set %s", ErrNotMember, set)
	}
	if p.opts.Adopt {
		if abandoned, err := p.isAbandoned(ctx, marker); abandoned || err != nil {
			return err
		}
	}
	return fmt.Errorf("%w, in the set %s of %s", ErrNotMember, set, marker.Parent)
}

// leaveOldParent returns the patch that a member from another set needs first. Its
// ownerRef may be under another field manager, and would have it collected with that parent.
func (p *pass) leaveOldParent(live *unstructured.Unstructured) (patch.Meta, bool) {
	marker, refs := keys.ReadMarker(live), live.GetOwnerReferences()
	if marker.Set == p.marks.id || !slices.Contains(p.opts.Takeover.Sets, marker.Set) {
		return patch.Meta{}, false
	}
	rest := slices.DeleteFunc(slices.Clone(refs), func(r metav1.OwnerReference) bool {
		return r.Name == marker.Parent.Name && schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupKind() == object.GroupKind(marker.Parent)
	})
	return patch.Meta{OwnerReferences: &rest}, len(rest) < len(refs)
}

// isAlias reports whether live is our member as served under a second group.
func (p *pass) isAlias(ctx context.Context, m *member, live *unstructured.Unstructured, marker keys.Marker) (bool, error) {
	twin := marker.Self
	if twin.Group = m.Ref.Group; marker.Set != p.marks.id || twin != m.Ref || marker.Self == m.Ref || !p.parent.record.Scope.Has(record.PairOf(marker.Self)) {
		return false, nil
	}
	res, err := p.tracker.api.Find(ctx, schema.GroupVersionKind{Group: marker.Self.Group, Kind: twin.Kind})
	if err != nil {
		return false, err
	}
	other, err := p.tracker.api.Get(ctx, res, twin.Namespace, twin.Name)
	return other != nil && other.GetUID() == live.GetUID(), err
}
