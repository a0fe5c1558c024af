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

// Needs returns the ServiceAccount or role that must exist before obj is created. Without it, a token
// Secret is deleted as an orphan, a Pod is refused, and a binding is refused unless the client may bind
// any role. For a Pod or a binding, obj must be the whole object and not only its metadata.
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
