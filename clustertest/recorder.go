package clustertest

import (
	"net/http"
	"slices"
	"sync"

	"k8s.io/client-go/rest"
)

// Recorder lists the requests that clients make. The zero value is ready, and
// is safe for concurrent use.
type Recorder struct {
	mu       sync.Mutex
	requests []*Request // pointers, so that a reply that comes after Reset changes nothing
}

// Wrap returns a copy of cfg whose requests are recorded. To record injected
// faults too, wrap the result of [Intercept].
func (r *Recorder) Wrap(cfg *rest.Config) *rest.Config {
	return wrap(cfg, func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		entry := describe(req)
		r.mu.Lock()
		r.requests = append(r.requests, &entry)
		r.mu.Unlock()

		resp, err := next.RoundTrip(req)
		if err == nil {
			r.mu.Lock()
			entry.Code = resp.StatusCode
			r.mu.Unlock()
		}
		return resp, err
	})
}

// Requests returns the requests since the last Reset, in the order that they began.
func (r *Recorder) Requests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	var requests []Request
	for _, req := range r.requests {
		requests = append(requests, *req)
	}
	return requests
}

// Writes returns those of the requests for which [Request.IsWrite] holds.
func (r *Recorder) Writes() []Request {
	return slices.DeleteFunc(r.Requests(), func(req Request) bool { return !req.IsWrite() })
}

// Reset forgets the requests so far.
func (r *Recorder) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = nil
}
