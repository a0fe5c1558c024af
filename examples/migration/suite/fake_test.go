package suite

import (
	"context"
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest/fakeclient"
	"github.com/reconcilekit/reconcilekit/examples/migration/after"
	"github.com/reconcilekit/reconcilekit/examples/migration/before"
	"github.com/reconcilekit/reconcilekit/examples/migration/render"
	"github.com/reconcilekit/reconcilekit/examples/migration/small"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// fakeSetUp is all that differs between the versions.
type fakeSetUp func(*testing.T, *fake.ClientBuilder) (client.Client, reconcile.Reconciler)

var onFake = map[string]fakeSetUp{
	"before": func(_ *testing.T, builder *fake.ClientBuilder) (client.Client, reconcile.Reconciler) {
		c := builder.Build()
		return c, &before.Reconciler{Client: c}
	},
	"small": func(_ *testing.T, builder *fake.ClientBuilder) (client.Client, reconcile.Reconciler) {
		c := fakeclient.Wrap(builder.Build())
		return c, &small.Reconciler{Client: c}
	},
	"after": func(t *testing.T, builder *fake.ClientBuilder) (client.Client, reconcile.Reconciler) {
		c := fakeclient.Wrap(builder.Build())
		kit, err := reconcilekit.NewWithClient(c, c, "database-operator", reconcilekit.Config{})
		rig.Must(t, err)
		return c, &after.Reconciler{Client: c, Kit: kit}
	},
}

// newFake returns a fixture in which each expectation comes after one call of Reconcile.
func newFake(t *testing.T, setUp fakeSetUp, funcs interceptor.Funcs) (f *fixture, reconcileOnce func() error) {
	db, scheme := newDatabase("test", "shop"), newScheme(t)
	scheme.AddKnownTypeWithName(render.ServiceMonitorKind, &unstructured.Unstructured{})
	c, r := setUp(t, fake.NewClientBuilder().WithScheme(scheme).WithObjects(db).WithStatusSubresource(db).WithInterceptorFuncs(funcs))
	reconcileOnce = func() error {
		_, err := r.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(db)})
		return err
	}
	return &fixture{T: t, Client: c, db: db, expect: func(check func() error) {
		t.Helper()
		rig.Must(t, reconcileOnce())
		rig.Must(t, check())
	}}, reconcileOnce
}

func TestOnTheFakeClient(t *testing.T) {
	for version, setUp := range onFake {
		for name, test := range cases {
			t.Run(version+"/"+name, func(t *testing.T) {
				f, _ := newFake(t, setUp, interceptor.Funcs{})
				f.expect(f.reports("Progressing"))
				test(f)
			})
		}
		t.Run(version+"/writes nothing the second time", func(t *testing.T) {
			f, _ := newFake(t, setUp, interceptor.Funcs{})
			for _, obj := range []client.Object{f.db, render.StatefulSet(f.db), render.ClientService(f.db), render.Secret(f.db)} {
				f.expect(func() error { return f.read(obj) })
				first := obj.GetResourceVersion()
				f.expect(f.has(obj, func() bool { return obj.GetResourceVersion() == first }))
			}
		})
		t.Run(version+"/reports a failed create", func(t *testing.T) {
			f, reconcileOnce := newFake(t, setUp, interceptor.Funcs{
				Create: func(context.Context, client.WithWatch, client.Object, ...client.CreateOption) error {
					return errors.New("out of quota")
				},
			})
			rig.WantError(t, reconcileOnce(), "out of quota")
			rig.Must(t, f.reports("Failed")())
		})
	}
}
