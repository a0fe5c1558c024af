package applyset

import (
	"cmp"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// digestKey holds the digest of the desired object that was last applied.
const digestKey = keys.Applied

// memberType is what the desired objects of one kind and version share during one pass.
type memberType struct {
	gvk schema.GroupVersionKind
	res kube.Resource
	// unresolved is why res is not known.
	unresolved error
	// crdDue means that a desired CRD is to bring this kind and version.
	crdDue bool
	// optional means that the kind may be absent, and absence whether it is.
	optional bool
	absence  absence
	// ignoredByKind is from Options.IgnoreFields.
	ignoredByKind []fields.Path
	// salt is the hash of the version and of the options that shape what is applied.
	salt uint64
}

// member is one desired object during one pass, a shared or external one included.
// Each pass makes one for every object, so it should stay small.
type member struct {
	*memberType
	cache.State
	obj client.Object
	// err stops it from being applied in this pass.
	err error
	// hash identifies obj and the options within this process.
	hash      uint64
	ownership decide.Ownership
	paused    bool
	// settled means that it was there in its desired form when the pass began. It is known only for a workload.
	settled bool
	// protected is set once this pass has written to it in order to protect it.
	protected bool
	// lacksIDLabel is set by prepare if it has left the parent's ID label out.
	lacksIDLabel bool

	// index is nil if no watch reports on it.
	index *cache.Index
	// listed is the live object if a list has just brought it, and it needs work.
	listed *unstructured.Unstructured

	// These are filled by prepare, which an idle pass never reaches.
	content map[string]any
	// applied is the value for digestKey.
	applied string
	ignore  []fields.Path
}

func (m *member) readAnnotations() {
	ownership, errOwnership := object.Choice(m.obj, OwnershipAnnotation, string(decide.Shared), string(decide.External))
	paused, errPaused := object.Flag(m.obj, keys.Paused, false)
	m.ownership, m.paused = decide.Ownership(ownership), paused
	if err := cmp.Or(errOwnership, errPaused); err != nil {
		m.err = fail.Permanent(m.Ref, "%w", err)
	}
}

func (m *member) awaitsCRD() bool {
	return (m.crdDue || m.absence != notAbsent) && errors.Is(m.err, kube.ErrNotServed)
}

// updates reports whether the content of an existing object follows the desired one.
func (o *Options) updates(desired client.Object) bool {
	update, _ := object.Flag(desired, UpdateAnnotation, !o.NoUpdate) // prepare reports a bad value
	return update
}

// prepare works out the content to apply, and its digest.
func (p *pass) prepare(m *member) error {
	sent := p.sendsIDLabel()
	if m.content != nil && !(m.lacksIDLabel && sent) {
		return nil
	}
	gk := m.gvk.GroupKind()
	content, err := body.Of(m.obj, gk)
	if err != nil {
		return fail.Permanent(m.Ref, "%w", err)
	}
	_, errUpdate := object.Flag(m.obj, UpdateAnnotation, true)
	_, errKeep := object.Choice(m.obj, keys.Keep, "never", "prune", "teardown", "always")
	paths, errPaths := fields.ParsePaths(object.Annotation(m.obj, IgnoreFieldsAnnotation))
	if err := cmp.Or(errUpdate, errKeep, errPaths, keys.CheckSpelling(content)); err != nil {
		return fail.Permanent(m.Ref, "%w", err)
	}
	m.ignore = slices.Concat(m.ignoredByKind, paths)
	content["apiVersion"], content["kind"] = m.gvk.GroupVersion().String(), m.gvk.Kind
	dropBookkeeping(m.Ref, &unstructured.Unstructured{Object: content})
	m.lacksIDLabel = p.marks.idLabel.LeaveOut(content, sent) && !sent
	tracked, withVolumes := content, object.HasAnnotation(m.obj, keys.WithVolumes)
	if len(m.ignore) > 0 || withVolumes {
		tracked = runtime.DeepCopyJSON(content)
		fields.Leave(m.ignore, tracked, nil, "")
		// The mark depends on the other members, and is no change of this one.
		unstructured.RemoveNestedField(tracked, "metadata", "annotations", keys.WithVolumes)
	}
	if m.applied, err = body.Digest(tracked, gk); err != nil {
		return fail.Permanent(m.Ref, "%w", err)
	}
	// What follows changes what is sent, and must leave the stored digest as it is.
	body.MakeSendable(content, gk)
	m.content = content
	return nil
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
	for _, key := range []string{keys.Member, keys.CreatedBy, keys.Holds, digestKey} {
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
		if finalizers = slices.DeleteFunc(finalizers, keys.IsOnParent); len(finalizers) == 0 {
			finalizers = nil // which removes the field
		}
		obj.SetFinalizers(finalizers)
	}
}
