package patch

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// Escape returns a key as a step of a JSON pointer.
func Escape(key string) string { return pointerEscaper.Replace(key) }

// SendWithEntry is [Send] that also adds an entry to managedFields, without knowing the others. It
// takes the place of one with the same manager. It fails if the object has no managedFields at all.
func SendWithEntry(ctx context.Context, c client.Client, obj client.Object, m Meta, entry metav1.ManagedFieldsEntry) error {
	m, _ = m.Against(obj)
	ops := []Operation{{"add", "/metadata/uid", obj.GetUID()}, {"add", "/metadata/resourceVersion", obj.GetResourceVersion()}}
	ops = append(ops, keyOperations("/metadata/labels", obj.GetLabels(), m.Labels)...)
	ops = append(ops, keyOperations("/metadata/annotations", obj.GetAnnotations(), m.Annotations)...)
	if m.Finalizers != nil {
		ops = append(ops, Operation{"add", "/metadata/finalizers", *m.Finalizers})
	}
	body, err := json.Marshal(append(ops, Operation{"add", "/metadata/managedFields/-", entry}))
	if err != nil {
		return err
	}
	return send(ctx, c, obj, m, client.RawPatch(types.JSONPatchType, body))
}

func keyOperations(path string, have map[string]string, change map[string]*string) (ops []Operation) {
	if len(have) == 0 && len(change) > 0 {
		return []Operation{{"add", path, change}}
	}
	for _, key := range slices.Sorted(maps.Keys(change)) {
		op := Operation{"add", path + "/" + Escape(key), change[key]}
		if change[key] == nil {
			op.Op = "remove"
		}
		ops = append(ops, op)
	}
	return ops
}
