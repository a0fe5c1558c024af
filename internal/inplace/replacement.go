package inplace

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/internal/fail"
)

// CheckReplacement returns nil if fresh could be created once live is gone. create
// is a dry run that ignores that the name is taken. manager is the one that applied live.
func CheckReplacement(fresh, live *unstructured.Unstructured, manager string, create func(*unstructured.Unstructured) error) error {
	err := create(fresh)
	if live.GroupVersionKind().GroupKind() == service && fail.IsAllocated(err) {
		// Ports are allocated before validation, so this answer says nothing of the rest.
		err = create(withoutHeldPorts(fresh, live))
	}
	// Quota is the last check, so the object has passed all others.
	if fitsInPlaceOf(fresh, live, manager, err) {
		return nil
	}
	return err
}

func specOf(obj *unstructured.Unstructured) map[string]any {
	spec, _ := obj.Object["spec"].(map[string]any)
	return spec
}

func itemsOf(fields map[string]any, name string) []map[string]any {
	items, _ := fields[name].([]any)
	var all []map[string]any
	for _, item := range items {
		if item, ok := item.(map[string]any); ok {
			all = append(all, item)
		}
	}
	return all
}

// withoutHeldPorts returns a copy of fresh without the node ports that live holds. If fresh
// asks for one of them twice, the second stays, so that the server refuses it.
func withoutHeldPorts(fresh, live *unstructured.Unstructured) *unstructured.Unstructured {
	const nodePort, healthCheck = "nodePort", "healthCheckNodePort"
	held := sets.New[int64]()
	for _, port := range append(itemsOf(specOf(live), "ports"), specOf(live)) {
		for _, name := range []string{nodePort, healthCheck} {
			if number, ok := port[name].(int64); ok {
				held.Insert(number)
			}
		}
	}
	fresh = fresh.DeepCopy()
	spec := specOf(fresh)
	// The protocols of one port may share a node port.
	user := map[int64]string{}
	for _, port := range itemsOf(spec, "ports") {
		number, _ := port[nodePort].(int64)
		if name := fmt.Sprint(port["port"]); held.Has(number) && (user[number] == "" || user[number] == name) {
			user[number] = name
			delete(port, nodePort)
		}
	}
	checked := spec["type"] == string(corev1.ServiceTypeLoadBalancer) &&
		spec["externalTrafficPolicy"] == string(corev1.ServiceExternalTrafficPolicyLocal)
	if number, _ := spec[healthCheck].(int64); checked && held.Has(number) && user[number] == "" {
		delete(spec, healthCheck)
	}
	return fresh
}
