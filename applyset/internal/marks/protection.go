package marks

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// Protection returns the patch that makes a member as safe as desired asks for, and whether live needs it.
func (s *Set) Protection(ref report.Ref, desired, live client.Object) (patch.Meta, bool) {
	var change patch.Meta
	if !s.Has(ref, live) || keys.IsPaused(live) {
		return change, false
	}
	if keys.MayBeKept(desired) {
		labels, annotations := keys.MissingKeeps(desired, live)
		change.Labels, change.Annotations = patch.Values(labels), patch.Values(annotations)
	}
	switch owner := s.Owner; {
	case !owner.Owns(live):
	case owner.Wants(ref, desired, live):
		change.OwnerReferences = owner.Restated(desired, live)
	case owner.If != nil || owner.Outdated(ref, desired, live):
		change.OwnerReferences = ptr.To(owner.Others(live))
	}
	return change.Against(live)
}

// ProtectionHash identifies the protection that desired asks for, which most changes to it leave as it is. It is never 0.
func (s *Set) ProtectionHash(h body.Hasher, ref report.Ref, desired client.Object) uint64 {
	sum := h.Value(s.Owner.Wants(ref, desired, nil))
	if keys.MayBeKept(desired) {
		labels, annotations := keys.MissingKeeps(desired, &metav1.PartialObjectMetadata{})
		sum = h.Join(sum, h.Join(h.Value(labels), h.Value(annotations)))
	}
	return sum | 1
}

// ProtectedAs returns the value for cache.Entry.Protected: that hash if live has the protection, and else 0.
func (s *Set) ProtectedAs(h body.Hasher, ref report.Ref, desired, live client.Object) uint64 {
	if _, due := s.Protection(ref, desired, live); due {
		return 0
	}
	return s.ProtectionHash(h, ref, desired)
}

// RefsOfDropped returns the ownerRefs that a member which is not desired should have under Owner.If, or nil if it has those.
func (s *Set) RefsOfDropped(live client.Object) *[]metav1.OwnerReference {
	switch {
	case !s.Owner.Owns(live) || keys.IsPaused(live) || live.GetDeletionTimestamp() != nil:
		return nil
	case s.Owner.If(live):
		return s.Owner.Restated(nil, live)
	}
	return ptr.To(s.Owner.Others(live))
}
