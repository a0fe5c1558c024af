// Package podtemplate judges what a change to a workload does to its Pods. It does no I/O.
package podtemplate

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/text"
)

// Rolls reports whether the kind's controller replaces its Pods when the template changes.
func Rolls(gk schema.GroupKind) bool {
	return gk == object.Deployment || gk == object.DaemonSet || gk == object.StatefulSet
}

// Restarts returns why an update from live to after restarts Pods, or "" if it
// does not. Both are whole objects with the server's defaults, so after comes from
// a dry run. The reason names fields, never values. Custom resources give "".
func Restarts(gk schema.GroupKind, live, after map[string]any) string {
	if gk == object.Pod {
		return newImages(live, after)
	}
	if !Rolls(gk) || replicas(live) == 0 || rolled(after) == 0 {
		return ""
	}
	if paths := changed("", Of(live), Of(after)); paths != nil {
		return "its Pod template changes in " + text.Few(paths, 3, ", ")
	}
	if outdated(live) && (halted(live) || partition(after) < partition(live)) {
		return "its rollout goes on"
	}
	return ""
}

// RestartsOnRecreate returns why deleting live with its Pods, and creating it
// anew, restarts Pods, or "" if it has none. If the Pods are orphaned, ask [Restarts].
func RestartsOnRecreate(gk schema.GroupKind, live map[string]any) string {
	if gk != object.Pod && !object.IsWorkload(gk) || replicas(live) == 0 {
		return ""
	}
	return "it is deleted and created anew"
}

// Of returns a workload's Pod template, without copying it.
func Of(workload map[string]any) map[string]any {
	template, _ := at(workload, "spec", "template").(map[string]any)
	return template
}

func at(obj map[string]any, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(obj, path...)
	return value
}

func number(obj map[string]any, path ...string) int64 {
	n, _ := at(obj, path...).(int64)
	return n
}

// replicas is 1 for a kind that has no such field.
func replicas(obj map[string]any) int64 {
	if at(obj, "spec", "replicas") == nil {
		return 1
	}
	return number(obj, "spec", "replicas")
}

func partition(obj map[string]any) int64 {
	return number(obj, "spec", "updateStrategy", "rollingUpdate", "partition")
}

func halted(obj map[string]any) bool {
	return at(obj, "spec", "paused") == true || at(obj, "spec", "updateStrategy", "type") == "OnDelete"
}

// rolled counts the Pods that the controller keeps at the current template.
func rolled(obj map[string]any) int64 {
	if halted(obj) {
		return 0
	}
	return max(replicas(obj)-partition(obj), 0)
}

// outdated reports whether some Pods are of an earlier template.
func outdated(obj map[string]any) bool {
	return number(obj, "status", "updatedReplicas") < number(obj, "status", "replicas") ||
		number(obj, "status", "updatedNumberScheduled") < number(obj, "status", "currentNumberScheduled")
}

func newImages(live, after map[string]any) string {
	paths := slices.DeleteFunc(changed("spec", at(live, "spec"), at(after, "spec")), func(path string) bool {
		return !strings.HasSuffix(path, "].image")
	})
	if len(paths) == 0 {
		return ""
	}
	return "it changes in " + text.Few(paths, 3, ", ")
}

// changed returns the paths that differ.
func changed(path string, before, after any) (paths []string) {
	needsQuotes := func(key string) bool { return strings.ContainsAny(key, "./") }
	for _, d := range object.Differences(path, before, after, needsQuotes) {
		paths = append(paths, d.Path)
	}
	return paths
}
