package search

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// wire carries the requests of one operator process. It brings about the faults, and shows each write to the history.
type wire struct {
	h    *history
	next http.RoundTripper
	// life ends with the process.
	life context.Context
}

var errInjected = errors.New("injected: the connection broke")

// request is what the wire needs to know of one.
type request struct {
	resource, name string
	// verb is get, list, watch, write or delete.
	verb          string
	apply, orphan bool
	dryRun        bool
}

func describe(req *http.Request, body []byte) (r request) {
	parts := strings.Split(strings.Trim(req.URL.Path, "/"), "/")
	prefix := map[string]int{"api": 2, "apis": 3}[parts[0]]
	if parts = parts[min(prefix, len(parts)):]; len(parts) > 2 && parts[0] == "namespaces" {
		parts = parts[2:]
	}
	parts = append(parts, "", "")
	r.resource, r.name, r.dryRun = parts[0], parts[1], req.URL.Query().Has("dryRun")
	var sent struct {
		Metadata          struct{ Name string }
		DryRun            []string
		PropagationPolicy metav1.DeletionPropagation
	}
	_ = json.Unmarshal(body, &sent) // a JSON patch is a list, and has none of them
	switch {
	case req.Method == http.MethodDelete:
		r.verb, r.dryRun, r.orphan = "delete", r.dryRun || len(sent.DryRun) > 0, sent.PropagationPolicy == metav1.DeletePropagationOrphan
	case req.Method == http.MethodPost:
		r.verb, r.name = "write", sent.Metadata.Name
	case req.Method != http.MethodGet:
		r.verb, r.apply = "write", strings.Contains(req.Header.Get("Content-Type"), "apply-patch")
	case req.URL.Query().Get("watch") == "true":
		r.verb = "watch"
	case r.name == "":
		r.verb = "list"
	default:
		r.verb = "get"
	}
	return r
}

func (r request) stores() bool { return (r.verb == "write" || r.verb == "delete") && !r.dryRun }

func (w wire) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	var body []byte
	req = req.Clone(req.Context())
	if req.Body != nil {
		if body, err = io.ReadAll(req.Body); err != nil {
			return nil, err
		}
		req.Body = io.NopCloser(bytes.NewReader(body))
	}
	r := describe(req, body)
	forbidden, err := w.admit(r)
	if err != nil {
		return nil, err
	}
	if forbidden {
		req.Header.Set("Impersonate-User", "nobody") // the server's own refusal, without a wait for a role to take effect
	}
	if r.stores() {
		return w.write(r, req)
	}
	resp, err = w.next.RoundTrip(req)
	if err == nil && r.verb == "watch" && resp.StatusCode == http.StatusOK {
		resp.Body = w.h.streams.add(req.Context(), resp.Body)
	}
	return resp, err
}

func (w wire) admit(r request) (forbidden bool, err error) {
	h := w.h
	h.mu.Lock()
	defer h.mu.Unlock()
	if w.life.Err() != nil {
		return false, errInjected
	}
	if u := h.turn; u != nil && r.verb != "watch" {
		u.requests = append(u.requests, r)
		if u.strikes("fail") {
			h.backsOff = h.backsOff || r.verb == "list"
			return false, errInjected
		}
	}
	verb := strings.Replace(r.verb, "watch", "list", 1)
	forbidden = h.forbidden == verb+" "+r.resource
	h.backsOff = h.backsOff || forbidden && verb == "list"
	return forbidden, nil
}

// write lets one through at a time, so that what it changed can be told from the object before and after.
func (w wire) write(r request, req *http.Request) (resp *http.Response, err error) {
	h := w.h
	h.mu.Lock()
	defer h.mu.Unlock()
	err = errInjected // also if a check ends the history
	defer h.catch()
	if w.life.Err() != nil {
		return nil, err
	}
	u := h.turn
	if u == nil {
		h.fail(quiet, "it wrote %s outside a pass", r.name)
	}
	kind, isMember := kindOf[r.resource]
	var before *object
	if isMember {
		before = h.get(kind, r.name)
	}
	// A request that the operator gives up on could take effect at any later time.
	reply, errSend := w.next.RoundTrip(req.WithContext(h.ctx))
	must(errSend)
	data, errRead := io.ReadAll(reply.Body)
	must(errors.Join(errRead, reply.Body.Close()))
	reply.Body = io.NopCloser(bytes.NewReader(data))
	if reply.StatusCode < http.StatusMultipleChoices {
		u.writes++
		if isMember {
			h.wrote(write{turn: u, request: r, before: before, after: h.after(r, kind, data)})
		}
	}
	switch {
	case u.strikes("lose"):
		return nil, errInjected
	case u.strikes("crash"):
		h.kill()
		return nil, errInjected
	case isMember && r.apply && u.strikes("undo"):
		h.setSpec(u.party, u.party.earlier)
	}
	return reply, nil
}

// after returns the object as a write has left it. A Job whose TTL is 0 may be gone before it can be read, and then the reply tells.
func (h *history) after(r request, kind schema.GroupVersionKind, reply []byte) *object {
	live := h.get(kind, r.name)
	if live != nil || r.verb != "write" || kind.Kind != "Job" {
		return live
	}
	live = &object{}
	must(live.UnmarshalJSON(reply))
	if live.GroupVersionKind() != kind {
		return nil // the reply has only the metadata
	}
	return live
}

// streams are the open watches.
type streams struct {
	mu   sync.Mutex
	open []*stream
}

type stream struct {
	io.ReadCloser
	all *streams
	ctx context.Context
	// thawed is not nil while the stream is silent.
	thawed chan struct{}
}

func (s *streams) add(ctx context.Context, body io.ReadCloser) *stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = append(s.open, &stream{ReadCloser: body, all: s, ctx: ctx})
	return s.open[len(s.open)-1]
}

// silence holds back the events of the watches that are open, or lets them go on.
func (s *streams) silence(silent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, one := range s.open {
		if one.thawed != nil {
			close(one.thawed)
		}
		one.thawed = nil
		if silent {
			one.thawed = make(chan struct{})
		}
	}
}

func (s *streams) cut() {
	s.mu.Lock()
	for _, one := range s.open {
		_ = one.Close() // it may be closed already
	}
	s.mu.Unlock()
	s.silence(false)
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	s.all.mu.Lock()
	thawed := s.thawed
	s.all.mu.Unlock()
	if thawed != nil {
		select {
		case <-thawed:
		case <-s.ctx.Done():
		}
	}
	return n, err
}
