package cache

import (
	"bytes"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/report"
)

// maxMetadata bounds what an index holds for one member, in bytes.
const maxMetadata = 4096

// packMetadata encodes the metadata that the delete gate reads, except for what unpack can rebuild.
// It returns "" for a member that must be listed live before it is deleted: one whose metadata is large
// or holds kubectl's copy of the body, or whose place in the order of deletion depends on its content.
func packMetadata(obj client.Object) string {
	meta := metav1.ObjectMeta{GenerateName: obj.GetGenerateName(), UID: obj.GetUID(), Generation: obj.GetGeneration(),
		CreationTimestamp: obj.GetCreationTimestamp(), DeletionTimestamp: obj.GetDeletionTimestamp(),
		Labels: maps.Clone(obj.GetLabels()), Annotations: maps.Clone(obj.GetAnnotations()),
		OwnerReferences: obj.GetOwnerReferences(), Finalizers: obj.GetFinalizers()}
	delete(meta.Labels, keys.PartOf)
	delete(meta.Labels, keys.ManagedBy)
	delete(meta.Annotations, keys.Member)
	if _, hasBody := meta.Annotations[body.LastApplied]; hasBody || meta.Size() > maxMetadata || isAggregate(obj) {
		return ""
	}
	data, _ := meta.Marshal() // a failure gives "", which only costs a live list
	return string(data)
}

// isAggregate reports whether obj is a ClusterRole whose rules are aggregated from others.
func isAggregate(obj client.Object) bool {
	// A watch's events have metadata alone, with no kind.
	return obj.GetNamespace() == "" && slices.ContainsFunc(obj.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		if entry.FieldsV1 == nil {
			return false
		}
		fields, err := entry.FieldsV1.MarshalJSON()
		return err == nil && bytes.Contains(fields, []byte(`"f:aggregationRule"`))
	})
}

// Metadata returns a member's metadata from its index, or nil.
func (s *Set) Metadata(ref report.Ref, index *Index) *metav1.PartialObjectMetadata {
	index.mu.RLock()
	defer index.mu.RUnlock()
	if w := index.member(placeOf(s.id, ref.Namespace), ref.Name); w != nil {
		return s.unpack(ref, w, index)
	}
	return nil
}

// unpack returns a member's metadata, or nil if the index does not have all that the gate needs.
func (s *Set) unpack(ref report.Ref, w *watched, index *Index) *metav1.PartialObjectMetadata {
	obj := &metav1.PartialObjectMetadata{}
	if w.metadata == "" || obj.ObjectMeta.Unmarshal([]byte(w.metadata)) != nil {
		return nil
	}
	// Whether another controller's reference is of our making shows only in managedFields.
	if owner := metav1.GetControllerOfNoCopy(obj); owner != nil && owner.UID != s.uid {
		return nil
	}
	obj.SetGroupVersionKind(index.kind)
	obj.Namespace, obj.Name, obj.ResourceVersion = ref.Namespace, ref.Name, w.version
	metav1.SetMetaDataLabel(&obj.ObjectMeta, keys.PartOf, s.id)
	metav1.SetMetaDataLabel(&obj.ObjectMeta, keys.ManagedBy, index.manager)
	metav1.SetMetaDataAnnotation(&obj.ObjectMeta, keys.Member, keys.Marker{Set: s.id, Self: ref, Parent: s.parent}.String())
	return obj
}
