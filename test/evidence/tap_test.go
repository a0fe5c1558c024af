package evidence_test

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

// tap sits on the watches of members, to count, delay and break them. The zero value lets all through.
type tap struct {
	mu      sync.Mutex
	streams map[*stream]bool
	// gate is not nil while the streams are frozen.
	gate chan struct{}
	// next has the fate of each resource's next watch.
	next map[string]fate
}

// fate is what becomes of the attempt to resume a watch.
type fate string

const (
	resumed fate = "resumed"
	refused fate = "refused"
	// expired asks for a version that the server has forgotten, so that it answers 410 Gone.
	expired fate = "expired"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func (t *tap) wrap(cfg *rest.Config) *rest.Config {
	t.streams, t.next = map[*stream]bool{}, map[string]fate{}
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) { return t.send(next, req) })
	})
	return cfg
}

func (t *tap) send(next http.RoundTripper, req *http.Request) (*http.Response, error) {
	query, resource := req.URL.Query(), path.Base(req.URL.Path)
	if query.Get("watch") != "true" || resource == "apps" {
		return next.RoundTrip(req)
	}
	t.mu.Lock()
	fate := t.next[resource]
	delete(t.next, resource)
	t.mu.Unlock()
	switch {
	case fate == refused:
		return nil, errors.New("injected: no connection")
	case fate == expired && resource != "widgets":
		// A new server remembers all history of the kinds that it started with, so its answer is staged.
		return &http.Response{StatusCode: http.StatusOK, Request: req, Header: http.Header{"Content-Type": {"application/json"}},
			Body: io.NopCloser(strings.NewReader(`{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","code":410}}`))}, nil
	case fate == expired:
		query.Set("resourceVersion", "1")
		req = req.Clone(req.Context())
		req.URL.RawQuery = query.Encode()
	}
	resp, err := next.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	s := &stream{tap: t, body: resp.Body, resource: resource, opened: time.Now(), closed: make(chan struct{}), abandoned: req.Context().Done()}
	resp.Body = s
	t.mu.Lock()
	defer t.mu.Unlock()
	t.streams[s] = true
	return resp, nil
}

func (t *tap) open() []*stream {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.streams))
}

// resources names each open watch, sorted.
func (t *tap) resources() []string {
	var names []string
	for _, s := range t.open() {
		names = append(names, s.resource)
	}
	slices.Sort(names)
	return names
}

// freeze holds back all events. On frozen streams it lets the next few through, so that they lag.
func (t *tap) freeze() { t.setGate(make(chan struct{})) }

func (t *tap) thaw() { t.setGate(nil) }

func (t *tap) setGate(gate chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.gate != nil {
		close(t.gate)
	}
	t.gate = gate
}

// cut ends every stream, and loses the events that were held back.
func (t *tap) cut(then fate) {
	for _, s := range t.open() {
		t.mu.Lock()
		t.next[s.resource] = then
		t.mu.Unlock()
		_ = s.Close()
	}
}

type stream struct {
	tap       *tap
	body      io.ReadCloser
	resource  string
	opened    time.Time
	closed    chan struct{}
	abandoned <-chan struct{}
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.body.Read(p)
	s.tap.mu.Lock()
	gate := s.tap.gate
	s.tap.mu.Unlock()
	if gate != nil {
		select {
		case <-gate:
		case <-s.closed:
		case <-s.abandoned:
		}
	}
	select {
	case <-s.closed:
		return 0, io.EOF
	default:
		return n, err
	}
}

func (s *stream) Close() error {
	s.tap.mu.Lock()
	if s.tap.streams[s] {
		delete(s.tap.streams, s)
		close(s.closed)
	}
	s.tap.mu.Unlock()
	return s.body.Close()
}
