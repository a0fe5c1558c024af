package applyset

import (
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/witness"
	"github.com/reconcilekit/reconcilekit/report"
)

// rebuild is one search for the members of a set that has lost its record.
type rebuild struct {
	*pass
	witness witness.Witness
	// namespaces are searched one by one for a kind that may not be listed in all.
	namespaces []string

	// mu guards what follows.
	mu         sync.Mutex
	found      record.Scope
	unsearched []string
	failures   report.Entries
}

func (p *pass) rebuildRecord(ctx context.Context) error {
	live, err := p.parent.withManagers(ctx)
	if err != nil {
		return err
	}
	kinds, unknown, err := p.tracker.api.Kinds(ctx)
	if err != nil {
		return fail.On(p.parent.ref, fmt.Errorf("rebuilding its record: %w", err))
	}
	namespaces := sets.New(p.tracker.config.Namespaces...).Insert(p.parent.ref.Namespace)
	for _, m := range p.desired.all {
		namespaces.Insert(m.Ref.Namespace)
		if m.unresolved == nil && !slices.ContainsFunc(kinds, func(res kube.Resource) bool { return res.GroupKind() == m.res.GroupKind() }) {
			kinds = append(kinds, m.res)
		}
	}
	r := &rebuild{pass: p, witness: witness.Read(live, p.marks.id), namespaces: sets.List(namespaces.Delete("")), found: record.Scope{}, unsearched: unknown}
	forEach(p, kinds, func(res kube.Resource) { r.search(ctx, res) })
	if err := r.failures.Err(); err != nil {
		return err
	}
	slices.Sort(r.unsearched)
	p.parent.record.Rebuilt(r.found.Union(p.parent.record.Scope))
	p.past.Unsearched, p.parent.searched = r.unsearched, true
	log.FromContext(ctx).Info("Record rebuilt", "object", p.parent.ref.String(), "pairs", len(r.found), "unsearched", r.unsearched)
	return nil
}

func (r *rebuild) search(ctx context.Context, res kube.Resource) {
	name := res.GroupKind().String()
	err := r.list(ctx, res, "")
	if apierrors.IsForbidden(err) && res.Namespaced {
		searched := 0
		for _, namespace := range r.namespaces {
			if err := r.list(ctx, res, namespace); err == nil {
				searched++
			} else if !apierrors.IsForbidden(err) {
				r.note(res, record.Pair{Kind: res.GroupKind(), Namespace: namespace}.String(), err)
			}
		}
		if searched > 0 && searched >= len(r.tracker.config.Namespaces) && len(r.tracker.config.Namespaces) > 0 {
			return // no member can be anywhere else
		}
		if searched > 0 {
			name += " in other namespaces"
		}
	}
	r.note(res, name, err)
}

// note takes the outcome of a list. A failure of the API server itself will pass, and a later search then
// misses nothing. Any other may last, and must not hold the parent for a kind that it never had.
func (r *rebuild) note(res kube.Resource, what string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case ignoreNotServed(err) == nil || apierrors.IsMethodNotSupported(err) || apierrors.IsNotFound(err):
	case object.IsBuiltIn(res.Group) && !apierrors.IsForbidden(err):
		r.failures = append(r.failures, fail.Entry(r.parent.ref, fmt.Errorf("listing %s to rebuild its record: %w", what, err)))
	default:
		r.unsearched = append(r.unsearched, what)
	}
}

func (r *rebuild) list(ctx context.Context, res kube.Resource, namespace string) error {
	q := kube.Query{Kind: res.GroupKind().WithVersion(""), Namespace: namespace, Options: r.marks.selector()}
	_, err := r.tracker.api.List(ctx, q, func(obj client.Object) {
		if ref := refOf(res.GroupKind(), obj); r.marks.isMember(ref, obj) && !r.mayBeRemnant(ref, obj) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.found.Insert(record.PairOf(ref))
		}
	})
	return err
}

// mayBeRemnant reports whether obj may be what an earlier parent of the same name has left.
func (r *rebuild) mayBeRemnant(ref report.Ref, obj client.Object) bool {
	switch {
	case refersTo(obj, r.marks.parentUID):
		return false
	case r.witness.Present:
		return !record.InDigests(r.witness.Scope, record.PairOf(ref))
	}
	return r.opts.OwnerRefIf != nil
}
