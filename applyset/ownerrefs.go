package applyset

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
)

// parentRef says which members refer to the parent natively. It does no I/O.
type parentRef struct{ marks }

// wanted withholds the reference from what the garbage collector must not get at. live may be nil.
func (o parentRef) wanted(m *member, live client.Object) bool {
	if !o.ownerRefs || o.parentUID == "" || o.parent.Namespace != "" && o.parent.Namespace != m.Ref.Namespace {
		return false
	}
	if o.ownerRefIf != nil {
		return o.ownerRefIf(m.obj) && (object.IsNil(live) || o.ownerRefIf(live))
	}
	return !object.HoldsData(m.gvk.GroupKind()) && !keys.MayBeKept(m.obj) && (object.IsNil(live) || !keys.MayBeKept(live))
}

// ref is a controller reference, unless a collected member has another controller.
func (o parentRef) ref(m *member, live *unstructured.Unstructured) metav1.OwnerReference {
	ref := metav1.OwnerReference{APIVersion: o.parentKind.GroupVersion().String(), Kind: o.parentKind.Kind, Name: o.parent.Name, UID: o.parentUID}
	if o.ownerRefIf == nil || metav1.GetControllerOfNoCopy(m.obj) == nil && !o.hasRival(live) {
		ref.Controller = ptr.To(true)
	}
	return ref
}

// hasRival reports whether live has another controller that an apply would leave.
func (o parentRef) hasRival(live *unstructured.Unstructured) bool {
	if live == nil {
		return false
	}
	c := metav1.GetControllerOfNoCopy(live)
	return c != nil && c.UID != o.parentUID && !object.AppliedOwner(live, o.manager, c.UID)
}

// set puts the reference in a body to apply, or takes it out.
func (o parentRef) set(body *unstructured.Unstructured, m *member, live *unstructured.Unstructured) {
	switch wanted, has := o.wanted(m, live), refersTo(body, o.parentUID); {
	case wanted && !has:
		body.SetOwnerReferences(append(body.GetOwnerReferences(), o.ref(m, live)))
		o.keepAsItIs(body, m, live)
	case !wanted && has && o.ownerRefIf != nil:
		if rest := o.without(body); len(rest) > 0 {
			body.SetOwnerReferences(rest)
		} else {
			body.SetOwnerReferences(nil)
		}
	}
}

// keepAsItIs gives the reference that the set has put in body the form that it has in live, which may be nil. Code that
// the set has taken over from would put its own form back after a rollback, and may restart Pods over that.
func (o parentRef) keepAsItIs(body *unstructured.Unstructured, m *member, live *unstructured.Unstructured) {
	if live == nil || refersTo(m.obj, o.parentUID) {
		return
	}
	refs := body.GetOwnerReferences()
	if i, existing := indexOfOwner(refs, o.parentUID), referenceTo(live, o.parentUID); i >= 0 && existing != nil {
		refs[i].Controller, refs[i].BlockOwnerDeletion = existing.Controller, existing.BlockOwnerDeletion
		body.SetOwnerReferences(refs)
	}
}

// version returns the API version by which m is to refer to the parent.
func (o parentRef) version(m *member) string {
	if own := referenceTo(m.obj, o.parentUID); own != nil {
		return own.APIVersion
	}
	return o.parentKind.GroupVersion().String()
}

// restated returns live's references with the parent's in that version, or nil if it is already.
// The garbage collector cannot follow one in a version that is no longer served.
func (o parentRef) restated(live client.Object, apiVersion string) *[]metav1.OwnerReference {
	refs := slices.Clone(live.GetOwnerReferences())
	i := indexOfOwner(refs, o.parentUID)
	if i < 0 || refs[i].APIVersion == apiVersion {
		return nil
	}
	refs[i].APIVersion = apiVersion
	return &refs
}

func (o parentRef) released(live client.Object) *[]metav1.OwnerReference {
	return ptr.To(o.without(live))
}

func (o parentRef) without(obj client.Object) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(obj.GetOwnerReferences()), func(r metav1.OwnerReference) bool { return r.UID == o.parentUID })
}

// wrong reports whether the garbage collector would do to live what Options.OwnerRefIf does not mean.
func (o parentRef) wrong(m *member, live *unstructured.Unstructured) bool {
	return o.ownerRefIf != nil && live != nil && m.ownership == decide.Member && o.wanted(m, live) != refersTo(live, o.parentUID)
}

// mend returns the patch that adds or removes the reference, and nothing else.
func (o parentRef) mend(m *member, live *unstructured.Unstructured) patch.Meta {
	refs := o.without(live)
	if o.wanted(m, live) {
		ref := o.ref(m, live)
		if c := metav1.GetControllerOfNoCopy(live); c != nil && c.UID != o.parentUID {
			ref.Controller = nil // unlike an apply, a patch leaves that one
		}
		refs = append(refs, ref)
	}
	return patch.Meta{OwnerReferences: &refs}
}

// predictable reports whether a body can be made without reading live again.
func (o parentRef) predictable(live *unstructured.Unstructured) bool {
	if ref := referenceTo(live, o.parentUID); o.ownerRefIf != nil && ref != nil && (ref.Controller == nil || !*ref.Controller || ref.BlockOwnerDeletion != nil) {
		return false
	}
	return o.ownerRefIf == nil || o.ownerRefIf(live) && !o.hasRival(live)
}

// outdated reports whether live has a reference that the set gave it, and no longer wants.
func (o parentRef) outdated(m *member, live client.Object) bool {
	patched := object.WroteOwner(live, direct.Marker(o.manager), metav1.ManagedFieldsOperationUpdate, o.parentUID)
	return !o.wanted(m, live) && (patched || object.AppliedOwner(live, o.manager, o.parentUID)) && !refersTo(m.obj, o.parentUID)
}

func refersTo(obj client.Object, owner types.UID) bool { return referenceTo(obj, owner) != nil }

func referenceTo(obj client.Object, owner types.UID) *metav1.OwnerReference {
	refs := obj.GetOwnerReferences()
	if i := indexOfOwner(refs, owner); i >= 0 {
		return &refs[i]
	}
	return nil
}

func indexOfOwner(refs []metav1.OwnerReference, owner types.UID) int {
	return slices.IndexFunc(refs, func(r metav1.OwnerReference) bool { return r.UID == owner })
}
