package applyset_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const kep = "applyset.kubernetes.io/"

var cm = rig.ConfigMap

type fault func(req clustertest.Request, send func() error) error

// bench is a parent in a namespace of its own, and a Tracker whose requests are recorded.
type bench struct {
	*rig.Hands
	clustertest.Recorder
	parent  *rig.Object
	home    cluster.Cluster
	tracker *applyset.Tracker
	fault   atomic.Pointer[fault]
	mute    rig.Mute
}

func newBench(t *testing.T, config applyset.Config) *bench {
	t.Helper()
	t.Parallel()
	b := &bench{Hands: rig.NewHands(t)}
	b.parent = b.Create(rig.App("parent"))
	cfg := b.Wrap(clustertest.Intercept(rig.Cluster().Config(), func(req clustertest.Request, send func() error) error {
		if f := b.fault.Load(); f != nil && *f != nil {
			return (*f)(req, send)
		}
		return nil
	}))
	b.mute.Wrap(cfg, "configmaps")
	var err error
	b.home, err = cluster.New(cfg, func(o *cluster.Options) {
		o.Scheme, o.Cache.DefaultNamespaces = b.Client.Scheme(), map[string]cache.Config{b.NS: {}}
	})
	rig.Must(t, err)
	b.restart(config)
	return b
}

// restart names the Tracker after the namespace, so that no two tests see each other's members.
func (b *bench) restart(config applyset.Config) {
	var err error
	b.tracker, err = applyset.New(b.home, b.NS, config)
	rig.Must(b.T, err)
}

func (b *bench) inject(f fault) { b.fault.Store(&f) }

// watch starts the source, as a controller would.
func (b *bench) watch() workqueue.TypedRateLimitingInterface[reconcile.Request] {
	b.T.Helper()
	ctx := b.T.Context()
	go func() { _ = b.home.Start(ctx) }() // a failure shows in the wait below
	if !b.home.GetCache().WaitForCacheSync(ctx) {
		b.T.Fatal("the cache did not start")
	}
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	b.T.Cleanup(queue.ShutDown)
	rig.Must(b.T, b.tracker.Source(rig.App("")).Start(ctx, queue))
	return queue
}

func (b *bench) open(desired ...client.Object) *applyset.Set {
	b.T.Helper()
	set, err := b.tracker.Open(b.T.Context(), b.parent, desired, applyset.Options{})
	rig.Must(b.T, err)
	return set
}

// apply is a pass that must succeed with those outcomes.
func (b *bench) apply(want string, desired ...client.Object) *applyset.Set {
	b.T.Helper()
	set := b.open(desired...)
	entries, err := set.Apply(b.T.Context(), desired)
	rig.Must(b.T, err)
	rig.Equal(b.T, "entries", rig.Outcomes(entries), want)
	return set
}

func (b *bench) wantDropped(set *applyset.Set, want string) {
	b.T.Helper()
	dropped, err := set.Dropped(b.T.Context())
	rig.Must(b.T, err)
	rig.Equal(b.T, "dropped", rig.Names(dropped), want)
}

func (b *bench) wantRecord(kinds, namespaces string) {
	b.T.Helper()
	live := b.Get(b.parent).GetAnnotations()
	rig.Equal(b.T, "recorded kinds", live[kep+"contains-group-kinds"], kinds)
	rig.Equal(b.T, "recorded namespaces", live[kep+"additional-namespaces"], namespaces)
}

func (b *bench) count(verb, resource string) (n int) {
	for _, req := range b.Requests() {
		if req.Verb == verb && req.Resource == resource {
			n++
		}
	}
	return n
}

func configMaps(n int) (objs []client.Object) {
	for i := range n {
		objs = append(objs, cm(fmt.Sprintf("c%04d", i)))
	}
	return objs
}
