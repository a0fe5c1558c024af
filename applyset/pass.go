package applyset

import (
	"cmp"
	"context"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/applyset/internal/protect"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/parallel"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file has the phases of a pass: record, protect, apply, and the check before a prune.

// record puts the pairs of the desired objects in the parent's record.
func (s *Set) record(ctx context.Context) error {
	if s.recorded {
		return nil
	}
	wanted := record.Scope{}
	for pair, g := range s.view.Groups {
		// A pair that cannot be listed could never be dropped again.
		if g.Wanted() && g.Err == nil {
			wanted.Insert(pair)
		}
	}
	rec := s.parent.Record
	if err := rec.CheckSize(rec.Scope.Union(wanted)); err != nil {
		return fail.Permanent(s.parent.Ref, "%w", err)
	}
	taken, err := s.takeOver(ctx)
	if err != nil {
		return err
	}
	if err := s.extendRecord(ctx, wanted.Union(taken), s.Finalizer); err != nil {
		return err
	}
	// Without this, a pass that runs after the parent is gone would leave a cache behind.
	if !s.parent.Cache.Confirmed.Load() && !s.tracker.hearsOfDeletion(ctx, s.parent.Ref, s.marks.Owner.UID) {
		if err := s.parent.Confirm(ctx); err != nil {
			return err
		}
	}
	s.parent.Cache.Confirmed.Store(true)
	s.recorded = true
	return nil
}

// takeOver returns the pairs in which it has made members.
func (s *Set) takeOver(ctx context.Context) (record.Scope, error) {
	strays, err := s.takeover.Begin(ctx)
	if err == nil && len(strays) > 0 {
		err = s.extendRecord(ctx, strays, "")
	}
	if err != nil {
		return nil, err
	}
	return s.takeover.Take(ctx)
}

// extendRecord is the only way in which pairs get into the record.
func (s *Set) extendRecord(ctx context.Context, pairs record.Scope, finalizer string) error {
	recorded := s.parent.Record.Scope
	if err := s.inventory.ReleaseRemnants(ctx, pairs.Difference(recorded)); err != nil {
		return err
	}
	return s.parent.Write(ctx, recorded.Union(pairs), finalizer, s.Annotations)
}

// protect returns an entry for each failure.
func (s *Set) protect(ctx context.Context) report.Entries {
	failures := protect.Protector{View: s.view, Notes: s.notes, Inventory: s.inventory, Recorded: s.recorded}.Run(ctx)
	s.protected, s.failed = true, s.failed || len(failures) > 0
	return failures
}

// beginApplies goes through the earlier phases for a caller that has not.
func (s *Set) beginApplies(ctx context.Context) error {
	if err := s.record(ctx); err != nil {
		return err
	}
	if !s.protected {
		s.unprotected = map[report.Ref]error{}
		for _, failure := range s.protect(ctx) {
			s.unprotected[failure.Ref] = failure.Err
		}
	}
	s.parent.BeginApplies()
	return nil
}

// run gives each object its turn. Those that need no request are answered at once.
func (s *Set) run(ctx context.Context, objs []client.Object, turn decide.Turn, dryRun bool) (report.Entries, error) {
	if !dryRun {
		if err := s.beginApplies(ctx); err != nil {
			return nil, err
		}
	}
	entries := make(report.Entries, len(objs))
	var busy []*members.Member
	position := map[*members.Member]int{}
	for i, obj := range objs {
		m, err := s.desired.Find(obj)
		if _, twice := position[m]; twice {
			err = fail.Permanent(m.Ref, "it is in the list twice")
		}
		if err != nil {
			return nil, err
		}
		var known bool
		if entries[i], known = s.fromCache(m, turn, dryRun); !known {
			position[m], busy = i, append(busy, m)
		}
	}
	parallel.Each(s.tracker.config.Concurrency, busy, func(m *members.Member) {
		entries[position[m]] = s.converge(ctx, m, turn, dryRun)
	})
	if err := s.parent.Stale(); err != nil {
		return nil, err
	}
	s.settleProvisional(entries)
	if dryRun {
		return entries, entries.Err()
	}
	for i := range entries {
		e := &entries[i]
		s.failed = s.failed || e.Action == report.Failed
		if len(s.unprotected) > 0 {
			e.Err = cmp.Or(e.Err, s.unprotected[e.Ref])
		}
	}
	return entries, entries.Err()
}

// settleProvisional lets a new object that has no status yet hold the prune, or the rest of an incomplete list, if it is going to get one.
func (s *Set) settleProvisional(entries report.Entries) {
	isWaitedFor := sync.OnceValue(func() bool { return s.opts.Incomplete || len(s.view.Undesired()) > 0 })
	for i := range entries {
		e := &entries[i]
		if e.Provisional == 0 {
			continue
		}
		m := s.desired.Get(e.Ref)
		crd := s.desired.CRD(m.GVK.GroupKind())
		if !m.Resource.HasStatus && (crd == nil || !object.HasStatusSubresource(crd, m.GVK.Version)) {
			e.Provisional = 0
		} else if isWaitedFor() {
			object.AwaitStatus(e)
		}
	}
}

// mayPrune makes sure that the desired list can be relied on, and that the record covers it.
func (s *Set) mayPrune(ctx context.Context) error {
	if s.opts.Incomplete {
		return fail.Permanent(s.parent.Ref, "nothing is pruned while the desired list is incomplete")
	}
	for _, m := range s.desired.All {
		if m.Err != nil && !m.AwaitsCRD() {
			return fail.Both(m.Ref, m.Err, fail.Permanent(m.Ref, "nothing is pruned while this stands"))
		}
	}
	if s.failed {
		return fail.On(s.parent.Ref, errors.New("nothing is pruned after a failed apply or protection"))
	}
	return s.record(ctx)
}

// liveAs returns the live object in that version. Do not modify it.
func (s *Set) liveAs(ctx context.Context, m *members.Member, gvk schema.GroupVersionKind) (*unstructured.Unstructured, error) {
	if m.Fresh && m.Cached.Live != nil && m.Cached.Live.GroupVersionKind() == gvk {
		return m.Cached.Live, nil
	}
	res, err := s.kinds.Lookup(ctx, gvk)
	if err != nil {
		return nil, err
	}
	live, err := s.kinds.Get(ctx, res, m.Ref.Namespace, m.Ref.Name)
	if err == nil && live == nil {
		err = apierrors.NewNotFound(res.GVR().GroupResource(), m.Ref.Name)
	}
	if err == nil && m.Fresh && m.Cached.Version == live.GetResourceVersion() && gvk.GroupKind() != object.Secret {
		entry := *m.Cached
		entry.Live = live
		s.parent.Cache.Put(&m.State, &entry)
	}
	return live, err
}
