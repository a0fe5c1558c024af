// Package suite holds the tests that shipped with the earlier version of the
// operator. The same cases run against each version; only their set-up differs.
package suite

import (
	"fmt"
	"os"
	"testing"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/examples/migration/api"
	"github.com/reconcilekit/reconcilekit/examples/migration/render"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

func newScheme(t *testing.T) *runtime.Scheme {
	scheme := runtime.NewScheme()
	rig.Must(t, clientgoscheme.AddToScheme(scheme))
	api.AddToScheme(scheme)
	return scheme
}

func newDatabase(namespace, name string) *api.Database {
	return &api.Database{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       api.DatabaseSpec{Image: "db:1", Replicas: 3, Storage: resource.MustParse("1Gi"), Config: "a = 1", Metrics: true},
	}
}

// fixture is one Database under test.
type fixture struct {
	*testing.T
	client.Client
	db *api.Database
	// expect lets the operator work, and fails the test unless check then passes.
	expect func(check func() error)
}

func (f *fixture) read(obj client.Object) error {
	return f.Get(f.Context(), client.ObjectKeyFromObject(obj), obj)
}

func (f *fixture) edit(obj client.Object, change func()) {
	f.Helper()
	rig.Must(f, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		rig.Must(f, f.read(obj))
		change()
		return f.Update(f.Context(), obj)
	}))
}

// has is the check that obj exists, and that holds is true of it.
func (f *fixture) has(obj client.Object, holds func() bool) func() error {
	return func() error {
		if err := f.read(obj); err != nil || holds() {
			return err
		}
		return fmt.Errorf("not as expected: %+v", obj)
	}
}

func (f *fixture) controls(obj client.Object) func() error {
	return f.has(obj, func() bool { return f.read(f.db) == nil && metav1.IsControlledBy(obj, f.db) })
}

func (f *fixture) lacks(obj client.Object) func() error {
	return func() error {
		if err := f.read(obj); !apierrors.IsNotFound(err) {
			return fmt.Errorf("%T %s is not gone (%w)", obj, obj.GetName(), err)
		}
		return nil
	}
}

func (f *fixture) reports(reason string) func() error {
	return f.has(f.db, func() bool {
		ready := meta.FindStatusCondition(f.db.Status.Conditions, "Ready")
		return ready != nil && ready.Reason == reason && f.db.Status.ObservedGeneration == f.db.Generation
	})
}

// startPods does what the StatefulSet's controller would.
func (f *fixture) startPods() {
	f.Helper()
	rig.Must(f, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		set := render.StatefulSet(f.db)
		rig.Must(f, f.read(set))
		n := *set.Spec.Replicas
		set.Status = appsv1.StatefulSetStatus{ObservedGeneration: set.Generation, Replicas: n, ReadyReplicas: n, CurrentReplicas: n, UpdatedReplicas: n}
		return f.Status().Update(f.Context(), set)
	}))
}

// cases start from a Database that has been reconciled, and whose Pods are not ready.
var cases = map[string]func(*fixture){
	"creates and controls its children": func(f *fixture) {
		for _, child := range []client.Object{render.ConfigMap(f.db), render.PeerService(f.db),
			render.ClientService(f.db), render.MetricsService(f.db), render.ServiceMonitor(f.db), render.StatefulSet(f.db)} {
			f.expect(f.controls(child))
		}
		f.expect(func() error { return f.read(render.Secret(f.db)) }) // only the earlier version lets it go with the Database
	},
	"is ready when its Pods are": func(f *fixture) {
		f.startPods()
		f.expect(f.reports("Ready"))
		f.edit(f.db, func() { f.db.Spec.Replicas = 5 })
		f.expect(f.reports("Progressing"))
	},
	"follows the spec, and keeps the password": func(f *fixture) {
		secret, config, set := render.Secret(f.db), render.ConfigMap(f.db), render.StatefulSet(f.db)
		rig.Must(f, f.read(secret))
		password := string(secret.Data["password"])
		f.edit(f.db, func() { f.db.Spec.Image, f.db.Spec.Replicas, f.db.Spec.Config = "db:2", 5, "a = 2" })
		f.expect(f.has(set, func() bool { return set.Spec.Template.Spec.Containers[0].Image == "db:2" && *set.Spec.Replicas == 5 }))
		f.expect(f.has(config, func() bool { return config.Data["db.conf"] == "a = 2" }))
		f.expect(f.has(secret, func() bool { return password != "" && string(secret.Data["password"]) == password }))
	},
	"restarts its Pods for a new configuration": func(f *fixture) {
		set := render.StatefulSet(f.db)
		f.expect(f.has(set, func() bool { return len(set.Spec.Template.Annotations) == 0 }))
		f.edit(f.db, func() { f.db.Spec.Config = "a = 2" })
		f.expect(f.has(set, func() bool { return len(set.Spec.Template.Annotations) == 1 }))
	},
	"removes the metrics when they are turned off": func(f *fixture) {
		f.edit(f.db, func() { f.db.Spec.Metrics = false })
		f.expect(f.lacks(render.MetricsService(f.db)))
		f.expect(f.lacks(render.ServiceMonitor(f.db)))
		f.expect(f.controls(render.ClientService(f.db)))
	},
	"puts back what is edited or deleted": func(f *fixture) {
		service := render.ClientService(f.db)
		f.edit(service, func() { service.Spec.Selector, service.Labels["team"] = map[string]string{"wrong": "pods"}, "shop" })
		rig.Must(f, f.Delete(f.Context(), render.PeerService(f.db)))
		f.expect(f.has(service, func() bool { return service.Spec.Selector["wrong"] == "" && service.Labels["team"] == "shop" }))
		peers := render.PeerService(f.db)
		f.expect(f.has(peers, func() bool { return peers.Spec.ClusterIP == corev1.ClusterIPNone }))
	},
	"can be deleted at once": func(f *fixture) {
		rig.Must(f, f.Delete(f.Context(), f.db))
		rig.Must(f, f.lacks(f.db)())
		f.expect(f.lacks(f.db))
	},
}
