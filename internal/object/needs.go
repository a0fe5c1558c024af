package object

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/report"
)

// IsBinding reports whether ref is a RoleBinding or a ClusterRoleBinding.
func IsBinding(ref report.Ref) bool {
	return ref.Group == rbacv1.GroupName && (ref.Kind == "RoleBinding" || ref.Kind == "ClusterRoleBinding")
}

// Needs returns the account or role without which obj cannot be created: a token
// Secret would be deleted as an orphan, a Pod refused, and a binding refused to
// all who may not bind any role. Metadata alone shows it only for a Secret.
func Needs(ref report.Ref, obj client.Object) (report.Ref, bool) {
	needed := report.Ref{Kind: "ServiceAccount", Namespace: ref.Namespace}
	switch gk := GroupKind(ref); {
	case gk == Secret:
		needed.Name = Annotation(obj, corev1.ServiceAccountNameKey)
	case gk == Pod:
		content, _ := Content(obj)
		needed.Name, _, _ = unstructured.NestedString(content, "spec", "serviceAccountName")
	case IsBinding(ref):
		needed.Group = rbacv1.GroupName
		if needed.Kind, needed.Name = roleOf(obj); needed.Kind != "Role" {
			needed.Namespace = ""
		}
	}
	return needed, needed.Name != ""
}

func roleOf(binding client.Object) (kind, name string) {
	switch b := binding.(type) {
	case *rbacv1.RoleBinding:
		return b.RoleRef.Kind, b.RoleRef.Name
	case *rbacv1.ClusterRoleBinding:
		return b.RoleRef.Kind, b.RoleRef.Name
	case *unstructured.Unstructured:
		kind, _, _ = unstructured.NestedString(b.Object, "roleRef", "kind")
		name, _, _ = unstructured.NestedString(b.Object, "roleRef", "name")
	}
	return kind, name
}
