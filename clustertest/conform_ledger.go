package clustertest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

// ledger records the writes of one run. That tells where to look for its
// objects, who made each, and what to put in a report.
type ledger struct {
	cluster   *Cluster
	namespace string
	// activity rises with each change, event and enqueued request.
	activity atomic.Int64

	mu sync.Mutex
	// places are where the run has written: in its own namespace a whole
	// resource, and elsewhere one object.
	places   sets.Set[place]
	versions map[schema.GroupResource]string
	visited  sets.Set[string]
	// byController has the resources that the controller has written to.
	byController sets.Set[schema.GroupResource]
	objects      map[types.UID]*provenance
	panics       []panicked
	stepLog      stepLog
}

type place struct {
	resource        schema.GroupResource
	namespace, name string
}

type provenance struct {
	at              place
	kind            string
	owners          []metav1.OwnerReference
	resourceVersion string
	// versions has each resourceVersion that was seen, oldest first.
	versions []string
	// created and deleted say that the controller or the user asked for it.
	created, deleted, gone bool
	// creation is set if it was the controller that created the object.
	creation *creation
}

// creation is an object that the controller created, as it was stored and as it was sent.
type creation struct {
	object *unstructured.Unstructured
	sent   map[string]any
}

// stepLog is the part of the ledger that is reset at each step.
type stepLog struct {
	history   []string
	writes    []write
	creations []creation
	// byUser has the writes that are not the controller's.
	byUser []userWrite
	// lastErrors has the latest different ones that Reconcile returned, or that the server gave for a write.
	lastErrors []string
	// changes counts the writes that took effect, by object.
	changes map[place]int
}

// write is a request of the controller's.
type write struct {
	Request
	changed bool
}

type userWrite struct {
	Request
	stored *unstructured.Unstructured
}

func newLedger(cluster *Cluster, namespace string) *ledger {
	return &ledger{
		cluster:      cluster,
		namespace:    namespace,
		places:       sets.New[place](),
		versions:     map[schema.GroupResource]string{},
		visited:      sets.New(namespace),
		byController: sets.New[schema.GroupResource](),
		objects:      map[types.UID]*provenance{},
		stepLog:      stepLog{changes: map[place]int{}},
	}
}

func (l *ledger) noteActivity() { l.activity.Add(1) }

func (l *ledger) tapUser(next http.RoundTripper, req *http.Request) (*http.Response, error) {
	if r := describe(req); r.IsWrite() && !incidental(r) {
		return l.send(next, asJSON(req.Context(), req), r, false)
	}
	return next.RoundTrip(req)
}

// send makes a write and records it.
func (l *ledger) send(next http.RoundTripper, req *http.Request, r Request, byController bool) (*http.Response, error) {
	l.mu.Lock()
	l.visited.Insert(r.Namespace) // before its event can come
	if strings.HasPrefix(r.Verb, "delete") {
		l.aboutToDelete(r)
	}
	l.mu.Unlock()
	resp, err := next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	data, err := readBody(resp)
	if err != nil {
		return nil, err
	}
	r.Code = resp.StatusCode
	stored := &unstructured.Unstructured{}
	if stored.UnmarshalJSON(data) != nil || r.Subresource != "" && r.Subresource != "status" {
		stored = &unstructured.Unstructured{} // the reply is not the object
	}
	r.Name = cmp.Or(r.Name, stored.GetName())

	l.mu.Lock()
	defer l.mu.Unlock()
	changed := r.Code < http.StatusMultipleChoices && l.note(req, r, stored, byController)
	if changed {
		l.noteActivity()
	}
	if byController {
		l.byController.Insert(resourceOf(r))
		l.stepLog.add(write{r, changed})
		// The controller may swallow it. That about a Secret might quote a value.
		if message, _ := stored.Object["message"].(string); isRefusal(r.Code) && message != "" && r.Resource != "secrets" {
			l.stepLog.addError(message)
		}
	} else {
		l.stepLog.byUser = append(l.stepLog.byUser, userWrite{r, stored})
	}
	return resp, nil
}

func isRefusal(code int) bool {
	return code == http.StatusBadRequest || code == http.StatusForbidden || code == http.StatusUnprocessableEntity
}

// note records a successful write, and reports whether it changed anything.
func (l *ledger) note(req *http.Request, r Request, stored *unstructured.Unstructured, byController bool) bool {
	at := place{resourceOf(r), r.Namespace, r.Name}
	l.addPlace(at)
	if l.versions[at.resource] == "" {
		afterGroup := strings.TrimPrefix(strings.TrimPrefix(req.URL.Path, "/api/"), "/apis/"+r.Group+"/")
		l.versions[at.resource], _, _ = strings.Cut(afterGroup, "/")
	}
	if stored.GetUID() == "" {
		return true
	}
	known := l.provenance(stored.GetUID())
	if r.Code == http.StatusCreated {
		known.created = true
		l.succeeded(at, stored.GetUID())
		if byController {
			known.creation = &creation{stored, sentBody(req)}
			l.stepLog.creations = append(l.stepLog.creations, *known.creation)
		}
	}
	before := known.resourceVersion
	known.update(at, stored)
	// The update that removes the last finalizer replies with the version that it deleted.
	finalized := stored.GetDeletionTimestamp() != nil && len(stored.GetFinalizers()) == 0
	return before != stored.GetResourceVersion() || r.Verb == "delete" || finalized
}

// addPlace reports whether the place is new.
func (l *ledger) addPlace(at place) bool {
	if at.namespace == l.namespace {
		at.name = ""
	} else if at.name == "" {
		return false
	}
	isNew := !l.places.Has(at)
	l.places.Insert(at)
	return isNew
}

// lookAlsoIn adds a place that somebody else writes to, and reports whether it is new.
func (l *ledger) lookAlsoIn(at place, version string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.versions[at.resource] = version
	return l.addPlace(at)
}

func (p *provenance) update(at place, obj *unstructured.Unstructured) {
	if version := obj.GetResourceVersion(); revision(version) > revision(p.resourceVersion) {
		p.at, p.kind, p.owners = at, obj.GetKind(), obj.GetOwnerReferences()
		p.resourceVersion, p.versions = version, append(p.versions, version)
	}
}

func (l *ledger) provenance(uid types.UID) *provenance {
	if l.objects[uid] == nil {
		l.objects[uid] = &provenance{}
	}
	return l.objects[uid]
}

// sentBody returns nil for a body that is neither JSON nor YAML.
func sentBody(req *http.Request) map[string]any {
	if req.GetBody == nil {
		return nil
	}
	body, err := req.GetBody()
	if err != nil {
		return nil
	}
	defer func() { _ = body.Close() }()
	var content map[string]any
	if data, err := io.ReadAll(body); err != nil || yaml.Unmarshal(data, &content) != nil {
		return nil
	}
	return content
}

func (p *stepLog) add(w write) {
	p.writes = append(p.writes, w)
	p.history = append(p.history, w.String())
	if w.changed {
		key := place{resourceOf(w.Request), w.Namespace, w.Name}
		p.changes[key]++
	}
}

func (l *ledger) remark(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stepLog.remark(fmt.Sprintf(format, args...))
}

func (p *stepLog) remark(text string) { p.history = append(p.history, "-- "+text) }

func (p *stepLog) addError(text string) {
	const most = 4
	others := slices.DeleteFunc(slices.Clone(p.lastErrors), func(other string) bool { return strings.Contains(text, other) })
	if !slices.ContainsFunc(others, func(other string) bool { return strings.Contains(other, text) }) {
		p.lastErrors = append(others[max(0, len(others)+1-most):], text)
	}
}

// failed records the error of a Reconcile.
func (l *ledger) failed(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var caught panicked
	if !errors.As(err, &caught) {
		l.stepLog.addError(err.Error())
	} else if !slices.ContainsFunc(l.panics, func(other panicked) bool { return other.value == caught.value }) {
		l.panics = append(l.panics, caught)
	}
}

func (l *ledger) allPanics() []panicked {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.panics
}

func (l *ledger) resetLog() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stepLog = stepLog{changes: map[place]int{}}
}

// current returns the step's log so far. What its slices hold is never changed.
func (l *ledger) current() stepLog {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.stepLog
	now.changes = nil
	return now
}

// churn returns how many objects this step's writes have changed, and the most changes to one.
func (l *ledger) churn() (objects, most int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range l.stepLog.changes {
		most = max(most, n)
	}
	return len(l.stepLog.changes), most
}

// history returns this step's log with repeats folded, and the middle of a long one cut out.
func (l *ledger) history() []string {
	var lines []string
	for rest := l.current().history; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n] == rest[0] {
			n++
		}
		line := strings.ReplaceAll(rest[0], l.namespace+"/", "")
		if n > 1 {
			line += fmt.Sprintf(", %d times", n)
		}
		lines, rest = append(lines, line), rest[n:]
	}
	const ends = 20
	if cut := len(lines) - 2*ends; cut > 1 {
		lines = slices.Replace(lines, ends, ends+cut, fmt.Sprintf("... %d more ...", cut))
	}
	return lines
}

// isOthersNamespace reports whether the namespace belongs to another test or run.
func (l *ledger) isOthersNamespace(namespace string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cluster.isTestNamespace(namespace) && !l.visited.Has(namespace)
}

// saw records the state of an object of the run, which somebody else may have written.
func (l *ledger) saw(resource schema.GroupResource, obj *unstructured.Unstructured) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.provenance(obj.GetUID()).update(place{resource, obj.GetNamespace(), obj.GetName()}, obj)
}

func (l *ledger) knows(uid types.UID) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.objects[uid] != nil
}

func (l *ledger) origin(obj *unstructured.Unstructured) provenance {
	l.mu.Lock()
	defer l.mu.Unlock()
	return *cmp.Or(l.objects[obj.GetUID()], &provenance{})
}

// whereToLook returns the places, and the API version to ask for in each.
func (l *ledger) whereToLook() ([]place, map[schema.GroupResource]string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.places.UnsortedList(), maps.Clone(l.versions)
}

func (l *ledger) wroteOutsideNamespace() bool {
	places, _ := l.whereToLook()
	return slices.ContainsFunc(places, func(at place) bool { return at.namespace != l.namespace })
}

func (l *ledger) written() []schema.GroupResource {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedFunc(maps.Keys(l.byController), func(a, b schema.GroupResource) int { return cmp.Compare(a.String(), b.String()) })
}
