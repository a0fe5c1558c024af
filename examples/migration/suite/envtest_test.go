package suite

import (
	"context"
	"strconv"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/examples/migration/after"
	"github.com/reconcilekit/reconcilekit/examples/migration/before"
	"github.com/reconcilekit/reconcilekit/examples/migration/render"
	"github.com/reconcilekit/reconcilekit/examples/migration/small"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// TestOnEnvtest has an API server, but no garbage collector and no Pods.
func TestOnEnvtest(t *testing.T) {
	cfg := rig.Envtest(t, "../config/crds.yaml", "../testdata")
	t.Run("before", func(t *testing.T) { runManaged(t, cfg, "before", before.Setup) })
	// The one new line. These tests set the StatefulSet's status themselves.
	cfg = clustertest.StandIn(cfg, clustertest.StandInOptions{})
	t.Run("small", func(t *testing.T) { runManaged(t, cfg, "small", small.Setup) })
	t.Run("after", func(t *testing.T) { runManaged(t, cfg, "after", after.Setup) })
}

func runManaged(t *testing.T, cfg *rest.Config, namespace string, setup func(ctrl.Manager) error) {
	opts := ctrl.Options{Scheme: newScheme(t), Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}}}
	opts.Metrics.BindAddress, opts.Controller.SkipNameValidation = "0", ptr.To(true)
	mgr, err := ctrl.NewManager(cfg, opts)
	rig.Must(t, err)
	rig.Must(t, setup(mgr))
	c, err := client.New(cfg, client.Options{Scheme: opts.Scheme})
	rig.Must(t, err)
	rig.Must(t, c.Create(t.Context(), rig.Namespace(namespace)))
	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	defer func() {
		stop()
		rig.Must(t, <-stopped)
	}()

	count := 0
	for name, test := range cases {
		count++
		t.Run(name, func(t *testing.T) {
			f := &fixture{T: t, Client: c, db: newDatabase(namespace, "shop-"+strconv.Itoa(count))}
			f.expect = func(check func() error) {
				t.Helper()
				rig.Eventually(t, check)
			}
			rig.Must(t, c.Create(t.Context(), f.db))
			f.expect(f.reports("Progressing"))
			f.expect(f.controls(render.StatefulSet(f.db)))
			test(f)
		})
	}
}
