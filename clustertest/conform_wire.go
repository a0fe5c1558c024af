package clustertest

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// wire carries all the requests of one process, and injects the faults.
type wire struct {
	ledger  *ledger
	watches *watchTap
	dead    <-chan struct{}
	kill    context.CancelFunc
	open    atomic.Int64
	// sending is held for reading while a write is on its way.
	sending sync.RWMutex

	mu sync.Mutex
	// fault is injected into the next write, once spared writes have succeeded.
	fault  faultKind
	spared int
}

func (w *wire) roundTrip(next http.RoundTripper, req *http.Request) (*http.Response, error) {
	w.open.Add(1)
	defer w.open.Add(-1)
	r := describe(req)
	switch {
	case r.IsWrite() && incidental(r):
		// An Event that a crash cuts off would be logged as an error.
		return next.RoundTrip(req.WithContext(context.WithoutCancel(req.Context())))
	case r.IsWrite():
		// The write must have landed or failed before another process starts.
		return w.write(next, asJSON(context.WithoutCancel(req.Context()), req), r)
	case r.Verb == "list":
		return w.watches.list(next, asJSON(req.Context(), req), r)
	case r.Verb == "watch":
		return w.watches.watch(next, asJSON(req.Context(), req), r)
	}
	return next.RoundTrip(req)
}

// incidental writes are no part of a controller's result.
func incidental(r Request) bool {
	switch r.Group {
	case "events.k8s.io", "coordination.k8s.io", "authentication.k8s.io", "authorization.k8s.io":
		return true
	}
	return r.Group == "" && (r.Resource == "events" || r.Subresource == "token")
}

func (w *wire) write(next http.RoundTripper, req *http.Request, r Request) (*http.Response, error) {
	w.sending.RLock()
	defer w.sending.RUnlock()
	select {
	case <-w.dead: // only writes fail, as that is all the cluster can tell of a crash
		return refuse(req, nil, errCrashed)
	default:
	}
	if w.triggers(failRequest) {
		w.ledger.remark("%s gets a 503, and does not reach the server", r)
		resp, err := statusResponse(req, apierrors.NewServiceUnavailable("injected: the request failed").Status())
		return refuse(req, resp, err)
	}
	w.watches.beforeWrite(resourceOf(r))
	resp, err := w.ledger.send(next, req, r, true)
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		return resp, err
	}
	switch {
	case w.triggers(loseReply):
		w.ledger.remark("the reply to that is lost")
		return nil, errLostReply
	case w.triggers(crash):
		w.ledger.remark("the controller crashes before the reply to that")
		w.kill()
		return nil, errCrashed
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.spared--
	return resp, nil
}

// arm sets the next fault, and reports whether the one before was never triggered.
func (w *wire) arm(fault faultKind, spared int) (untriggered bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	untriggered = w.fault != noFault
	w.fault, w.spared = fault, spared
	return untriggered
}

func (w *wire) triggers(fault faultKind) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fault != fault || w.spared > 0 {
		return false
	}
	w.fault = noFault
	return true
}

func (w *wire) drain() {
	w.sending.Lock()
	defer w.sending.Unlock()
}

// refuse answers a request that is not sent.
func refuse(req *http.Request, resp *http.Response, err error) (*http.Response, error) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
	return resp, err
}

// asJSON asks for the one encoding that the taps read. Every client decodes it.
func asJSON(ctx context.Context, req *http.Request) *http.Request {
	req = req.Clone(ctx)
	accepted := slices.DeleteFunc(strings.Split(req.Header.Get("Accept"), ","), func(kind string) bool {
		return !strings.Contains(kind, "application/json")
	})
	req.Header.Set("Accept", strings.Join(append(accepted, "application/json"), ","))
	return req
}

// readBody leaves the response readable.
func readBody(resp *http.Response) ([]byte, error) {
	data, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	setBody(resp, data)
	return data, err
}

func setBody(resp *http.Response, data []byte) {
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(data)), int64(len(data))
}

func resourceOf(r Request) schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.Resource}
}
