package main

import (
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
)

// link is one contender's own connection to the API server. It counts and delays
// requests. Unlike a clustertest.Recorder it keeps nothing for each, which would
// show up as the contender's heap.
type link struct {
	host   string
	delay  time.Duration
	dialer *connrotation.Dialer
	next   http.RoundTripper

	requests, writes, openWatches atomic.Int64
}

func newLink(admin *rest.Config, delay time.Duration) (*link, error) {
	l := &link{host: admin.Host, delay: delay, dialer: connrotation.NewDialer((&net.Dialer{}).DialContext)}
	admin.Dial = l.dialer.DialContext
	var err error
	l.next, err = rest.TransportFor(admin)
	return l, err
}

// config has no client-side rate limit.
func (l *link) config() *rest.Config {
	return &rest.Config{Host: l.host, Transport: l, QPS: -1, WarningHandler: rest.NoWarnings{}}
}

// cut closes the connections, and with them any watch that is still open.
func (l *link) cut() { l.dialer.CloseAll() }

func (l *link) RoundTrip(req *http.Request) (*http.Response, error) {
	query := req.URL.Query()
	l.requests.Add(1)
	if req.Method != http.MethodGet && !query.Has("dryRun") {
		l.writes.Add(1)
	}
	time.Sleep(l.delay)
	resp, err := l.next.RoundTrip(req)
	if err == nil && query.Get("watch") == "true" {
		l.openWatches.Add(1)
		resp.Body = watchBody{resp.Body, sync.OnceFunc(func() { l.openWatches.Add(-1) })}
	}
	return resp, err
}

type watchBody struct {
	io.ReadCloser
	closed func()
}

func (b watchBody) Close() error {
	b.closed()
	return b.ReadCloser.Close()
}
