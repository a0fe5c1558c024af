// Package kitrig drives a Kit pass by pass, for the library's own tests.
package kitrig

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// Fault runs round each request of the Kit, as in clustertest.Intercept.
type Fault func(req clustertest.Request, send func() error) error

// Case is one parent and a Kit. The fields down to Unwatched take effect at the next Restart.
type Case struct {
	*rig.Hands
	// Name is the Kit's. It is the namespace, so that no two tests share a watch.
	Name   string
	Config reconcilekit.Config
	REST   *rest.Config
	// Unwatched leaves the source unstarted, as in a program without a manager.
	Unwatched bool

	Parent   *rig.Object
	Options  reconcilekit.Options
	Kit      *reconcilekit.Kit
	Recorder clustertest.Recorder
	// Queue gets what the Kit's source enqueues.
	Queue workqueue.TypedRateLimitingInterface[reconcile.Request]

	fault atomic.Pointer[Fault]
	stop  context.CancelFunc
}

// New marks the test parallel, creates an App and starts a Kit, after setup has adjusted the Case.
func New(t *testing.T, setup ...func(*Case)) *Case {
	t.Helper()
	t.Parallel()
	return NewSerial(t, setup...)
}

// NewSerial is New without t.Parallel.
func NewSerial(t testing.TB, setup ...func(*Case)) *Case {
	t.Helper()
	h := rig.NewHands(t)
	c := &Case{Hands: h, Name: h.NS, REST: h.Cluster.Config(), Parent: rig.App("parent")}
	for _, f := range setup {
		f(c)
	}
	if c.Parent.GetUID() == "" {
		c.Parent = c.Create(c.Parent)
	}
	c.Restart()
	return c
}

// Restart replaces the Kit with one that remembers nothing.
func (c *Case) Restart() {
	c.T.Helper()
	if c.stop != nil {
		c.stop()
	}
	ctx, stop := context.WithCancel(c.T.Context())
	c.stop = stop
	cfg := c.Recorder.Wrap(clustertest.Intercept(c.REST, func(req clustertest.Request, send func() error) error {
		if fault := c.fault.Load(); fault != nil && *fault != nil {
			return (*fault)(req, send)
		}
		return nil
	}))
	home, err := cluster.New(cfg, func(o *cluster.Options) {
		o.Scheme, o.Cache.DefaultNamespaces = c.Client.Scheme(), map[string]cache.Config{c.NS: {}}
	})
	rig.Must(c.T, err)
	c.Kit, err = reconcilekit.New(home, c.Name, c.Config)
	rig.Must(c.T, err)
	if c.Unwatched {
		return
	}
	go func() { _ = home.Start(ctx) }() // a failure shows in the wait below
	if !home.GetCache().WaitForCacheSync(ctx) {
		c.T.Fatal("the cache did not start")
	}
	c.Queue = workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	context.AfterFunc(ctx, c.Queue.ShutDown)
	rig.Must(c.T, c.Kit.Source(c.Parent.DeepCopy()).Start(ctx, c.Queue))
}

// Inject sets the fault; nil lifts it.
func (c *Case) Inject(fault Fault) { c.fault.Store(&fault) }

// Objects converts to the Kit's argument.
func Objects(objs ...*rig.Object) []client.Object {
	all := make([]client.Object, len(objs))
	for i, obj := range objs {
		all[i] = obj
	}
	return all
}

// Sync is one pass on the live parent.
func (c *Case) Sync(desired ...*rig.Object) (reconcilekit.Result, error) {
	c.T.Helper()
	return c.Kit.Sync(c.T.Context(), c.Get(c.Parent), Objects(desired...), c.Options)
}

// Teardown is one pass on the live parent.
func (c *Case) Teardown() (reconcilekit.Result, error) {
	c.T.Helper()
	return c.Kit.Teardown(c.T.Context(), c.Get(c.Parent), c.Options)
}

// Pass is Sync or Teardown, with its arguments.
type Pass func() (reconcilekit.Result, error)

// Syncing returns the Pass for a desired state.
func (c *Case) Syncing(desired ...*rig.Object) Pass {
	return func() (reconcilekit.Result, error) { return c.Sync(desired...) }
}

// Until repeats a pass, which must not fail, until check returns nil. It
// returns the last result, with the changes of all passes before its own entries.
func (c *Case) Until(pass Pass, check func(reconcilekit.Result) error) reconcilekit.Result {
	c.T.Helper()
	var res, earlier reconcilekit.Result
	rig.Eventually(c.T, func() (err error) {
		c.T.Helper()
		for _, e := range res.Entries {
			if e.Action.Changed() {
				earlier.Entries = append(earlier.Entries, e)
			}
		}
		res, err = pass()
		rig.Must(c.T, err)
		if err := check(res); err != nil {
			return fmt.Errorf("%w (%s)", err, res.Condition().Message)
		}
		return nil
	})
	for i := range earlier.Entries {
		earlier.Entries[i].Waiting, earlier.Entries[i].Err = false, nil
	}
	res.Entries = append(earlier.Entries, res.Entries...)
	return res
}

// Done is the check for a finished pass.
func Done(res reconcilekit.Result) error {
	if !res.Done() {
		return errors.New("not done")
	}
	return nil
}

// Converge syncs until it is done.
func (c *Case) Converge(desired ...*rig.Object) reconcilekit.Result {
	c.T.Helper()
	return c.Until(c.Syncing(desired...), Done)
}

// Finish deletes the parent, unless that has begun, and tears down until it is gone.
func (c *Case) Finish() reconcilekit.Result {
	c.T.Helper()
	if c.Get(c.Parent).GetDeletionTimestamp() == nil {
		c.Delete(c.Parent)
	}
	res := c.Until(c.Teardown, Done)
	rig.Eventually(c.T, func() error { return c.Are(rig.Gone, c.Parent) })
	return res
}

// Fails repeats a pass until it gives an error, as a watch may take a moment to tell of the cause.
func (c *Case) Fails(pass Pass) (res reconcilekit.Result, err error) {
	c.T.Helper()
	rig.Eventually(c.T, func() error {
		if res, err = pass(); err == nil {
			return fmt.Errorf("no error (%s)", res.Condition().Message)
		}
		return nil
	})
	return res, err
}
