package kit_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

// hole leaves the requests that match unanswered, until they are cancelled or the test ends.
type hole struct {
	t      *testing.T
	match  func(*http.Request) bool
	fallen atomic.Int64
}

func (h *hole) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		if !h.match(req) {
			return next.RoundTrip(req)
		}
		h.fallen.Add(1)
		select {
		case <-req.Context().Done():
		case <-h.t.Context().Done():
		}
		return nil, context.Canceled
	})
}

func (h *hole) await() {
	h.t.Helper()
	rig.Eventually(h.t, func() error {
		if h.fallen.Load() == 0 {
			return errors.New("the request has not been sent")
		}
		return nil
	})
}

// inBackground starts a call, and returns a function that waits for its error.
func inBackground(t *testing.T, call func() error) (await func() error) {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return func() error {
		t.Helper()
		rig.Eventually(t, func() error {
			if len(done) == 0 {
				return errors.New("the call has not returned")
			}
			return nil
		})
		return <-done
	}
}

func TestAnOptionalKindArrivesThoughTheWatchOnCRDsIsNeverAnswered(t *testing.T) {
	watch := &hole{t: t, match: func(req *http.Request) bool {
		return req.URL.Query().Has("watch") && strings.HasSuffix(req.URL.Path, "/customresourcedefinitions")
	}}
	c := kitrig.New(t, func(c *kitrig.Case) { c.REST.Wrap(watch.wrap) })
	crd, gadget := optionalGadgets(c)
	entry(t, c.Converge(gadget), report.Skipped, gadget)
	watch.await()
	c.Create(crd)
	awaitWake(c)
	c.Until(c.Syncing(gadget), reports(report.Created))
}

func TestAnUnansweredDiscoveryRequestHoldsNoOtherParent(t *testing.T) {
	c := kitrig.New(t, unwatched)
	crd, gadget := rig.CRD(c.NS+".example.com"), rig.Gadget(c.NS+".example.com", "new")
	// It is the manager's RESTMapper that gets no answer: that sends its requests with no deadline.
	discovery := &hole{t: t, match: func(req *http.Request) bool { return strings.Contains(req.URL.Path, c.NS+".example.com") }}
	underManager(c, ctrl.Options{MapperProvider: func(cfg *rest.Config, httpClient *http.Client) (meta.RESTMapper, error) {
		return apiutil.NewDynamicRESTMapper(cfg, &http.Client{Transport: discovery.wrap(httpClient.Transport)})
	}})
	syncing := func(ctx context.Context, parent, desired *rig.Object) func() error {
		live := c.Get(parent)
		return inBackground(t, func() error {
			res, err := c.Kit.Sync(ctx, live, kitrig.Objects(desired), c.Options)
			return errors.Join(err, kitrig.Done(res))
		})
	}
	config := rig.ConfigMap("config")
	c.Converge(config)
	rig.Must(t, syncing(t.Context(), c.Parent, rig.Set(config, "data.key", "second"))())
	c.Create(crd)
	awaitServed(c, gadget)

	// The end of this context stands for the deadline, which is too far off to wait for.
	ctx, deadline := context.WithCancel(t.Context())
	defer deadline()
	unlucky := syncing(ctx, c.Create(rig.App("unlucky")), gadget)
	discovery.await()
	rig.Must(t, syncing(t.Context(), c.Parent, rig.Set(config, "data.key", "third"))())
	c.WantField(config, "data.key", "third")

	deadline()
	rig.WantError(t, unlucky(), "Gadget", "discovery request")
	// This parent needs the RESTMapper too, and is told so without waiting.
	rig.WantError(t, syncing(t.Context(), c.Create(rig.App("late")), rig.Secret("secret"))(), "discovery request")
	rig.Equal(t, "unanswered requests", discovery.fallen.Load(), 1)
}
