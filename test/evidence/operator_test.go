package evidence_test

import (
	"context"
	"fmt"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

// operator is a real manager and controller for the Apps of one namespace. Only
// a change of spec, the Kit's source and the Kit's result cause a reconcile.
type operator struct {
	*rig.Hands
	tap      tap
	recorder clustertest.Recorder
	// stop returns once the manager has.
	stop func()
}

func startOperator(t *testing.T, render func(app *rig.Object) []*rig.Object) *operator {
	o := &operator{Hands: rig.NewHands(t)}
	// Goroutines inherit the label, which tells them from those of other tests.
	pprof.Do(t.Context(), pprof.Labels("operator", o.NS), func(ctx context.Context) {
		mgr, err := manager.New(o.recorder.Wrap(o.tap.wrap(o.Cluster.Config())), manager.Options{
			Metrics:    metrics.Options{BindAddress: "0"},
			Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{o.NS: {}}},
			Client:     client.Options{Cache: &client.CacheOptions{Unstructured: true}},
			Controller: config.Controller{SkipNameValidation: ptr.To(true), MaxConcurrentReconciles: 50},
		})
		rig.Must(t, err)
		kit, err := reconcilekit.New(mgr, o.NS, reconcilekit.Config{})
		rig.Must(t, err)
		rig.Must(t, builder.ControllerManagedBy(mgr).
			For(rig.App(""), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			WatchesRawSource(kit.Source(rig.App(""))).
			Complete(reconciler(mgr.GetClient(), kit, render)))
		ctx, cancel := context.WithCancel(ctx)
		stopped := make(chan error)
		go func() { stopped <- mgr.Start(ctx) }()
		o.stop = sync.OnceFunc(func() {
			cancel()
			if err := <-stopped; err != nil {
				t.Errorf("the manager: %v", err)
			}
		})
	})
	t.Cleanup(o.stop)
	return o
}

func reconciler(c client.Client, kit *reconcilekit.Kit, render func(*rig.Object) []*rig.Object) reconcile.Func {
	return func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		app := rig.App("")
		if err := c.Get(ctx, req.NamespacedName, app); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		if terminating(app) {
			res, err := kit.Teardown(ctx, app, reconcilekit.Options{})
			return res.Requeue(), err
		}
		res, err := kit.Sync(ctx, app, kitrig.Objects(render(app)...), reconcilekit.Options{})
		if res.Done() && !ready(app) {
			status := fmt.Appendf(nil, `{"status":{"readyGeneration":%d}}`, app.GetGeneration())
			err = c.Status().Patch(ctx, app, client.RawPatch(types.MergePatchType, status))
		}
		return res.Requeue(), err
	}
}

func ready(app *rig.Object) bool {
	return rig.Field(app, "status.readyGeneration") == app.GetGeneration()
}

// goroutines returns the stacks of those that the operator started. A pooled
// connection is not among them, as all clients of the process share it.
func (o *operator) goroutines() []string {
	var profile strings.Builder
	rig.Must(o.T, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	var stacks []string
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(stack, fmt.Sprintf(`"operator":%q`, o.NS)) && !strings.Contains(stack, "(*ClientConn).readLoop") {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

// stopCleanly stops the manager, and waits for the last of its goroutines and watches.
func (o *operator) stopCleanly() {
	o.T.Helper()
	if len(o.goroutines()) == 0 {
		o.T.Fatal("the running manager shows no goroutines, so a leak would not show either")
	}
	o.stop()
	o.wantNoGoroutineIn("")
	o.wantWatches()
}

func (o *operator) wantNoGoroutineIn(function string) {
	o.T.Helper()
	rig.Eventually(o.T, func() error {
		for _, stack := range o.goroutines() {
			if strings.Contains(stack, function) {
				return fmt.Errorf("a goroutine has leaked:\n%s", stack)
			}
		}
		return nil
	})
}

// wantWatches waits until these are the open watches of members.
func (o *operator) wantWatches(resources ...string) {
	o.T.Helper()
	rig.Eventually(o.T, func() error {
		if got := o.tap.resources(); fmt.Sprint(got) != fmt.Sprint(resources) {
			return fmt.Errorf("the open watches are %v, want %v", got, resources)
		}
		return nil
	})
}
