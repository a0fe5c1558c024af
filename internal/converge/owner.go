package converge

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// Owner says which objects refer to their owner natively. It does no I/O. With the zero value, none does.
type Owner struct {
	Ref  report.Ref
	Kind schema.GroupVersionKind
	UID  types.UID
	// Manager is the Engine's.
	Manager string
	// Refer gives the reference to each object that may have one, and has no keep marker.
	Refer bool
	// If narrows Refer in place of the keep markers. An object that it turns down loses the reference, whoever wrote it.
	If func(client.Object) bool
	// IgnoredKeeps are the keys of other tools' keep markers that do not count under Refer.
	IgnoredKeeps []string
	// Standalone goes with If, for objects that no set tracks. standalone.go has what follows from it.
	Standalone bool
}

// Owns reports whether obj has the reference.
func (o Owner) Owns(obj client.Object) bool { return RefersTo(obj, o.UID) }

// Wants withholds the reference from what the garbage collector must not get at. live may be nil.
func (o Owner) Wants(ref report.Ref, desired, live client.Object) bool {
	if !o.Refer || o.UID == "" || o.Ref.Namespace != "" && o.Ref.Namespace != ref.Namespace {
		return false
	}
	if o.If != nil {
		return o.If(desired) && (object.IsNil(live) || o.If(live)) && !o.spares(ref, desired, live)
	}
	kept := keys.MayBeKept(desired, o.IgnoredKeeps...) || !object.IsNil(live) && keys.MayBeKept(live, o.IgnoredKeeps...)
	return !object.HoldsData(object.GroupKind(ref)) && !kept
}

// reference is a controller reference, unless a collected object has another controller.
func (o Owner) reference(f *Form, live *unstructured.Unstructured) metav1.OwnerReference {
	ref := metav1.OwnerReference{APIVersion: o.Kind.GroupVersion().String(), Kind: o.Kind.Kind, Name: o.Ref.Name, UID: o.UID}
	if o.If == nil || metav1.GetControllerOfNoCopy(f.Object) == nil && !o.hasRival(live) {
		ref.Controller = ptr.To(true)
	}
	if o.Standalone {
		ref.BlockOwnerDeletion = ptr.To(true)
	}
	return ref
}

// hasRival reports whether live has another controller that an apply would leave.
func (o Owner) hasRival(live *unstructured.Unstructured) bool {
	if live == nil {
		return false
	}
	c := metav1.GetControllerOfNoCopy(live)
	return c != nil && c.UID != o.UID && !object.AppliedOwner(live, o.Manager, c.UID)
}

// set puts the reference in a body to apply, or takes it out.
func (o Owner) set(body *unstructured.Unstructured, f *Form, live *unstructured.Unstructured) {
	switch wanted, has := o.Wants(f.Ref, f.Object, live), o.Owns(body); {
	case wanted && !has:
		body.SetOwnerReferences(append(body.GetOwnerReferences(), o.asItIs(o.reference(f, live), live)))
	case !wanted && has && o.If != nil:
		if rest := o.Others(body); len(rest) > 0 {
			body.SetOwnerReferences(rest)
		} else {
			body.SetOwnerReferences(nil)
		}
	}
}

// KeepAsItIs gives the reference that we have put in body the form that it has in live, which may be nil. Code
// that we have taken over from would put its own form back after a rollback, and may restart Pods over that.
func (o Owner) KeepAsItIs(body *unstructured.Unstructured, f *Form, live *unstructured.Unstructured) {
	if live == nil || o.Owns(f.Object) {
		return
	}
	refs := body.GetOwnerReferences()
	if i := indexOfOwner(refs, o.UID); i >= 0 {
		refs[i] = o.asItIs(refs[i], live)
		body.SetOwnerReferences(refs)
	}
}

func (o Owner) asItIs(ref metav1.OwnerReference, live *unstructured.Unstructured) metav1.OwnerReference {
	if live == nil {
		return ref
	}
	if existing := referenceTo(live, o.UID); existing != nil {
		ref.Controller, ref.BlockOwnerDeletion = existing.Controller, existing.BlockOwnerDeletion
	}
	return ref
}

// Restated returns live's references with the owner's in its current API version, or in the one that desired gives
// it. It is nil if there is nothing to change. The garbage collector cannot follow a version that is no longer served.
func (o Owner) Restated(desired, live client.Object) *[]metav1.OwnerReference {
	apiVersion := o.Kind.GroupVersion().String()
	if desired != nil && o.Owns(desired) {
		apiVersion = referenceTo(desired, o.UID).APIVersion
	}
	refs := slices.Clone(live.GetOwnerReferences())
	i := indexOfOwner(refs, o.UID)
	if i < 0 || refs[i].APIVersion == apiVersion {
		return nil
	}
	refs[i].APIVersion = apiVersion
	return &refs
}

// Others returns obj's references to other owners.
func (o Owner) Others(obj client.Object) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(obj.GetOwnerReferences()), func(r metav1.OwnerReference) bool { return r.UID == o.UID })
}

// Wrong reports whether the garbage collector would do to live what If does not mean.
func (o Owner) Wrong(f *Form, live *unstructured.Unstructured) bool {
	return o.If != nil && live != nil && f.Ownership == decide.Member && o.Wants(f.Ref, f.Object, live) != o.Owns(live)
}

// mend returns the patch that adds or removes the reference.
func (o Owner) mend(f *Form, live *unstructured.Unstructured) patch.Meta {
	change := o.protection(f, live)
	if !o.Wrong(f, live) {
		return change
	}
	refs := o.Others(live)
	if o.Wants(f.Ref, f.Object, live) {
		ref := o.reference(f, live)
		if c := metav1.GetControllerOfNoCopy(live); c != nil && c.UID != o.UID {
			ref.Controller = nil // unlike an apply, a patch leaves that one
		}
		refs = append(refs, ref)
	}
	change.OwnerReferences = &refs
	return change
}

// Predictable reports whether the reference in a body for live would be the same as in one for a create.
func (o Owner) Predictable(live *unstructured.Unstructured) bool {
	if o.If == nil {
		return true
	}
	if ref := referenceTo(live, o.UID); ref != nil && (!ptr.Deref(ref.Controller, false) || ref.BlockOwnerDeletion != nil) {
		return false
	}
	return o.If(live) && !o.hasRival(live)
}

// Outdated reports whether live has a reference that we gave it, and no longer want.
func (o Owner) Outdated(ref report.Ref, desired, live client.Object) bool {
	patched := object.WroteOwner(live, direct.Marker(o.Manager), metav1.ManagedFieldsOperationUpdate, o.UID)
	return !o.Wants(ref, desired, live) && (patched || object.AppliedOwner(live, o.Manager, o.UID)) && !o.Owns(desired)
}

// withoutOwner returns the patch that removes the references to a former owner, and whether live has any.
// They may be under another field manager, so an apply would leave them.
func withoutOwner(live client.Object, former report.Ref) (patch.Meta, bool) {
	refs := live.GetOwnerReferences()
	rest := slices.DeleteFunc(slices.Clone(refs), func(r metav1.OwnerReference) bool {
		return r.Name == former.Name && schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupKind() == object.GroupKind(former)
	})
	return patch.Meta{OwnerReferences: &rest}, len(rest) < len(refs)
}

// RefersTo reports whether obj has a reference to that owner.
func RefersTo(obj client.Object, owner types.UID) bool { return referenceTo(obj, owner) != nil }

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
