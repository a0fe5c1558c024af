package webhook

import (
	"cmp"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// hook has all that matters here of a mutating webhook too.
type hook = admissionv1.ValidatingWebhook

// IsConfiguration reports whether ref configures admission webhooks.
func IsConfiguration(ref report.Ref) bool {
	return ref.Group == admissionv1.GroupName && (ref.Kind == "ValidatingWebhookConfiguration" || ref.Kind == "MutatingWebhookConfiguration")
}

func runsPods(ref report.Ref) bool {
	return object.IsWorkload(object.GroupKind(ref)) || object.GroupKind(ref) == object.Pod
}

// hooksOf returns none for a malformed configuration, which is the server's to refuse.
func hooksOf(configuration client.Object) []hook {
	var parsed admissionv1.ValidatingWebhookConfiguration
	content, err := object.Content(configuration)
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(content, &parsed) != nil {
		return nil
	}
	return parsed.Webhooks
}

// closedHooks returns the webhooks that refuse a request when they cannot be reached.
func closedHooks(configuration client.Object) []hook {
	return slices.DeleteFunc(hooksOf(configuration), func(h hook) bool { return h.FailurePolicy != nil && *h.FailurePolicy == admissionv1.Ignore })
}

func has[S ~string](list []S, values ...S) bool {
	return slices.ContainsFunc(list, func(item S) bool { return item == "*" || slices.Contains(values, item) })
}

func coversGroup(h hook, group string) bool {
	return slices.ContainsFunc(h.Rules, func(r admissionv1.RuleWithOperations) bool { return has(r.APIGroups, group) })
}

// coversPods reports whether h reviews the creation of Pods with those labels, in some
// namespace. Its match conditions are not evaluated, and count as true.
func coversPods(h hook, pod labels.Set) bool {
	return selects(h.ObjectSelector, pod) && slices.ContainsFunc(h.Rules, func(r admissionv1.RuleWithOperations) bool {
		return has(r.Operations, admissionv1.Create) && has(r.APIGroups, "") && has(r.APIVersions, "v1") && has(r.Resources, "pods", "*/*", "pods/*") &&
			(r.Scope == nil || *r.Scope != admissionv1.ClusterScope)
	})
}

// coversNamespace goes by the name alone if live is nil, and supposes that other labels match.
func coversNamespace(h hook, name string, live *unstructured.Unstructured) bool {
	if live != nil {
		return selects(h.NamespaceSelector, live.GetLabels())
	}
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(h.NamespaceSelector, &metav1.LabelSelector{}))
	if err != nil {
		return false
	}
	requirements, _ := selector.Requirements()
	return !slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return r.Key() == corev1.LabelMetadataName && !r.Matches(labels.Set{corev1.LabelMetadataName: name})
	})
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(cmp.Or(selector, &metav1.LabelSelector{}))
	return err == nil && parsed.Matches(set)
}

func labelsAt(obj client.Object, path ...string) labels.Set {
	content, _ := object.Content(obj)
	set, _, _ := unstructured.NestedStringMap(content, path...)
	return set
}

// podLabels returns nil for a kind whose Pods serve nothing.
func podLabels(m member) labels.Set {
	switch {
	case object.GroupKind(m.ref) == object.Pod:
		return m.obj.GetLabels()
	case m.ref.Group == object.Job.Group:
		return nil
	}
	return labelsAt(m.obj, "spec", "template", "metadata", "labels")
}

// awaitsPods reports whether a workload, which is nil if it is missing, has no Pod yet and is going to have one.
func awaitsPods(live *unstructured.Unstructured) bool {
	if live == nil {
		return true
	}
	number := func(path ...string) int64 {
		n, _, _ := unstructured.NestedInt64(live.Object, path...)
		return n
	}
	if live.GetKind() == "DaemonSet" {
		return number("status", "currentNumberScheduled") == 0 && (number("status", "desiredNumberScheduled") > 0 || number("status", "observedGeneration") == 0)
	}
	return number("status", "replicas") == 0 && number("spec", "replicas") > 0
}
