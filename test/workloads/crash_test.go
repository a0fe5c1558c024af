package workloads_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func unwatched(c *kitrig.Case) { c.Unwatched = true }

// crashEverywhere tries two of the requests in the short form, and all in the long one.
func crashEverywhere(t *testing.T, setup func(*testing.T) clustertest.Scenario) {
	t.Parallel()
	opts := clustertest.CrashOptions{MaxRequests: 2, Timeout: 3 * time.Minute}
	if rig.Soak() {
		opts.MaxRequests, opts.Parallel = 0, 8
	}
	clustertest.CrashEverywhere(t, rig.Cluster().Config(), opts, setup)
}

// operator carries on from where the Case's own Kit has got to.
type operator struct {
	*kitrig.Case
	intercept kitrig.Fault
	desired   []*rig.Object
	last      result
}

func (o *operator) build(_ context.Context, cfg *rest.Config) (reconcile.Reconciler, error) {
	if o.intercept != nil {
		cfg = clustertest.Intercept(cfg, o.intercept)
	}
	home, err := cluster.New(cfg)
	if err != nil {
		return nil, err
	}
	kit, err := reconcilekit.New(home, o.Name, reconcilekit.Config{})
	return reconcile.Func(func(ctx context.Context, _ reconcile.Request) (_ reconcile.Result, err error) {
		if parent := o.Find(o.Parent); parent != nil && parent.GetDeletionTimestamp() != nil {
			o.last, err = kit.Teardown(ctx, parent, o.Options)
		} else if parent != nil {
			o.last, err = kit.Sync(ctx, parent, kitrig.Objects(o.desired...), o.Options)
		}
		return reconcile.Result{}, err
	}), err
}

func (o *operator) step(name string, check func() error, desired ...*rig.Object) clustertest.Step {
	return clustertest.Step{Name: name,
		Change:    func(context.Context) error { o.desired = desired; return nil },
		Converged: func(context.Context) error { return errors.Join(kitrig.Done(o.last), check()) }}
}

func TestCrashInARestart(t *testing.T) {
	for name, image := range map[string]string{"alone": "web:1", "with a new image": "web:2"} {
		t.Run(name, func(t *testing.T) {
			crashEverywhere(t, func(t *testing.T) clustertest.Scenario {
				c := kitrig.NewSerial(t, unwatched, noWait, restarting)
				r := countRolls(c, web)
				c.Converge(settings("a"), web)
				o := &operator{Case: c, intercept: r.intercept}
				once := func() error { return equal(r.look(), 1) }
				return clustertest.Scenario{Reconciler: o.build,
					Steps: []clustertest.Step{o.step("change", once, settings("b"), using(web, image)), o.step("again", once, settings("b"), using(web, image))},
					Invariant: func(context.Context) error {
						return equal(r.look() == 0 || r.look() == 1 && rig.Field(c.Get(settings("")), "data.key") == "b", true)
					}}
			})
		})
	}
}

func TestCrashInAResizeThatIsPutOff(t *testing.T) {
	crashEverywhere(t, func(t *testing.T) clustertest.Scenario {
		c := inCanary(kitrig.NewSerial(t, unwatched, noWait, growing), partitioned("1Gi", "db:1", 1), partitioned("1Gi", "db:2", 1))
		o, old, db0 := &operator{Case: c}, c.Get(database("")).GetUID(), c.Get(pod("db-0")).GetUID()
		putOff := func() error {
			return errors.Join(says("a rollout is under way")(o.last), equal(c.ClaimSizes(), "[2Gi 2Gi]"), equal(c.Get(database("")).GetUID(), old))
		}
		ending := false
		replaced := func() error { kubelet(c); return hasSize(c, "2Gi") }
		end := o.step("end the rollout", replaced, partitioned("2Gi", "db:2", 0))
		change := end.Change
		end.Change = func(ctx context.Context) error { ending = true; return change(ctx) }
		return clustertest.Scenario{Reconciler: o.build,
			Steps: []clustertest.Step{o.step("grow", putOff, partitioned("2Gi", "db:2", 1)), end},
			Invariant: func(context.Context) error {
				if ending {
					return nil
				}
				return equal(c.Get(pod("db-0")).GetUID(), db0)
			}}
	})
}

func TestCrashInAResize(t *testing.T) {
	crashEverywhere(t, func(t *testing.T) clustertest.Scenario {
		u := newInUse(kitrig.NewSerial(t, unwatched, growing))
		o, deleted := &operator{Case: u.Case}, false
		return clustertest.Scenario{Reconciler: o.build,
			Steps: []clustertest.Step{
				o.step("grow", u.grown, settings("a"), database("2Gi")),
				{Name: "teardown", Converged: func(context.Context) error { return u.tornDown() }, Change: func(ctx context.Context) error {
					deleted = true
					return client.IgnoreNotFound(u.Client.Delete(ctx, u.Parent.DeepCopy()))
				}}},
			Invariant: func(context.Context) error {
				if deleted {
					return nil
				}
				return u.undisturbed()
			}}
	})
}
