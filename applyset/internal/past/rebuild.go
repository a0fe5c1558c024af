package past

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
	"github.com/reconcilekit/reconcilekit/applyset/internal/marks"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/parallel"
	"github.com/reconcilekit/reconcilekit/internal/witness"
	"github.com/reconcilekit/reconcilekit/report"
)

// search is one search for the members of a set that has lost its record.
type search struct {
	api     kube.API
	marks   *marks.Set
	witness witness.Witness
	// allowed, if any, are the only namespaces that can have a member.
	allowed []string
	// namespaces are searched one by one for a kind that may not be listed in all.
	namespaces []string

	// mu guards what follows.
	mu         sync.Mutex
	found      record.Scope
	unsearched []string
	failures   report.Entries
}

func (r *Reader) rebuildRecord(ctx context.Context) error {
	live, err := r.Parent.WithManagers(ctx)
	if err != nil {
		return err
	}
	kinds, unknown, err := r.API.Kinds(ctx)
	if err != nil {
		return fail.On(r.Parent.Ref, fmt.Errorf("rebuilding its record: %w", err))
	}
	namespaces := sets.New(r.Namespaces...).Insert(r.Parent.Ref.Namespace)
	for _, m := range r.Desired.All {
		namespaces.Insert(m.Ref.Namespace)
		discovered := slices.ContainsFunc(kinds, func(res kube.Resource) bool { return res.GroupKind() == m.Resource.GroupKind() })
		if m.Unresolved == nil && !discovered {
			kinds = append(kinds, m.Resource)
		}
	}
	s := &search{
		api:        r.API,
		marks:      r.Marks,
		witness:    witness.Read(live, r.Marks.ID),
		allowed:    r.Namespaces,
		namespaces: sets.List(namespaces.Delete("")),
		found:      record.Scope{},
		unsearched: unknown,
	}
	parallel.Each(r.Concurrency, kinds, func(res kube.Resource) { s.searchKind(ctx, res) })
	if err := s.failures.Err(); err != nil {
		return err
	}
	slices.Sort(s.unsearched)
	r.Parent.Rebuilt(s.found)
	r.Findings.Unsearched = s.unsearched
	log.FromContext(ctx).Info("Record rebuilt", "object", r.Parent.Ref.String(), "pairs", len(s.found), "unsearched", s.unsearched)
	return nil
}

func (s *search) searchKind(ctx context.Context, res kube.Resource) {
	name := res.GroupKind().String()
	err := s.list(ctx, res, "")
	if apierrors.IsForbidden(err) && res.Namespaced {
		searched := 0
		for _, namespace := range s.namespaces {
			if err := s.list(ctx, res, namespace); err == nil {
				searched++
			} else if !apierrors.IsForbidden(err) {
				s.note(res, record.Pair{Kind: res.GroupKind(), Namespace: namespace}.String(), err)
			}
		}
		if searched > 0 && searched >= len(s.allowed) && len(s.allowed) > 0 {
			return // no member can be anywhere else
		}
		if searched > 0 {
			name += " in other namespaces"
		}
	}
	s.note(res, name, err)
}

// note takes the outcome of a list. A failure of the API server itself will pass, and a later search then
// misses nothing. Any other may last, and must not hold the parent for a kind that it never had.
func (s *search) note(res kube.Resource, what string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case kube.IgnoreNotServed(err) == nil || apierrors.IsMethodNotSupported(err) || apierrors.IsNotFound(err):
	case object.IsBuiltIn(res.Group) && !apierrors.IsForbidden(err):
		s.failures = append(s.failures, fail.Entry(s.marks.Owner.Ref, fmt.Errorf("listing %s to rebuild its record: %w", what, err)))
	default:
		s.unsearched = append(s.unsearched, what)
	}
}

func (s *search) list(ctx context.Context, res kube.Resource, namespace string) error {
	q := kube.Query{Kind: res.GroupKind().WithVersion(""), Namespace: namespace, Options: marks.Selector(s.marks.ID)}
	_, err := s.api.List(ctx, q, func(obj client.Object) {
		if ref := object.RefOf(res.GroupKind(), obj); s.marks.Has(ref, obj) && !s.mayBeRemnant(ref, obj) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.found.Insert(record.PairOf(ref))
		}
	})
	return err
}

// mayBeRemnant reports whether obj may be what an earlier parent of the same name has left.
func (s *search) mayBeRemnant(ref report.Ref, obj client.Object) bool {
	switch {
	case s.marks.Owner.Owns(obj):
		return false
	case s.witness.Present:
		return !record.InDigests(s.witness.Scope, record.PairOf(ref))
	}
	return s.marks.Owner.If != nil
}
