package clustertest

import (
	"net/http"

	"k8s.io/client-go/rest"
)

type middleware func(next http.RoundTripper, req *http.Request) (*http.Response, error)

// wrap returns a copy of cfg whose requests pass through m first, and then
// through whatever wrapped cfg before.
func wrap(cfg *rest.Config, m middleware) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return transport{next, m} })
	return cfg
}

type transport struct {
	next http.RoundTripper
	m    middleware
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) { return t.m(t.next, req) }

// WrappedRoundTripper lets client-go reach the real transport to close its connections.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }
