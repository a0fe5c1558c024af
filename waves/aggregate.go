package waves

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

// linkAggregates orders an aggregated ClusterRole to be deleted before the roles that it selects. Deleting
// one of those makes the aggregation controller apply the aggregate, which re-creates it if it was just deleted.
func linkAggregates(nodes []*node) {
	var roles []*node
	for _, n := range nodes {
		if object.GroupKind(n.ref) == object.ClusterRole {
			roles = append(roles, n)
		}
	}
	for _, aggregate := range roles {
		for _, selector := range selectorsOf(aggregate) {
			for _, role := range roles {
				if role != aggregate && selector.Matches(labels.Set(role.obj.GetLabels())) && !slices.Contains(aggregate.needs, role) {
					aggregate.needs = append(aggregate.needs, role)
				}
			}
		}
	}
	for _, aggregate := range roles {
		pullNeeds(aggregate)
	}
}

func selectorsOf(n *node) (all []labels.Selector) {
	var role rbacv1.ClusterRole
	content, err := object.Content(n.obj)
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(content, &role) != nil || role.AggregationRule == nil {
		return nil
	}
	for _, spec := range role.AggregationRule.ClusterRoleSelectors {
		if selector, err := metav1.LabelSelectorAsSelector(&spec); err == nil {
			all = append(all, selector)
		}
	}
	return all
}

// pullNeeds moves all that n needs, directly or not, out of later waves.
func pullNeeds(n *node) {
	for _, needed := range n.needs {
		if n.wave.compare(needed.wave) < 0 {
			needed.wave = n.wave
			pullNeeds(needed)
		}
	}
}
