package away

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

	"github.com/reconcilekit/reconcilekit/internal/claims"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/internal/volumes"
	"github.com/reconcilekit/reconcilekit/report"
)

// maxSize is more than the server stores of any object.
const maxSize = 4 << 20

// Record is a workload that is being replaced. It is the live object, with any new sizes, and
// not the desired one, which lacks the ignored fields and the fields of other managers.
type Record struct {
	Parent types.UID `json:"parent"`
	// ParentPath names the parent too, for one that is restored from a backup with another UID.
	ParentPath string `json:"parentPath,omitempty"`
	// Grown names the claim templates whose sizes are new.
	Grown []string `json:"grown"`
	// Owned has the UIDs of the claims that the old one owns, and that go when it is deleted.
	Owned []types.UID `json:"owned,omitempty"`
	// NoClaims means that it has none, or that the operator has no right to them. They are then not listed.
	NoClaims bool `json:"noClaims,omitempty"`
	// Workload has the old one's UID and field managers.
	Workload *unstructured.Unstructured `json:"statefulSet"`
}

// NewRecord takes the new sizes, if there are any, and the claims of live.
func (k *Keeper) NewRecord(parent client.Object, live *unstructured.Unstructured, to volumes.Sizes, all []claims.Claim) Record {
	set := volumes.WithSizes(live, to)
	delete(set.Object, "status")
	for _, field := range []string{"resourceVersion", "generation", "creationTimestamp"} {
		unstructured.RemoveNestedField(set.Object, "metadata", field)
	}
	isStatus := func(e metav1.ManagedFieldsEntry) bool { return e.Subresource == "status" }
	set.SetManagedFields(slices.DeleteFunc(set.GetManagedFields(), isStatus))
	r := Record{Parent: parent.GetUID(), ParentPath: k.pathOf(parent), Grown: slices.Sorted(maps.Keys(to)), Workload: set}
	for _, c := range all {
		if converge.RefersTo(c, live.GetUID()) {
			r.Owned = append(r.Owned, c.UID)
		}
	}
	return r
}

// Ref names the workload.
func (r Record) Ref() report.Ref {
	return object.RefOf(r.Workload.GroupVersionKind().GroupKind(), r.Workload)
}

// Encode compresses, as all of a parent's annotations must fit in 256 KiB.
func (r Record) Encode() (string, error) {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	err := errors.Join(json.NewEncoder(zip).Encode(r), zip.Close())
	return base64.StdEncoding.EncodeToString(packed.Bytes()), err
}

func decode(record string) (r Record, ok bool) {
	zip, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(record)))
	if err != nil || json.NewDecoder(io.LimitReader(zip, maxSize)).Decode(&r) != nil || r.Workload == nil {
		return r, false
	}
	set := r.Workload
	return r, podtemplate.Rolls(set.GroupVersionKind().GroupKind()) && set.GetNamespace() != "" && set.GetName() != ""
}

// sealOf returns a record's digest. Stored on the claims, it shows that the
// record was written by someone who may also write to those.
func sealOf(record string) string {
	sum := sha256.Sum256([]byte(record))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// Fresh returns the object to create.
func (r Record) Fresh(parent client.Object) *unstructured.Unstructured {
	set := r.Workload.DeepCopy()
	set.SetUID("")
	set.SetManagedFields(nil)
	if parent.GetDeletionTimestamp() != nil || parent.GetUID() != r.Parent {
		// With an ownerReference to a parent that goes or is gone, the garbage collector could delete it before it has adopted its Pods.
		set.SetOwnerReferences(slices.DeleteFunc(set.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.UID == r.Parent }))
	}
	return set
}

// managers returns the field managers that the new workload should have: those
// of the old one and any since, but not creator, who got every field by creating it.
func (r Record) managers(live client.Object, creator string) (all []metav1.ManagedFieldsEntry, differ bool) {
	all = slices.DeleteFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == creator })
	if len(all) == len(live.GetManagedFields()) {
		return nil, false
	}
	for _, old := range r.Workload.GetManagedFields() {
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

// BeingReplaced is the workload's entry from its delete until it is back.
func (r Record) BeingReplaced() report.Entry {
	message := "it is being replaced with its Pods left running"
	if len(r.Grown) > 0 {
		message = "its volumes grow, and " + message
	}
	return object.Pending(r.Ref(), message, soon)
}
