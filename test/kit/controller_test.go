package kit_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// operate runs a real manager for the namespace until the returned function is called.
func operate(t *testing.T, h *rig.Hands, userAgent string, setup func(ctrl.Manager) error) (stop func()) {
	t.Helper()
	cfg := h.Cluster.Config()
	cfg.UserAgent = userAgent
	mgr, err := ctrl.NewManager(cfg, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"},
		Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{h.NS: {}}},
		Controller: config.Controller{SkipNameValidation: ptr.To(true)}})
	rig.Must(t, err)
	rig.Must(t, setup(mgr))
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := mgr.Start(ctx); err != nil {
			t.Error(err)
		}
	}()
	stop = func() { cancel(); <-ended }
	t.Cleanup(stop)
	return stop
}

func forApps(mgr ctrl.Manager, do func(context.Context, *rig.Object) (ctrl.Result, error)) reconcile.Func {
	return func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		app := rig.App("")
		if err := mgr.GetCache().Get(ctx, req.NamespacedName, app); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		return do(ctx, app)
	}
}

func withKit(name string, config reconcilekit.Config, opts reconcilekit.Options, desired ...client.Object) func(ctrl.Manager) error {
	return func(mgr ctrl.Manager) error {
		kit, err := reconcilekit.New(mgr, name, config)
		if err != nil {
			return err
		}
		return ctrl.NewControllerManagedBy(mgr).For(rig.App("")).WatchesRawSource(kit.Source(rig.App(""))).
			Complete(forApps(mgr, func(ctx context.Context, app *rig.Object) (_ ctrl.Result, err error) {
				var res reconcilekit.Result
				if app.GetDeletionTimestamp() == nil {
					res, err = kit.Sync(ctx, app, desired, opts)
				} else {
					res, err = kit.Teardown(ctx, app, opts)
				}
				return res.Requeue(), err
			}))
	}
}

func TestTwoControllersKeepANamedSetEachOnOneParent(t *testing.T) {
	t.Parallel()
	h := rig.NewHands(t)
	app, web, db := h.Create(rig.App("app")), rig.ConfigMap("web"), rig.ConfigMap("db")
	operate(t, h, "web", withKit(h.NS+"-web", reconcilekit.Config{Set: "web"}, reconcilekit.Options{}, web))
	stopDB := operate(t, h, "db", withKit(h.NS+"-db", reconcilekit.Config{Set: "db"}, reconcilekit.Options{}, db))
	rig.Eventually(t, func() error { return h.Are(rig.Intact, web, db) })
	if h.Get(web).GetLabels()[partOf] == h.Get(db).GetLabels()[partOf] {
		t.Fatal("both sets have one ID")
	}
	h.Delete(web)
	rig.Eventually(t, func() error { return h.Are(rig.Intact, web) })

	stopDB()
	h.Delete(app)
	rig.Eventually(t, func() error {
		if left := fmt.Sprint(h.Get(app).GetFinalizers()); left != "[teardown.reconcilekit.io/db]" {
			return errors.New(left)
		}
		return h.Are(rig.Gone, web)
	})
	h.Want(rig.Intact, db)
	operate(t, h, "db", withKit(h.NS+"-db", reconcilekit.Config{Set: "db"}, reconcilekit.Options{}, db))
	rig.Eventually(t, func() error { return h.Are(rig.Gone, app, db) })
}

func TestACreateOrUpdateControllerMigratesWithoutRecreatingAnything(t *testing.T) {
	t.Parallel()
	h := rig.NewHands(t)
	app := h.Create(rig.App("app"))
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: h.NS, Name: name} }
	labels := map[string]string{"app": "web"}
	webSpec := appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "web:1"}}}}}
	serviceSpec := corev1.ServiceSpec{Selector: labels, Ports: []corev1.ServicePort{{Port: 80}}}

	stop := operate(t, h, "old-operator", func(mgr ctrl.Manager) error {
		return ctrl.NewControllerManagedBy(mgr).For(rig.App("")).Complete(forApps(mgr, func(ctx context.Context, app *rig.Object) (ctrl.Result, error) {
			web, service := &appsv1.Deployment{ObjectMeta: named("web")}, &corev1.Service{ObjectMeta: named("web")}
			config, dropped := &corev1.ConfigMap{ObjectMeta: named("config")}, &corev1.Secret{ObjectMeta: named("dropped")}
			for child, mutate := range map[client.Object]func(){
				web:     func() { web.Spec = *webSpec.DeepCopy() },
				service: func() { service.Spec.Selector, service.Spec.Ports = labels, serviceSpec.DeepCopy().Ports },
				config:  func() { config.Data = map[string]string{"key": "value", "dropped": "x"} },
				dropped: func() {},
			} {
				if _, err := controllerutil.CreateOrUpdate(ctx, mgr.GetClient(), child, func() error {
					mutate()
					return controllerutil.SetControllerReference(app, child, mgr.GetScheme())
				}); err != nil {
					return ctrl.Result{}, err
				}
			}
			return ctrl.Result{}, nil
		}))
	})
	web, service, config, dropped := rig.Deployment("web"), rig.Service("web"), rig.ConfigMap("config"), rig.Secret("dropped")
	rig.Eventually(t, func() error { return h.Are(rig.Intact, web, service, config, dropped) })
	stop()
	before, bystander := []*rig.Object{h.Get(web), h.Get(service), h.Get(config)}, h.Create(rig.Secret("bystander"))
	go func() { _ = h.Cluster.SimulateWorkloads(t.Context(), h.NS, 0) }() // without it, the prune below never comes

	opts := reconcilekit.Options{Apply: applyset.Options{
		Takeover: applyset.Takeover{
			Managers: []string{"old-operator"},
			Kinds:    []schema.GroupKind{{Group: "apps", Kind: "Deployment"}, {Kind: "Service"}, {Kind: "ConfigMap"}, {Kind: "Secret"}},
		},
	}}
	operate(t, h, "new-operator", withKit(h.NS, reconcilekit.Config{}, opts,
		&appsv1.Deployment{ObjectMeta: named("web"), Spec: webSpec}, &corev1.Service{ObjectMeta: named("web"), Spec: serviceSpec},
		&corev1.ConfigMap{ObjectMeta: named("config"), Data: map[string]string{"key": "value"}}))
	rig.Eventually(t, func() error { return h.Are(rig.Gone, dropped) })
	for _, obj := range before {
		h.WantField(obj, "metadata.uid", obj.GetUID())
		h.WantField(obj, "spec", rig.Field(obj, "spec"))
		h.WantField(obj, "metadata.ownerReferences", nil)
	}
	h.WantField(config, "data", map[string]any{"key": "value"})
	h.Delete(app)
	rig.Eventually(t, func() error { return h.Are(rig.Gone, app, web, service, config) })
	h.Want(rig.Intact, bystander)
}
