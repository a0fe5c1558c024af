package object

import (
	"encoding/json"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Defines returns the kind that a CRD defines. The kind is empty if obj holds only metadata.
func Defines(obj client.Object) (gk schema.GroupKind, namespaced bool) {
	switch crd := obj.(type) {
	case *apiextensionsv1.CustomResourceDefinition:
		return schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}, crd.Spec.Scope != apiextensionsv1.ClusterScoped
	case *unstructured.Unstructured:
		gk.Group, _, _ = unstructured.NestedString(crd.Object, "spec", "group")
		gk.Kind, _, _ = unstructured.NestedString(crd.Object, "spec", "names", "kind")
		scope, _, _ := unstructured.NestedString(crd.Object, "spec", "scope")
		return gk, scope != string(apiextensionsv1.ClusterScoped)
	}
	return gk, true
}

// Serves reports whether a CRD serves the version. One that lists none, such as an
// external one that is only named, may serve any.
func Serves(crd client.Object, version string) bool {
	var versions []any
	switch crd := crd.(type) {
	case *apiextensionsv1.CustomResourceDefinition:
		for _, v := range crd.Spec.Versions {
			versions = append(versions, map[string]any{"name": v.Name, "served": v.Served})
		}
	case *unstructured.Unstructured:
		field, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
		versions, _ = field.([]any)
	}
	return len(versions) == 0 || slices.ContainsFunc(versions, func(v any) bool {
		fields, _ := v.(map[string]any)
		return fields["name"] == version && fields["served"] == true
	})
}

// HasStatusSubresource reports whether a CRD gives the version one.
func HasStatusSubresource(crd client.Object, version string) bool {
	content, _ := Content(crd)
	versions, _, _ := unstructured.NestedSlice(content, "spec", "versions")
	return slices.ContainsFunc(versions, func(v any) bool {
		fields, _ := v.(map[string]any)
		_, has, _ := unstructured.NestedMap(fields, "subresources", "status")
		return fields["name"] == version && has
	})
}

// Content returns a deep copy of v as plain JSON values. It accepts the Go
// values, such as int and []string, on which Unstructured.DeepCopy panics.
func Content(v any) (map[string]any, error) {
	if u, ok := v.(*unstructured.Unstructured); ok {
		v = u.Object
	}
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	var content map[string]any
	err = utiljson.Unmarshal(data, &content)
	return content, err
}
