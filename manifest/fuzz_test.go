package manifest_test

import (
	"encoding/json"
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/manifest"
)

// FuzzRead checks that input is either refused whole, or gives complete objects
// that are the same after a trip through JSON.
func FuzzRead(f *testing.F) {
	for _, text := range savedForms {
		f.Add(text)
	}
	f.Add(configMap("a") + "  labels: &l {v: 1.10, on: no}\nspec: {<<: *l, mode: 0644, at: 2025-01-02, b: !!binary aGk=}\n")
	f.Fuzz(func(t *testing.T, text string) {
		objects, err := read(text)
		if err != nil {
			var fault *manifest.Error
			if objects != nil || !errors.As(err, &fault) || fault.File != "in.yaml" || fault.Line < 0 {
				t.Fatalf("got %d objects and %#v", len(objects), err)
			}
			return
		}
		for _, obj := range objects {
			u := obj.(*unstructured.Unstructured).DeepCopy() // Panics on a type that JSON lacks.
			if u.GetAPIVersion() == "" || u.GetKind() == "" || u.GetName() == "" {
				t.Fatalf("no identity: %v", u)
			}
			for _, name := range []string{"labels", "annotations"} {
				if _, _, err := unstructured.NestedStringMap(u.Object, "metadata", name); err != nil {
					t.Fatal(err)
				}
			}
			data, err := json.Marshal(u.Object)
			if err != nil {
				t.Fatal(err)
			}
			wantEqual(t, contents(t, string(data)), []map[string]any{u.Object})
		}
	})
}
