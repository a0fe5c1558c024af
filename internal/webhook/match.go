package webhook

import (
	"cmp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// hook stands for a mutating webhook too, as both have the fields that are read here.
type hook = admissionv1.ValidatingWebhook

// IsConfiguration reports whether ref configures admission webhooks.
func IsConfiguration(ref report.Ref) bool {
	return ref.Group == admissionv1.GroupName &&
		(ref.Kind == "ValidatingWebhookConfiguration" || ref.Kind == "MutatingWebhookConfiguration")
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
	return slices.DeleteFunc(hooksOf(configuration), func(h hook) bool {
		return h.FailurePolicy != nil && *h.FailurePolicy == admissionv1.Ignore
	})
}

func has[S ~string](list []S, values ...S) bool {
	return slices.ContainsFunc(list, func(item S) bool { return item == "*" || slices.Contains(values, item) })
}

func coversGroup(h hook, group string) bool {
	return slices.ContainsFunc(h.Rules, func(r admissionv1.RuleWithOperations) bool { return has(r.APIGroups, group) })
}

// podStage is a point in a Pod's start.
type podStage int

const (
	noStage podStage = iota
	created
	scheduled
	ready
)

// lastStageReviewed returns the last stage that a Pod of the workload cannot reach without h's consent,
// in some namespace. Match conditions are not evaluated, and count as true.
func lastStageReviewed(h hook, workload member) podStage {
	selected := selects(h.ObjectSelector, podLabels(workload))
	switch {
	case selected && coversPods(h, admissionv1.Update, "status"):
		return ready
	// The selector is matched against the scheduler's Binding, which does not have the Pod's labels.
	case selects(h.ObjectSelector, nil) && coversPods(h, admissionv1.Create, "binding") && !namesNode(workload):
		return scheduled
	case selected && coversPods(h, admissionv1.Create, ""):
		return created
	}
	return noStage
}

// coversPods reports whether h has a rule for the operation on Pods, or on that subresource of theirs.
func coversPods(h hook, operation admissionv1.OperationType, subresource string) bool {
	matches := func(pattern string) bool {
		resource, sub, _ := strings.Cut(pattern, "/")
		return (resource == "pods" || resource == "*") && (sub == subresource || sub == "*")
	}
	return slices.ContainsFunc(h.Rules, func(r admissionv1.RuleWithOperations) bool {
		return has(r.Operations, operation) && has(r.APIGroups, "") && has(r.APIVersions, "v1") &&
			slices.ContainsFunc(r.Resources, matches) && (r.Scope == nil || *r.Scope != admissionv1.ClusterScope)
	})
}

// namesNode reports whether the workload's Pods need no scheduler.
func namesNode(workload member) bool {
	content, _ := object.Content(workload.obj)
	node, _ := body.PodSpec(content, object.GroupKind(workload.ref))["nodeName"].(string)
	return node != ""
}

// coversNamespace reports whether h selects the namespace. If live is nil, it checks only the name, and assumes that other labels match.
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

// serviceOf returns the zero key for a webhook with a URL.
func serviceOf(h hook) client.ObjectKey {
	if s := h.ClientConfig.Service; s != nil {
		return client.ObjectKey{Namespace: s.Namespace, Name: s.Name}
	}
	return client.ObjectKey{}
}

// serviceAt reads a reference to a Service.
func serviceAt(obj client.Object, path ...string) client.ObjectKey {
	content, _ := object.Content(obj)
	reference, _, _ := unstructured.NestedMap(content, path...)
	namespace, _ := reference["namespace"].(string)
	name, _ := reference["name"].(string)
	return client.ObjectKey{Namespace: namespace, Name: name}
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

// awaitsPods reports whether a workload is going to have Pods, and none is known to have reached the stage.
// live is nil if the workload is missing. A workload's status does not count scheduled Pods, so it takes a ready one.
func awaitsPods(live *unstructured.Unstructured, stage podStage) bool {
	if live == nil {
		return true
	}
	number := func(path ...string) int64 {
		n, _, _ := unstructured.NestedInt64(live.Object, path...)
		return n
	}
	existing, readyOnes, wanted := "replicas", "readyReplicas", number("spec", "replicas") > 0
	switch live.GetKind() {
	case "Pod":
		return !hasReached(live, stage)
	case "DaemonSet":
		existing, readyOnes = "currentNumberScheduled", "numberReady"
		wanted = number("status", "desiredNumberScheduled") > 0 || number("status", "observedGeneration") == 0
	}
	if stage == created {
		return wanted && number("status", existing) == 0
	}
	return wanted && number("status", readyOnes) == 0
}

func hasReached(pod *unstructured.Unstructured, stage podStage) bool {
	switch stage {
	case scheduled:
		node, _, _ := unstructured.NestedString(pod.Object, "spec", "nodeName")
		return node != ""
	case ready:
		conditions, _, _ := unstructured.NestedSlice(pod.Object, "status", "conditions")
		return slices.ContainsFunc(conditions, func(item any) bool {
			condition, _ := item.(map[string]any)
			return condition["type"] == string(corev1.PodReady) && condition["status"] == string(corev1.ConditionTrue)
		})
	}
	return true
}
