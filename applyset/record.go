package applyset

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// The KEP's keys on a parent.
const (
	kepID         = keys.ID
	kepTooling    = keys.Tooling
	kepKinds      = "applyset.kubernetes.io/contains-group-kinds"
	kepResources  = "applyset.kubernetes.io/contains-group-resources"
	kepNamespaces = "applyset.kubernetes.io/additional-namespaces"
)

const formatVersion = 1

// record is the parent's annotation for one set.
type record struct {
	Version int    `json:"v"`
	ID      string `json:"id"`
	Tool    string `json:"tool"`
	Target  string `json:"target,omitempty"`
	// Scope has the exact pairs. The KEP's lists give only their product, which could need rights that applying did not.
	Scope map[string][]string `json:"scope"`
}

func parseRecord(text string) (record, scope, error) {
	var r record
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		// The fields of a later format need not fit, and Unmarshal fills those that do.
		return record{Version: r.Version}, nil, errors.New("it is not the JSON that was written")
	}
	if r.Version < 1 || r.ID == "" || r.Tool == "" || r.Scope == nil {
		return r, nil, errors.New("fields are missing")
	}
	s, err := decodeScope(r.Scope)
	return r, s, err
}

func (t *Tracker) recordKey() string { return keys.OnParent("set", t.config.Set) }

// kep reports whether the set is the one that kubectl would see on the parent.
func (t *Tracker) kep() bool { return t.config.Set == "" && t.config.Remote == nil }

func (t *Tracker) target() string {
	if t.config.Remote == nil {
		return ""
	}
	return t.config.Remote.Target
}

// readRecord finds the scope. If a part of the record is damaged, the others stand in for it.
func (s *Set) readRecord(ctx context.Context) error {
	t, annotations := s.tracker, s.parent.GetAnnotations()
	text, present := annotations[t.recordKey()]
	rec, recorded, damage := record{}, scope(nil), errors.New("it is missing")
	if present {
		rec, recorded, damage = parseRecord(text)
	}
	switch {
	case rec.Version > formatVersion:
		return fail.Permanent(s.ref, "annotation %s is in format %d, and this program reads format %d", t.recordKey(), rec.Version, formatVersion)
	case damage != nil:
		rec = record{}
	case rec.Target != t.target():
		return fail.Permanent(s.ref, "its set is in the cluster %q, not %q", cmp.Or(rec.Target, "of the parent"), cmp.Or(t.target(), "of the parent"))
	case rec.ID != s.id:
		return fail.Permanent(s.ref, "annotation %s is for the set %s, not %s; if it was copied from another parent, remove it with the applyset.kubernetes.io keys and the finalizer", t.recordKey(), rec.ID, s.id)
	}

	tool := rec.Tool
	s.recorded = present || slices.Contains(s.parent.GetFinalizers(), keys.Finalizer(t.config.Set))
	if t.kep() {
		id, tooling := s.parent.GetLabels()[kepID], annotations[kepTooling]
		if id != "" && id != s.id {
			return fail.Permanent(s.ref, "label %s is %s, not %s", kepID, id, s.id)
		}
		if i := strings.LastIndex(tooling, "/"); tool == "" && i >= 0 {
			tool = tooling[:i]
		} else if tool == "" {
			tool = tooling
		}
		s.recorded = s.recorded || id != "" || tooling != ""
	}
	if tool != "" && tool != t.name {
		if tool != s.opts.Takeover.Tool {
			return fail.Permanent(s.ref, "%w, %q; take it over, or use a named set", ErrOtherTool, tool)
		}
		s.takingOver = true
	}

	s.mem.mu.Lock()
	remembered := s.mem.scope
	s.mem.mu.Unlock()
	if damage != nil && remembered != nil {
		recorded, damage, s.recorded = remembered, nil, true
	}
	s.scope = recorded.Clone()
	if t.kep() {
		hinted, err := s.addHints(ctx, damage == nil)
		if err != nil {
			return err
		}
		// Erased lists cannot stand in for a record that was there.
		if hinted && (len(s.scope) > 0 || !present && s.takingOver) {
			damage = nil
		}
	}
	if damage != nil && s.recorded {
		return fail.Permanent(s.ref, "the record of its members is damaged (annotation %s: %w); restore it, or remove the set's keys and finalizer from the parent to start anew from the desired objects", t.recordKey(), damage)
	}
	return nil
}

// addHints widens the scope by what only the KEP's lists have, and reports whether they are sound.
func (s *Set) addHints(ctx context.Context, haveRecord bool) (bool, error) {
	annotations := s.parent.GetAnnotations()
	kindList, modern := annotations[kepKinds]
	namespaceList, hasNamespaces := annotations[kepNamespaces]
	if k, n := hints(s.scope, s.ref.Namespace); haveRecord && k == kindList && n == namespaceList {
		return true, nil
	}
	if !modern {
		var present bool
		if kindList, present = annotations[kepResources]; !present {
			return false, nil
		}
	}
	kinds, namespaces, err := parseHints(kindList, namespaceList)
	if err != nil || !hasNamespaces && !s.takingOver {
		return false, nil //nolint:nilerr // unsound lists are an answer; the caller judges the damage
	}
	knownKinds, knownNamespaces := map[string]bool{}, map[string]bool{s.ref.Namespace: true}
	for p := range s.scope {
		knownKinds[p.kind.String()], knownNamespaces[p.namespace] = true, true
	}
	if s.ref.Namespace != "" {
		namespaces = append(namespaces, s.ref.Namespace)
	}
	for _, kind := range kinds {
		var res resource
		if modern {
			res, err = s.resolve(ctx, kind.WithVersion(""))
		} else {
			res, err = s.tracker.api.search(ctx, kind.WithVersion("").GroupVersion(), func(r resource) bool { return r.plural == kind.Kind })
		}
		if errors.Is(err, errNotServed) {
			continue
		}
		if err != nil {
			return false, fail.On(s.ref, err)
		}
		if !res.namespaced {
			s.scope.Insert(pair{kind: res.GroupKind()})
			continue
		}
		if len(namespaces) == 0 {
			return false, nil
		}
		for _, ns := range namespaces {
			if !knownKinds[res.GroupKind().String()] || !knownNamespaces[ns] {
				s.scope.Insert(pair{res.GroupKind(), ns})
			}
		}
	}
	return true, nil
}

// Record widens the parent's record to cover the desired objects, and completes
// a takeover. It sends nothing if the record covers them already. Apply calls it;
// call it yourself to have the record there before you add a finalizer.
//
// A parent that is stale gives report.ErrStale.
func (s *Set) Record(ctx context.Context) error {
	if s.widened {
		return nil
	}
	if err := s.takeOver(ctx); err != nil {
		return err
	}
	wide := s.scope.Clone()
	for p, g := range s.groups {
		// A pair that cannot be listed could never be dropped again.
		if g.wanted && g.err == nil {
			wide.Insert(p)
		}
	}
	if err := s.writeRecord(ctx, wide); err != nil {
		return err
	}
	if !s.mem.confirmed.Load() {
		// Else a pass that runs after the parent is gone would leave a memory behind.
		if err := s.confirm(ctx); err != nil {
			return err
		}
	}
	s.widened = true
	return nil
}

func (s *Set) writeRecord(ctx context.Context, next scope) error {
	t := s.tracker
	text, err := json.Marshal(record{Version: formatVersion, ID: s.id, Tool: t.name, Target: t.target(), Scope: encodeScope(next)})
	if err != nil {
		return fail.On(s.ref, err)
	}
	change := patch.Meta{Annotations: map[string]*string{t.recordKey(): ptr.To(string(text))}}
	if t.kep() {
		kinds, namespaces := hints(next, s.ref.Namespace)
		change.Labels = map[string]*string{kepID: &s.id}
		maps.Copy(change.Annotations, map[string]*string{kepTooling: ptr.To(t.name + "/v1"), kepKinds: &kinds, kepNamespaces: &namespaces, kepResources: nil})
	}
	before := s.parent.GetResourceVersion()
	if err := patch.Send(ctx, t.parents, s.parent, change); errors.Is(err, report.ErrStale) {
		return cmp.Or(s.confirm(ctx), err) // confirm forgets a parent that is gone
	} else if err != nil {
		return err
	}
	s.scope, s.recorded = next, true
	written := before != s.parent.GetResourceVersion()
	if written {
		s.confirming.Do(func() {})
		s.mem.confirmed.Store(true)
	}
	s.mem.mu.Lock()
	defer s.mem.mu.Unlock()
	if written || s.mem.scope == nil {
		s.mem.scope = next
	}
	return nil
}

// confirm makes sure, once in a pass, that the parent in hand is the one on the
// server. It comes before any write to a member, and before any list that may lead to a delete.
func (s *Set) confirm(ctx context.Context) error {
	s.confirming.Do(func() {
		live := &metav1.PartialObjectMetadata{}
		live.SetGroupVersionKind(s.kind)
		err := s.tracker.parents.Get(ctx, client.ObjectKeyFromObject(s.parent), live)
		switch {
		case apierrors.IsNotFound(err) || err == nil && live.UID != s.parent.GetUID():
			s.tracker.forget(s.id, s.parent.GetUID())
			s.stale = fail.On(s.ref, report.ErrStale)
		case err != nil:
			s.stale = fail.On(s.ref, fmt.Errorf("reading the parent: %w", err))
		case !object.SameButForStatus(s.parent, live):
			s.stale = fail.On(s.ref, report.ErrStale)
		default:
			s.mem.confirmed.Store(true)
		}
	})
	return s.stale
}

// Erase removes the record from the parent, unless that is being deleted, and
// frees what is remembered. [Set.Dropped] must have found the set empty.
func (s *Set) Erase(ctx context.Context) error {
	if len(s.scope) > 0 {
		return fail.On(s.ref, fmt.Errorf("its set may still have members, such as a %s", sorted(s.scope)[0]))
	}
	if s.parent.GetDeletionTimestamp() == nil {
		change := patch.Meta{Annotations: map[string]*string{s.tracker.recordKey(): nil}}
		if s.tracker.kep() {
			change.Labels = map[string]*string{kepID: nil}
			maps.Copy(change.Annotations, map[string]*string{kepTooling: nil, kepKinds: nil, kepNamespaces: nil, kepResources: nil})
		}
		if err := patch.Send(ctx, s.tracker.parents, s.parent, change); err != nil {
			return err
		}
	}
	s.tracker.forget(s.id, s.parent.GetUID())
	return nil
}
