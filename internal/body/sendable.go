package body

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// MakeSendable removes from content what an apply cannot or should not carry. It comes after
// the digest, so a new rule here leaves every stored digest as it is.
func MakeSendable(content map[string]any, gk schema.GroupKind) {
	DropShadowedEnv(content, gk)
	mergeDuplicates(content, gk)
	dropMaintained(content, gk)
}

// Maintained returns the paths in content's kind of object whose values Kubernetes itself
// keeps rewriting. An object that was read from a cluster has them, and to apply them would start a fight.
func Maintained(content map[string]any, gk schema.GroupKind) [][]string {
	switch gk {
	case schema.GroupKind{Group: "apps", Kind: "Deployment"}:
		return [][]string{{"metadata", "annotations", "deployment.kubernetes.io/revision"}}
	case schema.GroupKind{Group: "apps", Kind: "DaemonSet"}:
		return [][]string{{"metadata", "annotations", "deprecated.daemonset.template.generation"}}
	case schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}:
		if content["aggregationRule"] != nil {
			return [][]string{{"rules"}}
		}
	}
	return nil
}

func dropMaintained(content map[string]any, gk schema.GroupKind) {
	for _, path := range Maintained(content, gk) {
		unstructured.RemoveNestedField(content, path...)
	}
}

// mergeDuplicates handles the lists in which a create accepts one key twice, while an apply does not.
// Two items that one cannot stand for both stay, and the server then names their key in its refusal.
func mergeDuplicates(content map[string]any, gk schema.GroupKind) {
	meta, _ := content["metadata"].(map[string]any)
	mergeItems(meta, "finalizers", reflect.DeepEqual)
	mergeItems(meta, "ownerReferences", reflect.DeepEqual)
	if gk == (schema.GroupKind{Kind: "ServiceAccount"}) {
		mergeItems(content, "secrets", reflect.DeepEqual)
	}
	spec := PodSpec(content, gk)
	mergeItems(spec, "imagePullSecrets", reflect.DeepEqual)
	mergeItems(spec, "hostAliases", mergeHostAlias)
	for _, container := range containersOf(spec) {
		mergeItems(container, "ports", mergePort)
	}
}

// mergeItems removes each item of a list that an earlier one can stand for. merge
// reports whether it can, and if so adds to the earlier item what only the later one says.
func mergeItems(holder map[string]any, list string, merge func(earlier, later any) bool) {
	items, _ := holder[list].([]any)
	var kept []any
	for _, item := range items {
		if !slices.ContainsFunc(kept, func(earlier any) bool { return merge(earlier, item) }) {
			kept = append(kept, item)
		}
	}
	if len(kept) < len(items) {
		holder[list] = kept
	}
}

func mergeHostAlias(earlier, later any) bool {
	if ip := stringAt(earlier, "ip"); ip == "" || ip != stringAt(later, "ip") {
		return false
	}
	into, from := earlier.(map[string]any), later.(map[string]any)
	names, _ := into["hostnames"].([]any)
	more, isList := from["hostnames"].([]any)
	if isList {
		into["hostnames"] = slices.Concat(names, more)
		mergeItems(into, "hostnames", reflect.DeepEqual)
	}
	return true
}

// mergePort never drops a name, which a Service or a probe may refer to, nor a port on the host.
func mergePort(earlier, later any) bool {
	into, _ := earlier.(map[string]any)
	from, _ := later.(map[string]any)
	if into == nil || from == nil {
		return false
	}
	a, b := spelledOutPort(into), spelledOutPort(from)
	differ := func(field string) bool { return !reflect.DeepEqual(a[field], b[field]) }
	onHost := func(port map[string]any) bool { return port["hostPort"] != nil || port["hostIP"] != nil }
	switch {
	case differ("containerPort") || differ("protocol"):
		return false
	case a["name"] != nil && b["name"] != nil && differ("name"):
		return false
	case onHost(a) && onHost(b) && (differ("hostPort") || differ("hostIP")):
		return false
	}
	for field, value := range b {
		if a[field] == nil {
			into[field] = value
		}
	}
	return true
}

// spelledOutPort returns a copy with the default protocol, and without empty fields.
func spelledOutPort(port map[string]any) map[string]any {
	port = maps.Clone(port)
	maps.DeleteFunc(port, func(_ string, value any) bool { return value == "" || value == int64(0) })
	if port["protocol"] == nil {
		port["protocol"] = "TCP"
	}
	return port
}
