package converge

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file has what the engine does for an object that no set tracks, and of which nothing is remembered.

// spares reports whether a claim, Namespace or CRD stays without the reference. One that has it keeps it.
func (o Owner) spares(ref report.Ref, desired, live client.Object) bool {
	if !o.Standalone || !object.HoldsData(object.GroupKind(ref)) {
		return false
	}
	return !o.Owns(desired) && (object.IsNil(live) || !o.Owns(live))
}

// applied returns the value for the annotation of that name.
func (o Owner) applied(f *Form) string {
	if !o.Standalone {
		return f.Digest
	}
	return keys.Signed(f.Digest, f.Ref, o.Ref)
}

// lacksKeeps reports whether live has yet to get a desired keep marker. That must not wait for an apply, which may be refused.
func (o Owner) lacksKeeps(f *Form, live client.Object) bool {
	if !o.Standalone || !keys.MayBeKept(f.Object, o.IgnoredKeeps...) {
		return false
	}
	labels, annotations := keys.MissingKeeps(f.Object, live)
	return len(labels)+len(annotations) > 0
}

// protection returns the patch that adds the keep markers. It signs the object too, as its ownerRef may go in the same write.
func (o Owner) protection(f *Form, live client.Object) patch.Meta {
	if !o.Standalone {
		return patch.Meta{}
	}
	labels, annotations := keys.MissingKeeps(f.Object, live)
	annotations[keys.Applied] = keys.Signed(keys.DigestOf(live), f.Ref, o.Ref)
	return patch.Meta{Labels: patch.Values(labels), Annotations: patch.Values(annotations)}
}

// setMarks are what a set puts on a member, by the section of the metadata.
var setMarks = map[string][]string{
	"labels":      {keys.PartOf, keys.ManagedBy},
	"annotations": {keys.Member, keys.CreatedBy, keys.Holds, keys.WithVolumes},
}

// keepSetMarks goes on sending the marks that a set has applied under our name, as to drop them would remove them.
func (e *Engine) keepSetMarks(u, live *unstructured.Unstructured) {
	for section, marks := range setMarks {
		for _, key := range marks {
			value, has, _ := unstructured.NestedString(live.Object, "metadata", section, key)
			if has && fields.Owns(live.Object, append(e.Folded(), e.Manager), section, key) {
				setMeta(u, section, key, value)
			}
		}
	}
}

// isAdmissionsWork reports whether all the drift is in fields that we still own, of an object that was applied in this
// very form. Whoever edits a field takes it from us, and a webhook does not. A Secret's digest leaves out its values.
func (t *task) isAdmissionsWork() bool {
	owner := t.engine.Owner
	if !owner.Standalone || t.drift.Edited || t.form.GVK.GroupKind() == object.Secret {
		return false
	}
	return object.Annotation(t.live, keys.Applied) == owner.applied(t.form) && owner.Restated(t.form.Object, t.live) == nil
}
