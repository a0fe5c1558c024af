package converge

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Form is a desired object, checked and in the form in which it is sent.
type Form struct {
	Ref report.Ref
	GVK schema.GroupVersionKind
	// Object is as the caller gave it.
	Object    client.Object
	Ownership decide.Ownership
	// Content is what an apply sends, less the marks and what depends on the live object.
	Content map[string]any
	// Digest is stored on the live object, so the same input must give the same in every release.
	Digest string
	// Ignored are the fields that are set at creation, and then left to others.
	Ignored []fields.Path
	// LacksIDLabel means that the owner's ID label was left out of Content.
	LacksIDLabel bool

	ignoredByKind []fields.Path
}

// Prepare returns the form of obj. ignoredByKind adds to the fields that obj's own annotation lists.
func (e *Engine) Prepare(ref report.Ref, gvk schema.GroupVersionKind, obj client.Object, ignoredByKind []fields.Path) (*Form, error) {
	f := &Form{Ref: ref, GVK: gvk, Object: obj, ignoredByKind: ignoredByKind}
	if err := e.fill(f); err != nil {
		return nil, fail.Permanent(ref, "%w", err)
	}
	return f, nil
}

// Refresh makes the form again if a live object has since shown that the ID label is to be sent.
func (e *Engine) Refresh(f *Form) error {
	if !f.LacksIDLabel || !e.IDLabel.Sent() {
		return nil
	}
	if err := e.fill(f); err != nil {
		return fail.Permanent(f.Ref, "%w", err)
	}
	return nil
}

func (e *Engine) fill(f *Form) error {
	gk := f.GVK.GroupKind()
	content, err := body.Of(f.Object, gk)
	if err != nil {
		return err
	}
	ownership, errOwnership := OwnershipOf(f.Object)
	_, errUpdate := object.Flag(f.Object, keys.Update, true)
	_, errKeep := object.Choice(f.Object, keys.Keep, "never", "prune", "teardown", "always")
	paths, errPaths := fields.ParsePaths(object.Annotation(f.Object, keys.IgnoreFields))
	if err := cmp.Or(errOwnership, errUpdate, errKeep, errPaths, keys.CheckSpelling(content)); err != nil {
		return err
	}
	f.Ownership, f.Ignored = ownership, slices.Concat(f.ignoredByKind, paths)
	content["apiVersion"], content["kind"] = f.GVK.GroupVersion().String(), f.GVK.Kind
	dropBookkeeping(f.Ref, &unstructured.Unstructured{Object: content})
	sent := e.IDLabel.Sent()
	f.LacksIDLabel = e.IDLabel.LeaveOut(content, sent) && !sent
	if f.Digest, err = body.Digest(f.tracked(content), gk); err != nil {
		return err
	}
	body.MakeSendable(content, gk)
	f.Content = content
	return nil
}

// tracked returns the part of content whose change is a change of the object.
func (f *Form) tracked(content map[string]any) map[string]any {
	if len(f.Ignored) == 0 && !object.HasAnnotation(f.Object, keys.WithVolumes) {
		return content
	}
	content = runtime.DeepCopyJSON(content)
	fields.Leave(f.Ignored, content, nil, "")
	// This keep marker comes and goes with other objects.
	unstructured.RemoveNestedField(content, "metadata", "annotations", keys.WithVolumes)
	return content
}

// Sendable returns what an apply of obj sends for a caller that has no marks, owner or ignored fields.
func Sendable(obj client.Object, gvk schema.GroupVersionKind) (*unstructured.Unstructured, error) {
	content, err := body.Of(obj, gvk.GroupKind())
	if err != nil {
		return nil, err
	}
	body.MakeSendable(content, gvk.GroupKind())
	u := &unstructured.Unstructured{Object: content}
	u.SetGroupVersionKind(gvk)
	return u, nil
}

// OwnershipOf reads the annotation.
func OwnershipOf(obj client.Object) (decide.Ownership, error) {
	value, err := object.Choice(obj, keys.Ownership, string(decide.Shared), string(decide.External))
	return decide.Ownership(value), err
}

// isAppliedTo reports whether this form is the one that was last applied to live. It cannot tell a Secret's values.
func (f *Form) isAppliedTo(live client.Object) bool {
	return keys.DigestOf(live) == f.Digest
}

// dropBookkeeping removes what came with a manifest exported from a cluster, or with a copy of the parent's metadata.
func dropBookkeeping(ref report.Ref, obj *unstructured.Unstructured) {
	labels := []string{keys.PartOf, keys.ManagedBy}
	// A parent that is prepared for kubectl has its own ID, and names its tool.
	if obj.GetLabels()[keys.ID] != keys.SetID(ref, "") || !object.HasAnnotation(obj, keys.Tooling) {
		labels = append(labels, keys.ID)
	}
	for _, key := range labels {
		unstructured.RemoveNestedField(obj.Object, "metadata", "labels", key)
	}
	for _, key := range []string{keys.Member, keys.CreatedBy, keys.Holds, keys.Applied} {
		unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", key)
	}
	// An empty map must have the same digest as none.
	if len(obj.GetLabels()) == 0 {
		obj.SetLabels(nil)
	}
	if len(obj.GetAnnotations()) == 0 {
		obj.SetAnnotations(nil)
	}
	if finalizers := obj.GetFinalizers(); slices.ContainsFunc(finalizers, keys.IsOnParent) {
		finalizers = slices.DeleteFunc(finalizers, keys.IsOnParent)
		if len(finalizers) == 0 {
			finalizers = nil // which removes the field
		}
		obj.SetFinalizers(finalizers)
	}
}
