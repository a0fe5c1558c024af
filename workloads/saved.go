package workloads

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/volumes"
	"github.com/reconcilekit/reconcilekit/report"
)

// maxSaved is more than the server stores of any object.
const maxSaved = 4 << 20

// saved is a StatefulSet that is being replaced. It is the live object with the new sizes, and
// not the desired one, which lacks the ignored fields and the fields of other managers.
type saved struct {
	Parent types.UID `json:"parent"`
	// Grown names the claim templates whose sizes are new.
	Grown []string `json:"grown"`
	// Owned has the UIDs of the claims that the old one owns, and that go when it is deleted.
	Owned []types.UID `json:"owned,omitempty"`
	// StatefulSet has the old one's UID and field managers.
	StatefulSet *unstructured.Unstructured `json:"statefulSet"`
}

func save(parent client.Object, live *unstructured.Unstructured, to volumes.Sizes, claims []claim) saved {
	set := volumes.WithSizes(live, to)
	delete(set.Object, "status")
	for _, field := range []string{"resourceVersion", "generation", "creationTimestamp"} {
		unstructured.RemoveNestedField(set.Object, "metadata", field)
	}
	isStatus := func(e metav1.ManagedFieldsEntry) bool { return e.Subresource == "status" }
	set.SetManagedFields(slices.DeleteFunc(set.GetManagedFields(), isStatus))
	s := saved{Parent: parent.GetUID(), Grown: slices.Sorted(maps.Keys(to)), StatefulSet: set}
	for _, c := range claims {
		if converge.RefersTo(c, live.GetUID()) {
			s.Owned = append(s.Owned, c.UID)
		}
	}
	return s
}

func (s saved) ref() report.Ref { return object.RefOf(object.StatefulSet, s.StatefulSet) }

// encode compresses, as all of a parent's annotations must fit in 256 KiB.
func (s saved) encode() (string, error) {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	err := errors.Join(json.NewEncoder(zip).Encode(s), zip.Close())
	return base64.StdEncoding.EncodeToString(packed.Bytes()), err
}

func decodeSaved(record string) (s saved, ok bool) {
	zip, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(record)))
	if err != nil || json.NewDecoder(io.LimitReader(zip, maxSaved)).Decode(&s) != nil || s.StatefulSet == nil {
		return s, false
	}
	set := s.StatefulSet
	return s, set.GroupVersionKind().GroupKind() == object.StatefulSet && set.GetNamespace() != "" && set.GetName() != ""
}

// sealOf returns a record's digest. Stored on the claims, it shows that the
// record was written by someone who may also write to those.
func sealOf(record string) string {
	sum := sha256.Sum256([]byte(record))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// fresh returns the object to create.
func (s saved) fresh(parent client.Object) *unstructured.Unstructured {
	set := s.StatefulSet.DeepCopy()
	set.SetUID("")
	set.SetManagedFields(nil)
	if parent.GetDeletionTimestamp() != nil {
		// With an ownerReference to the parent, the garbage collector could delete it before it has adopted its Pods.
		set.SetOwnerReferences(slices.DeleteFunc(set.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.UID == s.Parent }))
	}
	return set
}

// managers returns the field managers that the new StatefulSet should have: those
// of the old one and any since, but not creator, who got every field by creating it.
func (s saved) managers(live client.Object, creator string) (all []metav1.ManagedFieldsEntry, differ bool) {
	all = slices.DeleteFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == creator })
	if len(all) == len(live.GetManagedFields()) {
		return nil, false
	}
	for _, old := range s.StatefulSet.GetManagedFields() {
		if old.Manager != creator && !slices.ContainsFunc(all, func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == old.Manager && e.Operation == old.Operation && e.Subresource == old.Subresource
		}) {
			all = append(all, old)
		}
	}
	if len(all) == 0 {
		all = []metav1.ManagedFieldsEntry{{}} // the server takes an empty list for no change
	}
	return all, true
}
