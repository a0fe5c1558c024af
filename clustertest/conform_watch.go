package clustertest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
)

// watchTap reads along with one process's lists and watches. It hides other
// tests' namespaces, knows how far each watch has come, and can hold one back.
type watchTap struct {
	ledger *ledger
	// lag holds back the events of the resource lagging.
	lag gate

	mu      sync.Mutex
	lagging schema.GroupResource
	// lagOnWrite shuts lag at the next write to the resource.
	lagOnWrite bool
	// past, if set, is the resourceVersion at which a cache first sees the resource.
	past    string
	streams sets.Set[*stream]
	watched sets.Set[schema.GroupResource]
	// listed has what each list held, for the watch that follows it.
	listed map[listing]sets.Set[types.UID]
}

type listing struct{ path, labels, fields, version string }

func listingOf(req *http.Request, version string) listing {
	query := req.URL.Query()
	return listing{req.URL.Path, query.Get("labelSelector"), query.Get("fieldSelector"), version}
}

// header is as much of an object as the taps need.
type header struct {
	Metadata struct {
		Namespace       string    `json:"namespace"`
		Name            string    `json:"name"`
		UID             types.UID `json:"uid"`
		ResourceVersion string    `json:"resourceVersion"`
	} `json:"metadata"`
}

func newWatchTap(l *ledger) *watchTap {
	return &watchTap{
		ledger:  l,
		streams: sets.New[*stream](),
		watched: sets.New[schema.GroupResource](),
		listed:  map[listing]sets.Set[types.UID]{},
	}
}

// lagAfterWrite keeps the controller's next write to the resource, and all that follows, from its cache.
func (t *watchTap) lagAfterWrite(resource schema.GroupResource) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lagging, t.lagOnWrite = resource, true
}

// rewind starts the cache at an earlier resourceVersion, as an API server that lags would.
func (t *watchTap) rewind(resource schema.GroupResource, version string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lagging, t.past = resource, version
	t.lag.shut()
}

func (t *watchTap) beforeWrite(resource schema.GroupResource) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lagOnWrite && t.lagging == resource {
		t.lagOnWrite = false
		t.lag.shut()
		t.ledger.remark("from here on, the cache gets no news of %s", resource)
	}
}

func (t *watchTap) catchUp() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lag.isShut() {
		t.ledger.remark("the cache catches up")
	}
	t.lagOnWrite, t.past = false, ""
	t.lag.open()
}

func (t *watchTap) covered(resource schema.GroupResource) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.watched.Has(resource)
}

func (t *watchTap) hides(r Request, obj header) bool {
	if r.Group == "" && r.Resource == "namespaces" {
		return t.ledger.isOthersNamespace(obj.Metadata.Name)
	}
	return r.Namespace == "" && t.ledger.isOthersNamespace(obj.Metadata.Namespace)
}

func (t *watchTap) list(next http.RoundTripper, req *http.Request, r Request) (*http.Response, error) {
	t.mu.Lock()
	// Only a list at version 0 may be stale. That is how an informer starts.
	if query := req.URL.Query(); t.past != "" && t.lagging == resourceOf(r) && query.Get("resourceVersion") == "0" {
		query.Set("resourceVersion", t.past)
		query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchExact))
		req.URL.RawQuery = query.Encode()
	}
	t.mu.Unlock()

	resp, err := next.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	data, err := readBody(resp)
	if err != nil {
		return nil, err
	}
	var list struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        metav1.ListMeta   `json:"metadata"`
		Items           []json.RawMessage `json:"items"`
	}
	if err := json.Unmarshal(data, &list); err != nil {
		return nil, fmt.Errorf("read the reply to %s: %w", r, err)
	}
	shown, uids := []json.RawMessage{}, sets.New[types.UID]()
	for _, item := range list.Items {
		var obj header
		if err := json.Unmarshal(item, &obj); err != nil {
			return nil, fmt.Errorf("read the reply to %s: %w", r, err)
		}
		if !t.hides(r, obj) {
			shown = append(shown, item)
			uids.Insert(obj.Metadata.UID)
		}
	}
	key := listingOf(req, list.Metadata.ResourceVersion)
	t.mu.Lock()
	t.listed[key] = uids.Union(t.listed[key]) // the pages of one list share a version
	t.mu.Unlock()
	if len(shown) < len(list.Items) {
		list.Items = shown
		data, err = json.Marshal(list)
		setBody(resp, data)
	}
	return resp, err
}

func (t *watchTap) watch(next http.RoundTripper, req *http.Request, r Request) (*http.Response, error) {
	query := req.URL.Query()
	if query.Has("sendInitialEvents") {
		// The informer then lists, as it does with an older server.
		return statusResponse(req, apierrors.NewBadRequest("clustertest serves no streaming lists").Status())
	}
	key := listingOf(req, query.Get("resourceVersion"))
	byLabel, labelErr := labels.Parse(key.labels)
	byField, fieldErr := fields.ParseSelector(key.fields)
	resp, err := next.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusOK || labelErr != nil || fieldErr != nil {
		return resp, err
	}
	s := &stream{tap: t, request: r, labels: byLabel, fields: byField, body: resp.Body, events: json.NewDecoder(resp.Body),
		reached: revision(key.version), known: sets.New[types.UID]()}
	s.ctx, s.cancel = context.WithCancel(req.Context())
	resp.Body = s
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.Copy(s.known, t.listed[key])
	t.streams.Insert(s)
	t.watched.Insert(resourceOf(r))
	t.ledger.noteActivity()
	return resp, nil
}

// behind names a resource whose watch has yet to deliver what live shows, or returns "".
func (t *watchTap) behind(live map[schema.GroupResource][]*unstructured.Unstructured) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	for s := range t.streams {
		resource := resourceOf(s.request)
		if resource == t.lagging && t.lag.isShut() {
			continue
		}
		gone := s.known.Clone()
		for _, obj := range live[resource] {
			if s.selects(obj) {
				gone.Delete(obj.GetUID())
				if revision(obj.GetResourceVersion()) > s.reached {
					return resource.String()
				}
			}
		}
		for uid := range gone {
			if t.ledger.knows(uid) {
				return resource.String()
			}
		}
	}
	return ""
}

// revision relies on etcd, whose resourceVersions are numbers that only rise.
func revision(resourceVersion string) uint64 {
	n, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return n
}

// stream is the body of one watch.
type stream struct {
	tap     *watchTap
	request Request
	labels  labels.Selector
	fields  fields.Selector
	ctx     context.Context
	cancel  context.CancelFunc
	body    io.Closer
	events  *json.Decoder
	unread  bytes.Buffer

	// Guarded by tap.mu: the last version delivered, and the objects that exist as of then.
	reached uint64
	known   sets.Set[types.UID]
}

func (s *stream) Read(p []byte) (int, error) {
	for s.unread.Len() == 0 {
		if err := s.next(); err != nil {
			return 0, err
		}
	}
	return s.unread.Read(p)
}

func (s *stream) next() error {
	var raw json.RawMessage
	var event struct {
		Type   watch.EventType `json:"type"`
		Object header          `json:"object"`
	}
	if err := s.events.Decode(&raw); err != nil {
		return err
	}
	if err := json.Unmarshal(raw, &event); err != nil {
		return err
	}
	t, obj := s.tap, event.Object.Metadata
	if t.hides(s.request, event.Object) {
		return nil
	}
	t.mu.Lock()
	lags := t.lagging == resourceOf(s.request)
	t.mu.Unlock()
	if lags && t.lag.pass(s.ctx.Done()) != nil {
		return io.EOF
	}
	s.unread.Write(append(raw, '\n'))

	t.mu.Lock()
	defer t.mu.Unlock()
	s.reached = max(s.reached, revision(obj.ResourceVersion))
	switch event.Type {
	case watch.Added, watch.Modified:
		s.known.Insert(obj.UID)
	case watch.Deleted:
		s.known.Delete(obj.UID)
	}
	if t.ledger.knows(obj.UID) {
		t.ledger.noteActivity()
	}
	return nil
}

func (s *stream) Close() error {
	s.cancel()
	s.tap.mu.Lock()
	s.tap.streams.Delete(s)
	s.tap.mu.Unlock()
	return s.body.Close()
}

func (s *stream) selects(obj *unstructured.Unstructured) bool {
	values := fields.Set{}
	for _, term := range s.fields.Requirements() {
		if value, found, _ := unstructured.NestedFieldNoCopy(obj.Object, strings.Split(term.Field, ".")...); found {
			values[term.Field] = fmt.Sprint(value)
		}
	}
	return (s.request.Namespace == "" || s.request.Namespace == obj.GetNamespace()) &&
		s.labels.Matches(labels.Set(obj.GetLabels())) && s.fields.Matches(values)
}
