package inputs_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/inputs"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestMain(m *testing.M) { rig.Main(m) }

// wakes stands in for a controller's queue.
type wakes struct {
	workqueue.TypedRateLimitingInterface[reconcile.Request]
	mu  sync.Mutex
	all []string
}

func (w *wakes) AddAfter(req reconcile.Request, delay time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if delay > 0 {
		req.Name += " in " + delay.String()
	}
	w.all = append(w.all, req.Name)
}

func (w *wakes) take() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	all := w.all
	w.all = nil
	return all
}

type fixture struct {
	*rig.Hands
	*inputs.Tracker
	wakes    wakes
	recorder clustertest.Recorder
	parent   *rig.Object
	stop     context.CancelFunc
}

type fault = func(clustertest.Request, func() error) error

// start confines the Tracker to the test's namespace unless there is a fault.
func start(t *testing.T, inject fault, wrappers ...transport.WrapperFunc) *fixture {
	t.Parallel()
	f := &fixture{Hands: rig.NewHands(t)}
	f.parent = f.Create(rig.App("parent"))
	cfg, config := f.Cluster.Config(), inputs.Config{Namespaces: []string{f.NS}}
	cfg.Wrap(transport.Wrappers(wrappers...))
	if inject != nil {
		cfg, config = clustertest.Intercept(cfg, inject), inputs.Config{}
	}
	home, err := cluster.New(f.recorder.Wrap(cfg), func(o *cluster.Options) { o.Cache.DefaultNamespaces = map[string]cache.Config{f.NS: {}} })
	rig.Must(t, err)
	var ctx context.Context
	ctx, f.stop = context.WithCancel(t.Context())
	go func() { _ = home.Start(ctx) }()
	home.GetCache().WaitForCacheSync(ctx)
	f.Tracker, err = inputs.New(home, config)
	rig.Must(t, err)
	rig.Must(t, f.Source(rig.App("")).Start(ctx, &f.wakes))
	return f
}

func (f *fixture) read(parent *rig.Object, name string) (string, error) {
	var secret corev1.Secret
	err := f.Reader(parent).Get(f.T.Context(), client.ObjectKey{Namespace: f.NS, Name: name}, &secret)
	value := string(secret.Data["key"])
	clear(secret.Data) // the caller's copy is its own
	return value, err
}

func (f *fixture) wantRead(name, want string) {
	f.T.Helper()
	if got, err := f.read(f.parent, name); got != want || (want == "") != apierrors.IsNotFound(err) {
		f.T.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

// sent returns the requests for Secrets since the last call.
func (f *fixture) sent() (verbs []string) {
	for _, r := range f.recorder.Requests() {
		if r.Resource == "secrets" {
			verbs = append(verbs, r.Verb)
		}
	}
	f.recorder.Reset()
	return verbs
}

func (f *fixture) wantSent(want ...string) {
	f.T.Helper()
	if got := f.sent(); !slices.Equal(got, want) {
		f.T.Fatalf("sent %q, want %q", got, want)
	}
}

// wantWoken sets off a later event of the same watch, so that what has not come by then never will.
func (f *fixture) wantWoken(want ...string) {
	f.T.Helper()
	beacon := rig.In(f.NS, rig.App("beacon"))
	beacon.SetUID("beacon")
	name := fmt.Sprint("beacon-", time.Now().UnixNano())
	_, _ = f.read(beacon, name)
	f.Create(rig.Secret(name))
	var got []string
	rig.Eventually(f.T, func() error {
		if got = append(got, f.wakes.take()...); !slices.Contains(got, "beacon") {
			return errors.New("the beacon has not been woken")
		}
		return nil
	})
	f.Sweep(beacon)
	f.Sweep(beacon)
	f.sent()
	if got = slices.Compact(slices.DeleteFunc(got, func(name string) bool { return name == "beacon" })); !slices.Equal(got, want) {
		f.T.Fatalf("woke %q, want %q", got, want)
	}
}

func TestAMissingInputWakesItsParentUntilItIsNoLongerRead(t *testing.T) {
	f := start(t, nil)
	tls := rig.Secret("tls")
	f.wantRead("tls", "")
	f.wantSent("list", "watch", "get")
	f.Sweep(f.parent)
	f.wantRead("tls", "")
	f.wantSent()

	f.Create(rig.Secret("unread"))
	f.wantWoken()
	f.Create(tls)
	f.wantWoken("parent")
	f.wantRead("tls", "value")
	f.wantRead("tls", "value")
	f.wantSent("get")

	f.Patch(tls, `stringData: {key: rotated}`)
	f.wantWoken("parent")
	f.wantRead("tls", "rotated")
	f.Delete(tls)
	f.wantWoken("parent")
	f.wantRead("tls", "")
	f.Sweep(f.parent)

	f.wantRead("unread", "value")
	f.Sweep(f.parent)
	f.Create(tls)
	f.wantWoken()
}

func TestParentsShareOneWatchThatEndsWithTheLast(t *testing.T) {
	f := start(t, func(clustertest.Request, func() error) error { return nil })
	other := f.Create(rig.App("other"))
	for i := range 10 {
		for _, parent := range []*rig.Object{f.parent, other} {
			_, _ = f.read(parent, fmt.Sprint("secret-", i))
		}
	}
	f.wantSent(append([]string{"list", "watch"}, slices.Repeat([]string{"get"}, 10)...)...)
	f.Sweep(f.parent)
	f.Sweep(f.parent)
	f.Create(rig.Secret("secret-3"))
	f.wantWoken("other")

	// Once the other is gone, its reads are not held, and the next parent needs a new watch.
	f.Delete(other)
	rig.Eventually(t, func() error {
		if _, _ = f.read(other, "secret-0"); f.sent() == nil {
			return errors.New("the deleted parent's read is still held")
		}
		_, _ = f.read(f.parent, "secret-0")
		f.Sweep(f.parent)
		f.Sweep(f.parent)
		if got := f.sent(); !slices.Equal(got, []string{"list", "watch", "get"}) {
			return fmt.Errorf("sent %q", got)
		}
		return nil
	})
}

func TestAListWakesForWhatJoinsOrLeavesIt(t *testing.T) {
	f := start(t, nil)
	wantListed := func(n int) {
		t.Helper()
		var list corev1.SecretList
		rig.Must(t, f.Reader(f.parent).List(t.Context(), &list, client.InNamespace(f.NS), client.MatchingLabels{"role": "ca"}))
		if len(list.Items) != n {
			t.Fatalf("listed %d, want %d", len(list.Items), n)
		}
	}
	wantListed(0)
	ca := f.Create(rig.Secret("ca"))
	f.wantWoken()
	wantListed(0)
	f.wantSent()
	f.Patch(ca, `metadata: {labels: {role: ca}}`)
	f.wantWoken("parent")
	wantListed(1)
	f.Patch(ca, `metadata: {labels: {role: none}}`)
	f.wantWoken("parent")
	wantListed(0)
}

func TestAChangeDuringAReadIsNotLost(t *testing.T) {
	var f *fixture
	var once sync.Once
	f = start(t, func(req clustertest.Request, send func() error) error {
		if req.Verb != "get" || req.Name != "tls" {
			return nil
		}
		err := send()
		once.Do(func() {
			f.Create(rig.Secret("tls"))
			f.wantWoken("parent")
		})
		return err
	})
	f.wantRead("tls", "")
	f.wantRead("tls", "value")
}

func TestInvalidateMakesTheNextReadLive(t *testing.T) {
	f := start(t, nil)
	f.wantRead("tls", "")
	f.sent()
	f.Invalidate(report.Ref{Kind: "Secret", Namespace: f.NS, Name: "tls"})
	f.wantRead("tls", "")
	f.wantSent("get")
}

func forbid(match func(clustertest.Request) bool) fault {
	return func(req clustertest.Request, _ func() error) error {
		if req.Resource == "secrets" && match(req) {
			return apierrors.NewForbidden(corev1.Resource("secrets"), "", errors.New("by the test"))
		}
		return nil
	}
}

func TestARoleInOneNamespaceIsEnough(t *testing.T) {
	f := start(t, forbid(func(req clustertest.Request) bool { return req.Namespace == "" }))
	f.wantRead("tls", "")
	f.wantRead("other", "")
	f.wantSent("list", "list", "watch", "get", "get")
	f.Create(rig.Secret("tls"))
	f.wantWoken("parent")
}

func TestWhatCannotBeWatchedIsPolled(t *testing.T) {
	f := start(t, forbid(func(req clustertest.Request) bool { return req.Verb == "watch" }))
	f.wantRead("tls", "")
	f.sent()
	f.Create(rig.Secret("tls"))
	f.wantRead("tls", "value")
	f.wantSent("get")
	if got := slices.Compact(f.wakes.take()); !slices.Equal(got, []string{"parent in 30s"}) {
		t.Fatalf("woke %q", got)
	}
}

func TestOtherNamespacesAreRefusedByName(t *testing.T) {
	f := start(t, nil)
	err := f.Reader(f.parent).Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "tls"}, &corev1.Secret{})
	rig.WantError(t, err, "Secret default/tls", "only these namespaces", f.NS)
	rig.WantError(t, f.Reader(f.parent).List(t.Context(), &corev1.SecretList{}), "only these namespaces")
	f.wantSent()
	rig.Must(t, f.Reader(f.parent).Get(t.Context(), client.ObjectKey{Name: f.NS}, &corev1.Namespace{}))
	rig.WantError(t, f.Reader(nil).Get(t.Context(), client.ObjectKey{Name: f.NS}, &corev1.Namespace{}), "it is nil")
}

func TestNothingIsHeldOnceTheControllerHasStopped(t *testing.T) {
	f := start(t, nil)
	f.wantRead("tls", "")
	f.stop()
	f.Create(rig.Secret("tls"))
	rig.Eventually(t, func() error { _, err := f.read(f.parent, "tls"); return err })
}

func TestALostWatchWakesItsParentsAndHoldsNothing(t *testing.T) {
	var cut cutter
	f := start(t, nil, cut.wrap)
	f.wantRead("tls", "")
	cut.all()
	rig.Eventually(t, func() error {
		if got := f.wakes.take(); !slices.Contains(got, "parent in 1s") {
			return fmt.Errorf("woke %q", got)
		}
		return nil
	})
	f.Create(rig.Secret("tls"))
	cut.mend()
	f.wantRead("tls", "value")
}

// cutter breaks the watches of Secrets, and refuses new ones until it is mended.
type cutter struct {
	mu      sync.Mutex
	broken  bool
	streams []io.Closer
	next    http.RoundTripper
}

func (c *cutter) wrap(next http.RoundTripper) http.RoundTripper { c.next = next; return c }

func (c *cutter) RoundTrip(req *http.Request) (*http.Response, error) {
	if !req.URL.Query().Has("watch") || !strings.HasSuffix(req.URL.Path, "/secrets") {
		return c.next.RoundTrip(req)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.broken {
		return nil, errors.New("cut by the test")
	}
	resp, err := c.next.RoundTrip(req)
	if err == nil {
		c.streams = append(c.streams, resp.Body)
	}
	return resp, err
}

func (c *cutter) all() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.broken = true
	for _, stream := range c.streams {
		_ = stream.Close()
	}
}

func (c *cutter) mend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.broken = false
}

// unwatching makes the watch lag for ever.
func unwatching(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		if req.URL.Query().Has("watch") && strings.HasSuffix(req.URL.Path, "/secrets") {
			req = req.Clone(req.Context())
			req.URL.RawQuery += "&labelSelector=none"
		}
		return next.RoundTrip(req)
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestAWriterThatIsAheadOfTheWatchHidesNoChangeFromOthers(t *testing.T) {
	f := start(t, nil, unwatching)
	_, _ = f.read(f.Create(rig.App("other")), "tls")
	f.Create(rig.Secret("tls"))
	f.Invalidate(report.Ref{Kind: "Secret", Namespace: f.NS, Name: "tls"})
	f.wantRead("tls", "value") // after which the event is no news
	if got := f.wakes.take(); !slices.Contains(got, "other") {
		t.Fatalf("woke %q", got)
	}
}

func TestASlowReadDoesNotBringBackAnOldAnswer(t *testing.T) {
	var f *fixture
	overtaken := false
	f = start(t, func(req clustertest.Request, send func() error) error {
		if req.Verb != "get" || req.Name != "tls" || overtaken {
			return nil
		}
		overtaken = true
		err := send()
		f.Create(rig.Secret("tls"))
		f.wantRead("tls", "value")
		return err
	}, unwatching)
	if got, err := f.read(f.Create(rig.App("slow")), "tls"); got != "value" {
		t.Errorf("the slow parent, which nothing will wake, read %q, %v", got, err)
	}
	f.wantRead("tls", "value")
}

func TestEachReadHasADeadline(t *testing.T) {
	f := start(t, nil, func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if _, ok := req.Context().Deadline(); !ok && strings.Contains(req.URL.Path, "/secrets") {
				t.Errorf("%s has no deadline", req.URL)
			}
			return next.RoundTrip(req)
		})
	})
	f.wantRead("tls", "")
	rig.Must(t, f.Reader(f.parent).List(t.Context(), &corev1.SecretList{}, client.InNamespace(f.NS)))
}
