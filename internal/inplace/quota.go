package inplace

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
)

// amounts maps the name of a resource to a quantity, as text.
type amounts map[string]string

// within is false if the two name different resources, as a missing one may get any default.
func (a amounts) within(limits amounts) bool {
	return maps.EqualFunc(a, limits, func(amount, limit string) bool {
		x, errX := resource.ParseQuantity(amount)
		y, errY := resource.ParseQuantity(limit)
		return errX == nil && errY == nil && x.Cmp(y) <= 0
	})
}

// fitsInPlaceOf reports whether refusal is about a quota that has room for fresh once live
// is gone. The server names only the first quota that is exceeded, so fresh may ask for no more of anything.
func fitsInPlaceOf(fresh, live *unstructured.Unstructured, manager string, refusal error) bool {
	used, limits := fail.QuotaFigures(refusal)
	if used == nil {
		return false
	}
	if !amounts(used).within(limits) {
		return false // the quota was lowered below what is in use
	}
	switch live.GroupVersionKind().GroupKind() {
	case service:
		return serviceUsage(specOf(fresh)).within(serviceUsage(specOf(live)))
	case schema.GroupKind{Kind: "Pod"}:
		return podFits(fresh, live, manager)
	}
	// A name with a domain, other than a count, is for storage or devices.
	return !slices.ContainsFunc(slices.Collect(maps.Keys(used)), func(name string) bool {
		return strings.ContainsAny(name, "./") && !strings.HasPrefix(name, "count/")
	})
}

func serviceUsage(spec map[string]any) amounts {
	ports, balancers := itemsOf(spec, "ports"), 0
	switch spec["type"] {
	case string(corev1.ServiceTypeNodePort):
	case string(corev1.ServiceTypeLoadBalancer):
		balancers = 1
		if spec["allocateLoadBalancerNodePorts"] == false {
			ports = slices.DeleteFunc(ports, func(port map[string]any) bool { return port["nodePort"] == nil })
		}
	default:
		ports = nil
	}
	return amounts{"nodeports": fmt.Sprint(len(ports)), "loadbalancers": fmt.Sprint(balancers)}
}

// podFits compares fresh with what was applied, since admission adds the same defaults to both.
func podFits(fresh, live *unstructured.Unstructured, manager string) bool {
	phase, _, _ := unstructured.NestedString(live.Object, "status", "phase")
	if phase == string(corev1.PodSucceeded) || phase == string(corev1.PodFailed) {
		return false // it holds no quota any more
	}
	now, before := specOf(fresh), specOf(&unstructured.Unstructured{Object: fields.Applied(live.Object, manager)})
	// These choose the quotas that count a Pod, or add to what it asks for.
	for _, name := range []string{"priorityClassName", "activeDeadlineSeconds", "affinity", "runtimeClassName"} {
		if !reflect.DeepEqual(now[name], before[name]) {
			return false
		}
	}
	return podUsage(now).within(podUsage(before))
}

func podUsage(spec map[string]any) amounts {
	all := amounts{}
	add := func(place string, holder map[string]any) {
		all[place] = "0" // even without a request, it may get one by default
		for _, section := range []string{"requests", "limits"} {
			field, _, _ := unstructured.NestedFieldNoCopy(holder, "resources", section)
			quantities, _ := field.(map[string]any)
			for name, amount := range quantities {
				all[place+"/"+section+"/"+name] = fmt.Sprint(amount)
			}
		}
	}
	add("pod", spec)
	for _, list := range containerLists {
		for i, container := range itemsOf(spec, list) {
			add(fmt.Sprint(list, i, container["restartPolicy"]), container)
		}
	}
	return all
}
