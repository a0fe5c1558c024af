package body

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

// PodSpecPath returns where a built-in kind has its Pod spec, or nil.
func PodSpecPath(gk schema.GroupKind) []string {
	switch {
	case gk == object.Pod:
		return []string{"spec"}
	case gk == schema.GroupKind{Kind: "PodTemplate"}:
		return []string{"template", "spec"}
	case !object.IsWorkload(gk):
		return nil
	case gk.Kind == "CronJob":
		return []string{"spec", "jobTemplate", "spec", "template", "spec"}
	}
	return []string{"spec", "template", "spec"}
}

// PodTemplatePath returns where a built-in kind has a Pod template that an update can change, or nil.
func PodTemplatePath(gk schema.GroupKind) []string {
	path := PodSpecPath(gk)
	if path == nil || gk == object.Pod || gk == object.Job {
		return nil
	}
	return path[:len(path)-1]
}

// PodSpec returns the Pod spec in content, not a copy, or nil.
func PodSpec(content map[string]any, gk schema.GroupKind) map[string]any {
	path := PodSpecPath(gk)
	if path == nil {
		return nil
	}
	field, _, _ := unstructured.NestedFieldNoCopy(content, path...)
	spec, _ := field.(map[string]any)
	return spec
}

// containersOf returns the init containers and the containers of a Pod spec, not copies.
func containersOf(spec map[string]any) []map[string]any {
	var all []map[string]any
	for _, list := range []string{"initContainers", "containers"} {
		items, _ := spec[list].([]any)
		for _, item := range items {
			if container, ok := item.(map[string]any); ok {
				all = append(all, container)
			}
		}
	}
	return all
}

// DropShadowedEnv removes each variable that a later one of its name overrides, as
// an apply may not have a name twice. One that is read before it is overridden
// stays, and the server then names it in its refusal.
func DropShadowedEnv(content map[string]any, gk schema.GroupKind) {
	for _, container := range containersOf(PodSpec(content, gk)) {
		env, _ := container["env"].([]any)
		for i := len(env) - 2; i >= 0; i-- {
			if isShadowed(env[i], env[i+1:]) {
				env = slices.Delete(env, i, i+1)
				container["env"] = env
			}
		}
	}
}

func isShadowed(variable any, later []any) bool {
	name := stringAt(variable, "name")
	if name == "" || !slices.ContainsFunc(later, func(other any) bool { return stringAt(other, "name") == name }) {
		return false
	}
	for _, other := range later {
		if strings.Contains(stringAt(other, "value"), "$("+name+")") {
			return false
		}
		if stringAt(other, "name") == name {
			break
		}
	}
	return true
}

func stringAt(item any, key string) string {
	fields, _ := item.(map[string]any)
	text, _ := fields[key].(string)
	return text
}
