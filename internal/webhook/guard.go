// Package webhook lets a set install together with the webhooks and aggregated APIs
// that it serves itself. It sends no request; the function that is passed in does.
package webhook

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// retry is the delay of a wait. No member changes when a webhook begins to answer.
const retry = 5 * time.Second

// Reader returns a live object, or nil if it is missing or there is no way to tell.
type Reader func(ctx context.Context, ref report.Ref, version string) (*unstructured.Unstructured, error)

// Step applies some objects, as a waves.Func does.
type Step = func(ctx context.Context, objs []client.Object) (report.Entries, error)

type member struct {
	ref     report.Ref
	version string
	obj     client.Object
}

// Guard watches over one walk through the desired objects.
type Guard struct {
	scheme *runtime.Scheme
	read   Reader
	size   int

	configurations, services, workloads, extensions []member
	// reached has the workloads that the walk has come to, and whether each is ready.
	reached map[report.Ref]bool
	// starting is the first workload that is there and not ready yet.
	starting *report.Ref
	// held are the configurations that wait, and that later objects must not slip past.
	held []member
	// putOff has the real entries of the configurations that the walk was let past.
	putOff map[report.Ref]report.Entry
}

// Serves reports whether ref can put a webhook or an aggregated API in the way of other objects.
// A Guard has nothing to do for a set without one.
func Serves(ref report.Ref) bool { return IsConfiguration(ref) || isExtension(ref) }

func isExtension(ref report.Ref) bool {
	return object.GroupKind(ref) == object.CRD || object.GroupKind(ref) == object.APIService
}

// NewGuard returns a Guard for desired, whose objects can all be identified.
func NewGuard(scheme *runtime.Scheme, desired []client.Object, read Reader) *Guard {
	g := &Guard{scheme: scheme, read: read, size: len(desired), reached: map[report.Ref]bool{}, putOff: map[report.Ref]report.Entry{}}
	for _, obj := range desired {
		switch m := g.identify(obj); {
		case IsConfiguration(m.ref):
			g.configurations = append(g.configurations, m)
		case object.GroupKind(m.ref) == object.Service:
			g.services = append(g.services, m)
		case runsPods(m.ref):
			g.workloads = append(g.workloads, m)
		case isExtension(m.ref):
			g.extensions = append(g.extensions, m)
		}
	}
	return g
}

func (g *Guard) identify(obj client.Object) member {
	ref, gvk, _ := object.Identify(obj, g.scheme)
	return member{ref, gvk.Version, obj}
}

// Observe returns apply, and notes what it says of the workloads. A walk that does not wait would hide that.
func (g *Guard) Observe(apply Step) Step {
	if len(g.configurations)+len(g.extensions) == 0 {
		return apply
	}
	return func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		entries, err := apply(ctx, objs)
		for i := range entries {
			if e := &entries[i]; runsPods(e.Ref) {
				g.reached[e.Ref] = !e.Waiting && e.Err == nil
				if ref := e.Ref; e.Waiting && e.Action != report.Held && g.starting == nil {
					g.starting = &ref
				}
			}
		}
		return entries, err
	}
}

// Hold is Observe, and also puts off the creation of a webhook configuration that
// would refuse the Pods of its own backend, until those exist.
func (g *Guard) Hold(apply Step) Step {
	apply = g.Observe(apply)
	if len(g.configurations) == 0 {
		return apply
	}
	return func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		entries := make(report.Entries, len(objs))
		var free []client.Object
		for i, obj := range objs {
			if entries[i] = g.wait(ctx, g.identify(obj)); entries[i].Action == "" {
				free = append(free, obj)
			}
		}
		if len(free) == 0 {
			return entries, entries.Err()
		}
		applied, err := apply(ctx, free)
		if len(applied) != len(free) {
			return nil, err
		}
		for i := range entries {
			if entries[i].Action == "" {
				entries[i], applied = applied[0], applied[1:]
			}
		}
		return entries, entries.Err()
	}
}

func pending(ref report.Ref, format string, args ...any) report.Entry {
	return report.Entry{Ref: ref, Action: report.Pending, Waiting: true, RetryAfter: retry, Message: fmt.Sprintf(format, args...)}
}

// wait returns the zero entry if m may be applied.
func (g *Guard) wait(ctx context.Context, m member) report.Entry {
	if !object.IsBuiltIn(m.ref.Group) {
		for _, held := range g.held {
			if slices.ContainsFunc(closedHooks(held.obj), func(h hook) bool { return coversGroup(h, m.ref.Group) }) {
				return pending(m.ref, "it waits for %s, which is to review it", held.ref)
			}
		}
	}
	if !IsConfiguration(m.ref) {
		return report.Entry{}
	}
	backend, err := g.shutsOut(ctx, m)
	if err != nil {
		return fail.Entry(m.ref, fmt.Errorf("finding out whether its webhook has Pods: %w", err))
	}
	if backend == nil {
		return report.Entry{}
	}
	entry := pending(m.ref, "it is created once %s has a Pod, which its webhook would refuse", backend)
	if _, reached := g.reached[*backend]; !reached {
		g.putOff[m.ref] = entry // the backend comes later, so waiting here would be for ever
		return report.Entry{Ref: m.ref, Action: report.Skipped}
	}
	g.held = append(g.held, m)
	return entry
}

// shutsOut returns a backend that could never start if the configuration were created now, or nil.
func (g *Guard) shutsOut(ctx context.Context, configuration member) (*report.Ref, error) {
	if !slices.ContainsFunc(g.workloads, func(w member) bool { return !g.reached[w.ref] }) {
		return nil, nil
	}
	for _, h := range closedHooks(configuration.obj) {
		for _, backend := range g.backends(h) {
			if g.reached[backend.ref] || !coversPods(h, podLabels(backend)) || !coversNamespace(h, backend.ref.Namespace, nil) {
				continue
			}
			if live, err := g.read(ctx, configuration.ref, configuration.version); err != nil || live != nil {
				return nil, err
			}
			live, err := g.read(ctx, backend.ref, backend.version)
			if err != nil {
				return nil, err
			}
			if !awaitsPods(live) {
				continue
			}
			namespace, err := g.read(ctx, object.NamespaceRef(backend.ref.Namespace), "v1")
			if err != nil || coversNamespace(h, backend.ref.Namespace, namespace) {
				return &backend.ref, err
			}
		}
	}
	return nil, nil
}

// backends returns the workloads that h's Service selects.
func (g *Guard) backends(h hook) []member {
	target := h.ClientConfig.Service
	i := slices.IndexFunc(g.services, func(s member) bool {
		return target != nil && s.ref.Namespace == target.Namespace && s.ref.Name == target.Name
	})
	if i < 0 {
		return nil
	}
	selector := labelsAt(g.services[i].obj, "spec", "selector")
	return slices.DeleteFunc(slices.Clone(g.workloads), func(w member) bool {
		return w.ref.Namespace != target.Namespace || len(selector) == 0 || !selector.AsSelector().Matches(podLabels(w))
	})
}

// Explain takes the outcome of the walk. While a workload of the set is starting, a failure
// to reach one of the set's own servers becomes a wait. Any workload counts, since a Job may
// be what gives the webhook its certificate. Once all are ready, it is a failure again.
func (g *Guard) Explain(entries report.Entries, err error) (report.Entries, error) {
	if len(g.putOff) == 0 && (err == nil || g.starting == nil) {
		return entries, err
	}
	for i, e := range entries {
		if own, ok := g.putOff[e.Ref]; ok {
			entries[i] = own
		} else if server := g.unreachable(e); server != "" {
			entries[i] = pending(e.Ref, "%s does not answer, and %s is not ready yet", server, g.starting)
		}
		entries[i].Wave = e.Wave
	}
	if len(entries) == g.size { // else err ended the walk, and is no entry's
		err = entries.Err()
	}
	return entries, err
}

// unreachable names the set's own server that e failed to reach, or returns "". Only the text of the error tells.
func (g *Guard) unreachable(e report.Entry) string {
	if e.Action != report.Failed || e.Err == nil || g.starting == nil {
		return ""
	}
	cause := e.Err.Error()
	for _, configuration := range g.configurations {
		for _, h := range closedHooks(configuration.obj) {
			if name := "webhook " + strconv.Quote(h.Name); strings.Contains(cause, "failed calling "+name) {
				return "the " + name
			}
		}
	}
	for _, m := range g.extensions {
		if object.GroupKind(m.ref) == object.APIService {
			if _, group, _ := strings.Cut(m.ref.Name, "."); group == e.Ref.Group && !report.IsPermanent(e.Err) && !apierrors.IsForbidden(e.Err) {
				return m.ref.String()
			}
		} else if gk, _ := object.Defines(m.obj); gk == object.GroupKind(e.Ref) && strings.Contains(cause, "conversion webhook for") {
			return "the conversion webhook of " + m.ref.Name
		}
	}
	return ""
}
