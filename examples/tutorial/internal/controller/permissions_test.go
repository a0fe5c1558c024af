package controller

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/reconcilekit/reconcilekit/clustertest"
	webv1 "github.com/reconcilekit/reconcilekit/examples/tutorial/api/v1"
	"github.com/reconcilekit/reconcilekit/manifest"
)

// startOperator runs the operator with the permissions of its markers, and
// returns an administrator's client.
func startOperator(t *testing.T) client.Client {
	ctrl.SetLogger(funcr.New(func(_, line string) { fmt.Println(line) }, funcr.Options{}))
	must(t, webv1.AddToScheme(scheme.Scheme))
	env := &envtest.Environment{CRDDirectoryPaths: []string{"../../config/crd/bases"}, UseExistingCluster: ptr.To(false)}
	env.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	cfg, err := env.Start()
	must(t, err)
	t.Cleanup(func() { must(t, env.Stop()) })
	admin, err := client.New(cfg, client.Options{})
	must(t, err)

	role, err := manifest.ReadFS(os.DirFS("../../config/rbac"), "role.yaml")
	must(t, err)
	must(t, admin.Create(t.Context(), role[0]))
	must(t, admin.Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "operator"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role[0].GetName()},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: "operator"}},
	}))

	cfg = clustertest.StandIn(cfg, clustertest.StandInOptions{Ready: true})
	cfg.Impersonate.UserName = "operator"
	opts := ctrl.Options{}
	opts.Metrics.BindAddress = "0"
	opts.Controller.SkipNameValidation = ptr.To(true)
	mgr, err := ctrl.NewManager(cfg, opts)
	must(t, err)
	must(t, (&WebsiteReconciler{Client: mgr.GetClient()}).SetupWithManager(mgr))
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(t.Context()) }()
	t.Cleanup(func() { must(t, <-stopped) })
	return admin
}

func TestTheMarkersPermitAWebsitesWholeLife(t *testing.T) {
	c, ctx := startOperator(t), t.Context()
	site := &webv1.Website{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "hello"},
		Spec:       webv1.WebsiteSpec{HTML: "Hello", Expose: true},
	}
	key, page := client.ObjectKeyFromObject(site), &corev1.ConfigMap{}
	gone := func(obj client.Object) bool { return apierrors.IsNotFound(c.Get(ctx, key, obj)) }
	change := func(obj client.Object, patch string) {
		must(t, c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(patch))))
	}
	await := func(what string, done func() bool) {
		check := func(context.Context) (bool, error) { return done(), nil }
		if wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, check) != nil {
			must(t, client.IgnoreNotFound(c.Get(ctx, key, site)))
			t.Fatalf("waited in vain until %s: %v", what, site.Status.Conditions)
		}
	}

	must(t, c.Create(ctx, site))
	await("it is Ready", func() bool { return !gone(site) && meta.IsStatusConditionTrue(site.Status.Conditions, "Ready") })
	must(t, c.Get(ctx, key, &corev1.Service{}))

	must(t, c.Get(ctx, key, page))
	change(page, `{"data": {"index.html": "Defaced"}}`)
	await("the page is repaired", func() bool { return !gone(page) && page.Data["index.html"] == "Hello" })

	change(site, `{"spec": {"expose": false}}`)
	await("the Service is pruned", func() bool { return gone(&corev1.Service{}) })

	must(t, c.Delete(ctx, site))
	await("all is gone", func() bool { return gone(site) && gone(page) && gone(&appsv1.Deployment{}) })
}
