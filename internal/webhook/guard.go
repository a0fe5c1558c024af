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

type member struct {
	ref     report.Ref
	version string
	obj     client.Object
}

// Guard serves one walk through the desired objects. Call [Guard.Before] for each object that is
// due, [Guard.After] with the entries of each apply or repair, and [Guard.Explain] at the end.
// It is not safe for concurrent use.
type Guard struct {
	scheme *runtime.Scheme
	read   Reader
	size   int

	configurations, services, workloads, extensions []member
	// ready has the workloads that the walk has come to, and whether each is ready.
	ready map[report.Ref]bool
	// starting is the first workload that exists and is not ready yet.
	starting *report.Ref
	// held are the configurations that wait. The custom resources that they review wait with them.
	held []member
	// putOff has the configurations whose backend comes later in the walk, each with the entry
	// to report for it. The walk itself was told that they were skipped, so that it goes on.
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
	g := &Guard{scheme: scheme, read: read, size: len(desired), ready: map[report.Ref]bool{}, putOff: map[report.Ref]report.Entry{}}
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

// Before returns the entry to give the walk in place of applying obj, or false if obj may be applied now.
// It holds back a new webhook configuration that would keep the Pods of its own backend from starting, and the
// custom resources that such a configuration is to review.
func (g *Guard) Before(ctx context.Context, obj client.Object) (report.Entry, bool) {
	if len(g.configurations) == 0 {
		return report.Entry{}, false
	}
	m := g.identify(obj)
	if !object.IsBuiltIn(m.ref.Group) {
		for _, held := range g.held {
			if slices.ContainsFunc(closedHooks(held.obj), func(h hook) bool { return coversGroup(h, m.ref.Group) }) {
				return object.Pending(m.ref, "it waits for "+held.ref.String()+", which is to review it", retry), true
			}
		}
	}
	if !IsConfiguration(m.ref) {
		return report.Entry{}, false
	}
	entry, backend := g.awaitBackend(ctx, m)
	if !entry.Waiting {
		return entry, entry.Err != nil
	}
	if _, reached := g.ready[backend]; !reached {
		g.putOff[m.ref] = entry // the backend comes later, so waiting here would be for ever
		return report.Entry{Ref: m.ref, Action: report.Skipped}, true
	}
	g.held = append(g.held, m)
	return entry, true
}

// After notes which workloads are ready. It needs the entries as the apply or the
// repair gave them, since a walk that does not wait clears their Waiting.
func (g *Guard) After(entries report.Entries) {
	if len(g.configurations)+len(g.extensions) == 0 {
		return
	}
	for _, e := range entries {
		if !runsPods(e.Ref) {
			continue
		}
		g.ready[e.Ref] = !e.Waiting && e.Err == nil
		if e.Waiting && e.Action != report.Held && g.starting == nil {
			g.starting = &e.Ref
		}
	}
}

// CatchUp applies the configurations that were put off and need not wait any longer. [Guard.Explain]
// reports the outcome. It is for a caller whose Reader knows an object only once the walk has come to it.
func (g *Guard) CatchUp(ctx context.Context, apply func(context.Context, client.Object) report.Entry) {
	for _, m := range g.configurations {
		if g.putOff[m.ref].Action != report.Pending {
			continue
		}
		entry, _ := g.awaitBackend(ctx, m)
		if entry.Action == "" {
			entry = apply(ctx, m.obj)
		}
		g.putOff[m.ref] = entry
	}
}

// awaitBackend returns the zero entry if the configuration may be applied. If it
// waits, the second result is the backend whose Pods it would keep from starting.
func (g *Guard) awaitBackend(ctx context.Context, configuration member) (report.Entry, report.Ref) {
	if !slices.ContainsFunc(g.workloads, func(w member) bool { return !g.ready[w.ref] }) {
		return report.Entry{}, report.Ref{}
	}
	for _, h := range closedHooks(configuration.obj) {
		for _, backend := range g.backends(serviceOf(h)) {
			stage := lastStageReviewed(h, backend)
			if g.ready[backend.ref] || stage == noStage {
				continue
			}
			shut, err := g.shutsOut(ctx, configuration, h, backend, stage)
			switch {
			case err != nil:
				return fail.Entry(configuration.ref, fmt.Errorf("finding out whether its webhook has Pods: %w", err)), report.Ref{}
			case shut && stage == created:
				const message = "it is created once %s has a Pod, which its webhook would refuse"
				return object.Pending(configuration.ref, fmt.Sprintf(message, backend.ref), retry), backend.ref
			case shut:
				const message = "it is created once %s has a ready Pod, which its webhook would keep from starting"
				return object.Pending(configuration.ref, fmt.Sprintf(message, backend.ref), retry), backend.ref
			}
		}
	}
	return report.Entry{}, report.Ref{}
}

// shutsOut reports whether no Pod of the backend could reach the stage if the configuration, which has h, were created now.
func (g *Guard) shutsOut(ctx context.Context, configuration member, h hook, backend member, stage podStage) (bool, error) {
	if !coversNamespace(h, backend.ref.Namespace, nil) {
		return false, nil
	}
	if live, err := g.read(ctx, configuration.ref, configuration.version); err != nil || live != nil {
		return false, err
	}
	if live, err := g.read(ctx, backend.ref, backend.version); err != nil || !awaitsPods(live, stage) {
		return false, err
	}
	namespace, err := g.read(ctx, object.NamespaceRef(backend.ref.Namespace), "v1")
	return coversNamespace(h, backend.ref.Namespace, namespace), err
}

// backends returns the workloads that a Service of the set selects.
func (g *Guard) backends(service client.ObjectKey) []member {
	i := slices.IndexFunc(g.services, func(s member) bool {
		return s.ref.Namespace == service.Namespace && s.ref.Name == service.Name
	})
	if i < 0 {
		return nil
	}
	selector := labelsAt(g.services[i].obj, "spec", "selector")
	return slices.DeleteFunc(slices.Clone(g.workloads), func(w member) bool {
		return w.ref.Namespace != service.Namespace || len(selector) == 0 || !selector.AsSelector().Matches(podLabels(w))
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
		} else if server, service := g.unreachable(e); server != "" {
			message := fmt.Sprintf("%s does not answer, and %s is not ready yet", server, g.unready(service))
			entries[i] = object.Pending(e.Ref, message, retry)
		}
		entries[i].Wave = e.Wave
	}
	if len(entries) == g.size { // with fewer entries, err ended the walk and must be kept
		err = entries.Err()
	}
	return entries, err
}

// unready returns a workload behind the Service that is not ready, or else the first one that is starting.
func (g *Guard) unready(service client.ObjectKey) report.Ref {
	for _, backend := range g.backends(service) {
		if !g.ready[backend.ref] {
			return backend.ref
		}
	}
	return *g.starting
}

// unreachable names the set's own server that e failed to reach, or returns "". service is empty for a webhook with a URL.
func (g *Guard) unreachable(e report.Entry) (server string, service client.ObjectKey) {
	if e.Action != report.Failed || e.Err == nil || g.starting == nil {
		return "", service
	}
	if name := fail.UnansweredBy(e.Err); name != "" {
		for _, configuration := range g.configurations {
			for _, h := range closedHooks(configuration.obj) {
				if h.Name == name {
					return "the webhook " + strconv.Quote(name), serviceOf(h)
				}
			}
		}
	}
	for _, m := range g.extensions {
		if object.GroupKind(m.ref) == object.APIService {
			_, group, _ := strings.Cut(m.ref.Name, ".")
			if group == e.Ref.Group && !report.IsPermanent(e.Err) && !apierrors.IsForbidden(e.Err) && fail.DeniedBy(e.Err) == "" {
				return m.ref.String(), serviceAt(m.obj, "spec", "service")
			}
		} else if gk, _ := object.Defines(m.obj); gk == object.GroupKind(e.Ref) && fail.IsConversionFailure(e.Err) {
			return "the conversion webhook of " + m.ref.Name, serviceAt(m.obj, "spec", "conversion", "webhook", "clientConfig", "service")
		}
	}
	return "", service
}
