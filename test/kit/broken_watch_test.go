package kit_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func count(c *kitrig.Case, match func(clustertest.Request) bool) (n int) {
	for _, req := range c.Recorder.Requests() {
		if match(req) {
			n++
		}
	}
	return n
}

func watches(resource string) func(clustertest.Request) bool {
	return func(req clustertest.Request) bool { return req.Verb == "watch" && req.Resource == resource }
}

func TestAWatchThatIsNeverAnsweredHoldsNoPass(t *testing.T) {
	var hung atomic.Bool
	c := kitrig.New(t, func(c *kitrig.Case) {
		c.REST.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(req *http.Request) (*http.Response, error) {
				if req.URL.Query().Get("watch") == "true" && strings.HasSuffix(req.URL.Path, "/configmaps") && !hung.Swap(true) {
					<-req.Context().Done()
					return nil, req.Context().Err()
				}
				return next.RoundTrip(req)
			})
		})
	})
	config := rig.ConfigMap("config")
	rig.Must(t, kitrig.Done(pass(t, c.Syncing(config))))
	c.Until(c.Syncing(config), func(kitResult) error {
		if count(c, watches("configmaps")) < 2 {
			return errors.New("the watch is not opened again")
		}
		return nil
	})
	wantIdle(t, c, config)
}

func TestRefusedWatchesBackOffOnceForAllParents(t *testing.T) {
	c := kitrig.New(t)
	c.Inject(func(req clustertest.Request, _ func() error) error {
		if watches("configmaps")(req) {
			return apierrors.NewTooManyRequests("not now", 0)
		}
		return nil
	})
	const parents = 40
	for i := range parents {
		c.Parent = c.Create(rig.App(fmt.Sprint("p", i)))
		rig.Must(t, kitrig.Done(pass(t, c.Syncing(rig.ConfigMap(c.Parent.GetName())))))
	}
	// The delay doubles from a second, so this many would take minutes.
	tries := count(c, watches("configmaps"))
	wide := count(c, func(req clustertest.Request) bool { return req.Verb == "list" && req.Namespace == "" })
	if own := count(c, func(req clustertest.Request) bool { return req.Verb == "list" && req.Resource == "configmaps" }) - wide; tries > 7 || wide != tries || own != parents {
		t.Fatalf("%d watches, %d lists for them, and %d lists for %d parents", tries, wide, own, parents)
	}
}

func TestASilentWatchNamesNothingToPruneAfterOurWrite(t *testing.T) {
	var mute rig.Mute
	c := kitrig.New(t, func(c *kitrig.Case) { mute.Wrap(c.REST, "configmaps") })
	stays, early, late := rig.ConfigMap("stays"), rig.ConfigMap("early"), rig.ConfigMap("late", "wave=1")
	c.Converge(stays, early)
	current(t, c, stays, early)
	mute.Now()
	c.Converge(stays, early, late)
	c.Hold(late)
	c.Until(c.Syncing(stays), state(c, rig.Terminating, late))
	pass(t, c.Syncing(stays))
	c.Want(rig.Intact, early)
	c.Unhold(late)
	rig.Must(t, kitrig.Done(pass(t, c.Syncing(stays))))
	c.Want(rig.Gone, early, late)
}

func TestASilentWatchDoesNotLetTheFinalizerGo(t *testing.T) {
	var mute rig.Mute
	c := kitrig.New(t, func(c *kitrig.Case) { mute.Wrap(c.REST, "configmaps") })
	known, unseen := rig.ConfigMap("known"), rig.ConfigMap("unseen")
	c.Converge(known)
	current(t, c, known)
	mute.Now()
	replica(t, c).Converge(known, unseen) // of which this one hears nothing
	c.Finish()
	c.Want(rig.Gone, known, unseen)
}

func TestAStaleParentPrunesNothingFromTheWatch(t *testing.T) {
	c := kitrig.New(t)
	stays, other := rig.ConfigMap("stays"), rig.ConfigMap("other")
	c.Converge(stays, other)
	current(t, c, stays, other)
	stale := c.Get(c.Parent)
	c.Patch(c.Parent, `spec: {other: wanted}`)
	res, err := c.Kit.Sync(t.Context(), stale, kitrig.Objects(stays), c.Options)
	if rig.Must(t, err); res.Done() {
		t.Error("the pass is done")
	}
	c.Want(rig.Intact, other)
}

func TestANamespaceIsNotDeletedOnAWatchsWord(t *testing.T) {
	var mute rig.Mute
	c := kitrig.New(t, func(c *kitrig.Case) { mute.Wrap(c.REST, "configmaps") })
	c.Options.Prune.DeleteNamespaces = true
	name := c.NS + "-own"
	stays, ns, known := rig.ConfigMap("stays"), rig.Namespace(name), rig.In(name, rig.ConfigMap("known"))
	inside, outside := rig.In(name, rig.ConfigMap("unseen", "keep=always")), rig.ConfigMap("unseen")
	c.Converge(stays, ns, known)
	current(t, c, stays, ns, known)
	mute.Now()
	replica(t, c).Converge(stays, ns, known, inside, outside)
	rig.Must(t, kitrig.Done(pass(t, c.Syncing(stays))))
	c.Want(rig.Intact, ns, inside)
	c.Want(rig.Gone, known, outside)
}

// replica returns another process for c's parent.
func replica(t *testing.T, c *kitrig.Case) *kitrig.Case {
	return kitrig.NewSerial(t, unwatched, func(o *kitrig.Case) { o.Hands, o.Name, o.Parent = c.Hands, c.Name, c.Parent })
}

func TestAConfinedKitAsksAboutNoOtherNamespace(t *testing.T) {
	var second string
	c := kitrig.New(t, func(c *kitrig.Case) {
		second = c.Cluster.Namespace(t)
		c.Config.Namespaces = []string{c.NS, second}
	})
	third := c.Cluster.Namespace(t)
	desired := []*rig.Object{rig.ConfigMap("here"), rig.In(second, rig.ConfigMap("there")), rig.ConfigMap("shared", "ownership=shared")}
	c.Converge(desired...)
	for _, outside := range []*rig.Object{rig.Secret("outside"), rig.Secret("outside", "ownership=external")} {
		_, err := c.Sync(append(desired, rig.In(third, outside))...)
		rig.WantError(t, err, "Secret "+third+"/outside", "not in Config.Namespaces")
	}
	c.Restart()
	c.Converge(desired[0])
	c.Want(rig.Gone, desired[1])
	c.Finish()
	for _, req := range c.Recorder.Requests() {
		if req.Verb != "discover" && req.Namespace != c.NS && req.Namespace != second {
			t.Errorf("it sent %v", req)
		}
	}
}

func TestManyExternalObjectsShareAWatch(t *testing.T) {
	c := kitrig.New(t)
	desired := []*rig.Object{rig.ConfigMap("member")}
	for i := range 30 {
		desired = append(desired, rig.Widget(fmt.Sprint("theirs-", i), "ownership=external"))
		c.Create(rig.Widget(fmt.Sprint("theirs-", i)))
	}
	c.Converge(desired...)
	if n := count(c, watches("widgets")); n != 4+1 {
		t.Fatalf("there are %d watches", n)
	}
	wantIdle(t, c, desired...)
	for _, external := range desired[1:] {
		c.Delete(external)
	}
	c.Until(c.Syncing(desired...), says("and 27 more"))
}

// goroutines counts those that were started under the profiler's label.
func goroutines(label string) (n int) {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder does not fail
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		var same int
		// Connections belong to the caller's cluster.
		if _, err := fmt.Sscanf(stack[strings.LastIndex(stack[:strings.Index(stack+" @", " @")], "\n")+1:], "%d @", &same); err == nil &&
			strings.Contains(stack, label) && !strings.Contains(stack, "readLoop") {
			n += same
		}
	}
	return n
}

func TestAClosedKitLeavesNoWatchAndNoGoroutine(t *testing.T) {
	t.Parallel()
	h := rig.NewHands(t)
	home, err := cluster.New(h.Cluster.Config(), func(o *cluster.Options) { o.Cache.DefaultNamespaces = map[string]cache.Config{h.NS: {}} })
	rig.Must(t, err)
	go func() { _ = home.Start(t.Context()) }() // a failure shows below
	parent := h.Create(rig.App("parent"))
	home.GetCache().WaitForCacheSync(t.Context())
	_, err = home.GetCache().GetInformer(t.Context(), parent)
	rig.Must(t, err)
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()

	var kits []*reconcilekit.Kit
	pprof.Do(t.Context(), pprof.Labels("test", h.NS), func(ctx context.Context) {
		for i := range 10 {
			name := fmt.Sprint("edge-", i)
			edge, err := cluster.New(h.Cluster.Config())
			rig.Must(t, err)
			kit, err := reconcilekit.New(home, h.NS, reconcilekit.Config{Set: name, Remote: &applyset.Remote{Cluster: edge, Origin: "hub", Target: name}})
			rig.Must(t, err)
			rig.Must(t, kit.Source(parent).Start(ctx, queue))
			_, err = kit.Sync(ctx, h.Get(parent), kitrig.Objects(rig.ConfigMap(name), rig.Secret(name, "ownership=shared")), reconcilekit.Options{})
			rig.Must(t, err)
			kits = append(kits, kit)
		}
	})
	if n := goroutines(h.NS); n < 2*len(kits) {
		t.Fatalf("only %d goroutines are counted", n)
	}
	for _, kit := range kits {
		kit.Close()
	}
	rig.Eventually(t, func() error {
		if n := goroutines(h.NS); n > 0 {
			return fmt.Errorf("%d goroutines are left", n)
		}
		return nil
	})
}
