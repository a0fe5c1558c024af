package fields

import (
	"bytes"
	"encoding/base64"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

// LeavePlaceholders takes a blank caBundle, such as "Cg==", out of want and leaves
// the field to whoever injects the real one. It leaves the fields that Kubernetes maintains
// in the same way. live is nil for a new object.
func LeavePlaceholders(gk schema.GroupKind, want, live map[string]any, manager string) {
	leaveMaintained(gk, want, live, manager)
	var paths []Path
	take := func(from map[string]any, path Path, keys ...string) {
		text, _, _ := unstructured.NestedString(from, keys...)
		if pem, err := base64.StdEncoding.DecodeString(text); text == "" || err != nil || len(bytes.TrimSpace(pem)) > 0 {
			return
		}
		unstructured.RemoveNestedField(from, keys...)
		for _, key := range keys {
			path = append(path, segment{key: key})
		}
		paths = append(paths, path)
	}
	switch {
	case gk == object.CRD:
		take(want, nil, "spec", "conversion", "webhook", "clientConfig", "caBundle")
	case gk == object.APIService:
		take(want, nil, "spec", "caBundle")
	case gk.Group == "admissionregistration.k8s.io":
		webhooks, _ := want["webhooks"].([]any)
		for _, webhook := range webhooks {
			webhook, _ := webhook.(map[string]any)
			name, _ := webhook["name"].(string)
			take(webhook, Path{{key: "webhooks"}, {list: true, key: "name", value: name}}, "clientConfig", "caBundle")
		}
	}
	if len(paths) > 0 && live != nil {
		Leave(paths, want, live, manager)
	}
}
