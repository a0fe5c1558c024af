package notes

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/idlabel"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file lets one list of a kind serve all parents at a start. A summary can only
// show that a member needs nothing. All else is decided on the live object.

// Summarise returns nil for a member that needs a closer look. It may edit live.
func Summarise(
	ctx context.Context, h body.Hasher, manager string, ready Ready, ref report.Ref, live *unstructured.Unstructured,
) *cache.Summary {
	if live.GetDeletionTimestamp() != nil || keys.IsPaused(live) {
		return nil
	}
	s := &cache.Summary{
		APIVersion: live.GroupVersionKind().Version,
		Fields:     fields.FingerprintOf(h, live.Object, manager),
		Managers:   fields.OtherManagers(live.Object, manager),
		IDLabels:   idlabel.Values(live.Object),
		Entry: cache.Entry{
			UID:     live.GetUID(),
			Version: live.GetResourceVersion(),
			Applied: object.Annotation(live, keys.Applied),
			Member:  true,
			Traits:  inplace.TraitsOf(live.Object, object.GroupKind(ref)),
			OldPods: podtemplate.HasOldPods(object.GroupKind(ref), live.Object),
			Needs:   podtemplate.NeedsOf(object.GroupKind(ref), live.Object),
		},
	}
	Judge(ctx, ready, ref, live, &s.Entry) // last, as the check may edit what it is given
	return s
}

// UpToDate returns the entry of a member whose summary shows that it needs nothing, or nil. m must have its form.
func (k *Keeper) UpToDate(m *members.Member, s *cache.Summary) *cache.Entry {
	hasAny := func(managers []string) bool {
		return slices.ContainsFunc(s.Managers, func(manager string) bool { return slices.Contains(managers, manager) })
	}
	if s.APIVersion != m.GVK.Version || s.Entry.Applied != m.Form.Digest || hasAny(k.Engine.Folded()) {
		return nil
	}
	if k.Verify[m.Ref] != nil || inplace.MayStray(m.GVK.GroupKind(), m.Form.Ignored) || k.Engine.MayHaveAdditions(m.Form, s.Managers) {
		return nil // a summary says nothing of ignored fields, or of other managers'
	}
	e := s.Entry
	e.Watch, e.Desired, e.Final, e.LacksIDLabel = m.Index.ID(), m.Hash, true, m.Form.LacksIDLabel
	e.Writable = !hasAny(k.Engine.LeftoversManagers()) && !k.Engine.IDLabel.Among(s.IDLabels)
	e.Protected = k.Marks.ProtectionHash(k.Engine.Hasher, m.Ref, m.Object)
	want := k.Engine.Body(m.Form, nil)
	// The ownerRef is the one part of a body that depends on the live object's metadata, such as a keep marker.
	if owner := k.Engine.Owner; owner.Refer {
		content, err := object.Content(k.Cache.Metadata(m.Ref, m.Index))
		live := &unstructured.Unstructured{Object: content}
		if err != nil || content == nil {
			return nil
		}
		if owner.Wants(m.Ref, m.Object, live) != owner.Wants(m.Ref, m.Object, nil) || owner.Wrong(m.Form, live) {
			return nil
		}
		owner.KeepAsItIs(want, m.Form, live)
		e.Writable, e.Protected = e.Writable && owner.Predictable(live), k.ProtectedAs(m, live)
	}
	if !s.Fields.Matches(k.Engine.Hasher, want.Object, m.Form.Ignored) {
		return nil
	}
	return &e
}
