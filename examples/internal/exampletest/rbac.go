package exampletest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/manifest"
)

// installRBAC creates config/rbac.yaml, waits for it to take effect, and returns its ServiceAccount's user name.
func installRBAC(ctx context.Context, c client.Client) (user string, err error) {
	objs, err := manifest.ReadFS(os.DirFS("config"), "rbac.yaml")
	if err != nil {
		return "", err
	}
	var roles []rbacv1.Role
	for _, obj := range objs {
		if err := c.Create(ctx, obj); err != nil {
			return "", err
		}
		switch obj.GetObjectKind().GroupVersionKind().Kind {
		case "ServiceAccount":
			user = "system:serviceaccount:" + obj.GetNamespace() + ":" + obj.GetName()
		case "Role", "ClusterRole":
			var role rbacv1.Role
			content := obj.(runtime.Unstructured).UnstructuredContent()
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, &role); err != nil {
				return "", err
			}
			roles = append(roles, role)
		}
	}
	if user == "" {
		return "", errors.New("it has no ServiceAccount")
	}
	for _, role := range roles {
		if err := awaitRole(ctx, c, user, role); err != nil {
			return "", fmt.Errorf("role %s is not granted to %s: %w", role.Name, user, err)
		}
	}
	return user, nil
}

func awaitRole(ctx context.Context, c client.Client, user string, role rbacv1.Role) error {
	rule := role.Rules[0]
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: user,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: role.Namespace, Group: rule.APIGroups[0], Resource: rule.Resources[0], Verb: rule.Verbs[0],
			},
		}}
		err := c.Create(ctx, review)
		return review.Status.Allowed, err
	})
}
