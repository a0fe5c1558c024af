package rig

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"k8s.io/client-go/rest"
)

// Mute makes the open watches on a resource stop delivering, as a broken proxy
// would: they stay open, and never end. The zero value is ready.
type Mute struct{ calls atomic.Int64 }

// Now mutes the watches that are open. Later ones work.
func (m *Mute) Now() { m.calls.Add(1) }

// Wrap has cfg's watches on the resource pass through m.
func (m *Mute) Wrap(cfg *rest.Config, resource string) {
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return muter{m, next, resource} })
}

type muter struct {
	*Mute
	next     http.RoundTripper
	resource string
}

func (m muter) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := m.next.RoundTrip(req)
	if err == nil && req.URL.Query().Get("watch") == "true" && strings.HasSuffix(req.URL.Path, "/"+m.resource) {
		resp.Body = mutable{resp.Body, req.Context(), m.Mute, m.calls.Load()}
	}
	return resp, err
}

type mutable struct {
	io.ReadCloser
	ctx    context.Context
	mute   *Mute
	opened int64
}

func (b mutable) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.mute.calls.Load() != b.opened {
		<-b.ctx.Done()
		return 0, b.ctx.Err()
	}
	return n, err
}
