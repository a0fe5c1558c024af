package webhook

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

// MayReviewCreate reports whether a webhook configuration or an admission policy may see the create of a StatefulSet. namespace is
// nil if it could not be read. In doubt the answer is yes, so match conditions, exclusions and a policy's bindings are passed over.
func MayReviewCreate(reviewer *unstructured.Unstructured, set client.Object, namespace *unstructured.Unstructured) bool {
	var parsed struct {
		Webhooks []hook                                    `json:"webhooks"`
		Spec     admissionv1.ValidatingAdmissionPolicySpec `json:"spec"` // a mutating policy matches in the same way
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(reviewer.Object, &parsed) != nil {
		return true
	}
	hooks := parsed.Webhooks
	if match := parsed.Spec.MatchConstraints; match != nil {
		policy := hook{NamespaceSelector: match.NamespaceSelector, ObjectSelector: match.ObjectSelector}
		for _, rule := range match.ResourceRules {
			policy.Rules = append(policy.Rules, rule.RuleWithOperations)
		}
		hooks = append(hooks, policy)
	}
	return slices.ContainsFunc(hooks, func(h hook) bool {
		return slices.ContainsFunc(h.Rules, coversStatefulSetCreate) &&
			selects(h.ObjectSelector, set.GetLabels()) && coversNamespace(h, set.GetNamespace(), namespace)
	})
}

// coversStatefulSetCreate takes any version for a match, as the server may convert the request.
func coversStatefulSetCreate(r admissionv1.RuleWithOperations) bool {
	matches := func(pattern string) bool {
		resource, sub, _ := strings.Cut(pattern, "/")
		return (resource == "statefulsets" || resource == "*") && (sub == "" || sub == "*")
	}
	return has(r.Operations, admissionv1.Create) && has(r.APIGroups, object.StatefulSet.Group) &&
		slices.ContainsFunc(r.Resources, matches) && (r.Scope == nil || *r.Scope != admissionv1.ClusterScope)
}
