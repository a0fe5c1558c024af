// Package body turns a desired object into what is sent in an apply. It does no I/O.
package body

import (
	"encoding/base64"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

// LastApplied is kubectl's copy of an object, a Secret's values included.
const LastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// Of returns a copy of obj that holds only what its author meant to set.
func Of(obj client.Object, gk schema.GroupKind) (map[string]any, error) {
	content, err := object.Content(obj)
	if err != nil {
		return nil, fmt.Errorf("it cannot be written as JSON: %w", err)
	}
	meta, _ := content["metadata"].(map[string]any)
	for _, field := range []string{"labels", "annotations"} {
		if err := checkStrings(meta[field], "metadata."+field); err != nil {
			return nil, err
		}
	}
	if _, ok := obj.(*unstructured.Unstructured); !ok {
		dropUnset(reflect.ValueOf(obj), content)
	}
	dropNulls(content, object.IsBuiltIn(gk.Group) && gk != object.CRD)
	delete(content, "status")
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
		"deletionGracePeriodSeconds", "managedFields", "selfLink"} {
		delete(meta, field)
	}
	unstructured.RemoveNestedField(meta, "annotations", LastApplied)
	dropRecords(content)
	dropFilledByOthers(gk, content)
	if gk == object.Secret {
		err = foldStringData(content)
	}
	return content, err
}

// checkStrings names the key and not the value, which may be secret.
func checkStrings(field any, name string) error {
	all, ok := field.(map[string]any)
	if !ok && field != nil {
		return fmt.Errorf("%s must be a map", name)
	}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if _, ok := all[key].(string); !ok {
			return fmt.Errorf("%s[%q] must be a string; put it in quotes", name, key)
		}
	}
	return nil
}

// dropUnset removes the zero values that encoding/json writes for a struct,
// which an apply would claim, and then fight the server's defaults over.
func dropUnset(v reflect.Value, content any) {
	for v.Kind() == reflect.Pointer && !v.IsNil() {
		v = v.Elem()
	}
	switch content := content.(type) {
	case []any:
		for i := 0; v.Kind() == reflect.Slice && i < min(v.Len(), len(content)); i++ {
			dropUnset(v.Index(i), content[i])
		}
	case map[string]any:
		if v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String {
			for key, value := range v.Seq2() {
				dropUnset(value, content[key.String()])
			}
		}
		if v.Kind() == reflect.Struct {
			dropUnsetFields(v, content)
		}
	}
}

func dropUnsetFields(v reflect.Value, content map[string]any) {
	// In a custom resource, an empty struct can be required, or switch on defaults.
	builtIn := strings.HasPrefix(v.Type().PkgPath(), "k8s.io/")
	hasNull := false
	for _, value := range content {
		hasNull = hasNull || value == nil
	}
	for i := range v.NumField() {
		// Most fields are unset, and to look up their tags is the main cost.
		if v.Field(i).Kind() != reflect.Struct && !hasNull && v.Field(i).IsZero() {
			continue
		}
		field := v.Type().Field(i)
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		value, present := content[name]
		switch {
		case name == "" && field.Anonymous:
			dropUnset(v.Field(i), content)
		case !present || !field.IsExported():
		case value == nil, builtIn && field.Type.Kind() == reflect.Struct && strings.Contains(options, "omitempty") && v.Field(i).IsZero():
			delete(content, name)
		default:
			dropUnset(v.Field(i), value)
		}
	}
}

// dropNulls leaves a custom resource's nulls, which can have a meaning, except for the one that Go's encoder adds.
func dropNulls(content any, all bool) {
	switch content := content.(type) {
	case []any:
		for _, item := range content {
			dropNulls(item, all)
		}
	case map[string]any:
		for key, value := range content {
			if value == nil && (all || key == "creationTimestamp") {
				delete(content, key)
			}
			dropNulls(value, all)
		}
	}
}

// filledByOthers has the fields that the server or a usual controller fills when they are empty.
var filledByOthers = map[string][]string{
	"Service": {"spec.clusterIP", "spec.clusterIPs", "spec.ports.*.nodePort", "spec.ports.*.targetPort"},

	"ServiceAccount":                                              {"secrets"},
	"PersistentVolumeClaim":                                       {"spec.volumeName"},
	"ClusterRole.rbac.authorization.k8s.io":                       {"rules"},
	"APIService.apiregistration.k8s.io":                           {"spec.caBundle"},
	"CustomResourceDefinition.apiextensions.k8s.io":               {"spec.conversion.webhook.clientConfig.caBundle"},
	"MutatingWebhookConfiguration.admissionregistration.k8s.io":   {"webhooks.*.clientConfig.caBundle"},
	"ValidatingWebhookConfiguration.admissionregistration.k8s.io": {"webhooks.*.clientConfig.caBundle"},
}

func dropFilledByOthers(gk schema.GroupKind, content map[string]any) {
	if gk.Kind == "ClusterRole" && content["aggregationRule"] == nil {
		return // here, no rules means no rules
	}
	for _, path := range filledByOthers[gk.String()] {
		dropEmpty(content, strings.Split(path, "."))
	}
}

func dropEmpty(content any, path []string) {
	switch content := content.(type) {
	case []any:
		for _, item := range content {
			if path[0] == "*" {
				dropEmpty(item, path[1:])
			}
		}
	case map[string]any:
		value := content[path[0]]
		list, isList := value.([]any)
		if len(path) > 1 {
			dropEmpty(value, path[1:])
		} else if value == "" || value == int64(0) || isList && len(list) == 0 {
			delete(content, path[0])
		}
	}
}

// foldStringData moves stringData into data. The server would do the same, but
// then a dropped key would stay and an edit would go unseen.
func foldStringData(secret map[string]any) error {
	for _, field := range []string{"data", "stringData"} {
		if err := checkStrings(secret[field], field); err != nil {
			return err
		}
	}
	data, _ := secret["data"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(data)) {
		raw, err := base64.StdEncoding.DecodeString(data[key].(string))
		if err != nil {
			return fmt.Errorf("data[%q] is not base64", key)
		}
		data[key] = base64.StdEncoding.EncodeToString(raw)
	}
	plain, _ := secret["stringData"].(map[string]any)
	if data == nil && len(plain) > 0 {
		data = map[string]any{}
		secret["data"] = data
	}
	for key, value := range plain {
		data[key] = base64.StdEncoding.EncodeToString([]byte(value.(string)))
	}
	delete(secret, "stringData")
	return nil
}
