package kit_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

// startManager gives c a Kit under a running manager. setup may add a controller.
func startManager(c *kitrig.Case, cfg *rest.Config, opts ctrl.Options, setup func(ctrl.Manager)) {
	c.T.Helper()
	opts.Metrics, opts.Controller = metricsserver.Options{BindAddress: "0"}, config.Controller{SkipNameValidation: ptr.To(true)}
	mgr, err := ctrl.NewManager(c.Recorder.Wrap(cfg), opts)
	rig.Must(c.T, err)
	c.Kit, err = reconcilekit.New(mgr, c.Name, c.Config)
	rig.Must(c.T, err)
	setup(mgr)
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(c.T.Context()) }()
	c.T.Cleanup(func() { rig.Must(c.T, <-stopped) })
	<-mgr.Elected()
}

// heldBody delivers nothing while its gate is locked.
type heldBody struct {
	io.ReadCloser
	gate *sync.RWMutex
}

func (b heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.gate.RLock()
	defer b.gate.RUnlock()
	return n, err
}

func TestTheLastReconcileSeesAChangeThroughTheManagersCache(t *testing.T) {
	c := kitrig.New(t, unwatched)
	member := rig.ConfigMap("member")
	c.Converge(member) // so that the Kit below has no event of its own making

	// The cache's watch is the one without a selector.
	var gate sync.RWMutex
	c.REST.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(req)
			query := req.URL.Query()
			if err == nil && query.Has("watch") && !query.Has("labelSelector") && strings.HasSuffix(req.URL.Path, "/configmaps") {
				resp.Body = heldBody{resp.Body, &gate}
			}
			return resp, err
		})
	})
	var lagging atomic.Bool
	var lastSeen atomic.Value
	opts := ctrl.Options{Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{c.NS: {}}}}
	startManager(c, c.REST, opts, func(mgr ctrl.Manager) {
		read := func(ctx context.Context) (string, error) {
			var cached corev1.ConfigMap
			err := mgr.GetClient().Get(ctx, client.ObjectKey{Namespace: c.NS, Name: "member"}, &cached)
			return cached.Annotations["note"], err
		}
		reconciler := forApps(mgr, func(ctx context.Context, app *rig.Object) (ctrl.Result, error) {
			_, errSync := c.Kit.Sync(ctx, app, kitrig.Objects(member), c.Options)
			note, errRead := read(ctx)
			if lagging.Swap(false) {
				// The cache catches up only after this read, and before any later Reconcile.
				gate.Unlock()
				errRead = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(ctx context.Context) (bool, error) {
					now, err := read(ctx)
					return now == "changed", err
				})
			}
			lastSeen.Store(note)
			return ctrl.Result{}, errors.Join(errSync, errRead)
		})
		rig.Must(t, ctrl.NewControllerManagedBy(mgr).For(rig.App("")).WatchesRawSource(c.Kit.Source(rig.App(""))).Complete(reconciler))
	})
	awaitSeen := func(want string) {
		t.Helper()
		rig.Eventually(t, func() error {
			if got := lastSeen.Load(); got != want {
				return fmt.Errorf("the last Reconcile saw %q, want %q", got, want)
			}
			return nil
		})
	}
	awaitSeen("")

	c.Recorder.Reset()
	gate.Lock()
	lagging.Store(true)
	c.Patch(member, `metadata: {annotations: {note: changed}}`)
	awaitSeen("changed")
	wantNames(t, names(c, "get"), "member") // the further pass is free
	wantNone(t, c.Recorder.Writes())
}

func TestOurWritesStartNoInformerUnderReadYourWritesConsistency(t *testing.T) {
	// The field is set by name, so that this compiles with every supported controller-runtime.
	options := &client.CacheOptions{}
	enable := reflect.ValueOf(options).Elem().FieldByName("EnableReadYourWritesConsistency")
	if !enable.IsValid() {
		t.Skip("this controller-runtime has no read-your-writes consistency; make test-matrix runs one that has")
	}
	enable.Set(reflect.ValueOf(ptr.To(true)))
	c := kitrig.New(t, unwatched)
	c.Options.Recreate = true
	startManager(c, c.REST, ctrl.Options{Client: client.Options{Cache: options}}, func(ctrl.Manager) {})

	// Between them, these apply, patch, create, delete and write a status.
	frozen := rig.Set(rig.Secret("frozen"), "immutable", true)
	c.Converge(frozen, rig.Secret("dropped"), rig.Secret("kept", "keep=always"))
	res := c.Converge(rig.Set(frozen, "stringData.key", "new"))
	_, err := c.Kit.Finish(t.Context(), c.Get(c.Parent), c.Get(c.Parent), res, nil)
	rig.Must(t, err)
	c.Finish()

	var informing []clustertest.Request
	for _, req := range c.Recorder.Requests() {
		if req.Verb == "watch" || req.Verb == "list" && req.Namespace == "" {
			informing = append(informing, req)
		}
	}
	wantNone(t, informing)
}
