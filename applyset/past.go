package applyset

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/status"
	"github.com/reconcilekit/reconcilekit/internal/witness"
	"github.com/reconcilekit/reconcilekit/report"
)

// Past is for a caller that keeps state of its own on the parent, which shares the fate of
// the record. Store what follows from it through Set.Annotations: once the record is written, the signs are gone.
type Past struct {
	// Erased means that the parent was synced before, and has lost its record, as by kubectl replace.
	Erased bool
	// Unsearched names what could not be searched for the members of a lost record.
	Unsearched []string
	// Copied means that the parent has another one's record, as a clone does. It gets a set of its own.
	Copied bool
	// RestoredFrom is that other parent, if its members were restored along with this one.
	RestoredFrom report.Ref
	// SentIDLabel means that a member has the parent's ID label in a template or selector.
	SentIDLabel bool
}

// evidence is how sure it is that a parent was synced before.
type evidence int

const (
	noEvidence evidence = iota
	// likely is enough to refrain from something, and never to delete.
	likely
	certain
)

// syncedBefore says whether the set was ever recorded on this very parent. It lists the
// pairs that are given, if the parent itself does not tell.
func (p *pass) syncedBefore(ctx context.Context, pairs record.Scope) (evidence, error) {
	if p.parent.record.Present || p.cache.Scope() != nil {
		return certain, nil
	}
	live, err := p.parent.withManagers(ctx)
	if err != nil {
		return noEvidence, err
	}
	if witness.Read(live, p.marks.id).Present {
		return certain, nil
	}
	// The entry is missing if an earlier release has synced the parent, or its managedFields were cleared.
	if p.wasReady() {
		return certain, nil
	}
	for _, pair := range record.Sorted(pairs) {
		if found, err := p.hasOwnMember(ctx, pair); err != nil || found {
			return likely, err
		}
	}
	return noEvidence, nil
}

// wasReady reports whether the status, which outlasts a replace, has a Kit's condition that no other set can account for.
func (p *pass) wasReady() bool {
	for key := range p.parent.obj.GetAnnotations() {
		if keys.IsOnParent(key) {
			return false
		}
	}
	return status.WasReady(p.parent.obj)
}

// hasOwnMember looks for one that was applied for this parent, and not for an earlier one of its name.
// A takeover marks members before the record is written, so only an apply counts.
func (p *pass) hasOwnMember(ctx context.Context, pair record.Pair) (found bool, _ error) {
	born := p.parent.obj.GetCreationTimestamp()
	err := p.listLabelled(ctx, pair, p.marks.id, func(ref report.Ref, obj client.Object) {
		itsOwn := refersTo(obj, p.marks.parentUID) || !born.After(obj.GetCreationTimestamp().Time)
		found = found || itsOwn && p.marks.isMember(ref, obj) && object.HasAnnotation(obj, digestKey)
	})
	return found, err
}

// listLabelled passes over a kind that is forbidden or not served, which is left for its objects to report.
// So is any failure of a kind that the set may have to bring up.
func (p *pass) listLabelled(ctx context.Context, pair record.Pair, set string, visit func(report.Ref, client.Object)) error {
	q := kube.Query{Kind: pair.Kind.WithVersion(""), Namespace: pair.Namespace, Options: marks{id: set}.selector()}
	_, err := p.tracker.api.List(ctx, q, func(obj client.Object) { visit(refOf(pair.Kind, obj), obj) })
	if ignoreNotServed(err) != nil && !apierrors.IsForbidden(err) && object.IsBuiltIn(pair.Kind.Group) {
		return fail.On(p.parent.ref, fmt.Errorf("listing %s: %w", pair, err))
	}
	return nil
}

// recoverRecord comes before the cluster is observed.
func (p *pass) recoverRecord(ctx context.Context) error {
	rec := p.parent.record
	if rec.OtherTool() || p.marks.parentUID == "" {
		return nil
	}
	if rec.Present && rec.Known() {
		if p.parent.hasOlderRecord() {
			return p.rebuildRecord(ctx)
		}
		return nil
	}
	synced, err := p.syncedBefore(ctx, nil)
	if err != nil {
		return err
	}
	p.past.Erased = !rec.Present && synced == certain
	if !rec.Known() && (rec.Exists || synced == certain) {
		return p.rebuildRecord(ctx)
	}
	return nil
}

// completePast comes after that. It sends no request for a new parent, which has shown no member.
func (p *pass) completePast(ctx context.Context) error {
	rec := p.parent.record
	p.past.SentIDLabel, p.past.Copied = p.cache.SendsIDLabel.Load(), rec.CopiedFrom != ""
	if rec.Present || p.past.Erased || p.marks.parentUID == "" {
		return nil
	}
	inhabited := record.Scope{}
	for _, ref := range (inventory{p}).undesired() {
		inhabited.Insert(record.PairOf(ref))
	}
	for pair, g := range p.groups {
		if slices.ContainsFunc(g.members, func(m *member) bool { return m.Exists }) {
			inhabited.Insert(pair)
		}
	}
	synced, err := p.syncedBefore(ctx, inhabited)
	p.past.Erased = synced != noEvidence
	if err == nil && p.past.Copied {
		p.past.RestoredFrom, err = p.restoredFrom(ctx)
	}
	return err
}

// restoredFrom looks for an object that has the marks of the set whose record was copied, also in that record's
// kinds, as this pass may have only some of the desired objects. A member of a parent that is still there does not count.
func (p *pass) restoredFrom(ctx context.Context) (report.Ref, error) {
	from, pairs := p.parent.record.CopiedFrom, sets.KeySet(p.groups)
	for pair := range p.parent.record.CopiedScope {
		pairs.Insert(record.Pair{Kind: pair.Kind, Namespace: p.parent.ref.Namespace})
	}
	for _, pair := range record.Sorted(pairs) {
		var marker keys.Marker
		moved := false
		err := p.listLabelled(ctx, pair, from, func(ref report.Ref, obj client.Object) {
			// What a controller has copied the marks to has another kind or name.
			if found := keys.ReadMarker(obj); found.Set == from && found.Self.Kind == ref.Kind && found.Self.Name == ref.Name && !moved {
				marker, moved = found, found.Self != ref
			}
		})
		if err == nil && marker.Set != "" && !moved {
			moved, err = p.isAbandoned(ctx, marker)
		}
		if err != nil || moved {
			return marker.Parent, err
		}
	}
	return report.Ref{}, nil
}

// isAbandoned reports whether the marker is of a set that this Tracker would have, and whose parent is gone.
// Another Tracker's set may have its parent in another cluster.
func (p *pass) isAbandoned(ctx context.Context, marker keys.Marker) (bool, error) {
	t, gk := p.tracker, object.GroupKind(marker.Parent)
	confined := t.config.Remote == nil && len(t.config.Namespaces) > 0 && marker.Parent.Namespace != ""
	if t.id(marker.Parent) != marker.Set || confined && !slices.Contains(t.config.Namespaces, marker.Parent.Namespace) {
		return false, nil
	}
	old := &metav1.PartialObjectMetadata{}
	old.SetGroupVersionKind(p.parent.kind)
	if gk != p.parent.kind.GroupKind() {
		mapping, err := t.parents.RESTMapper().RESTMapping(gk)
		if err != nil {
			return false, nil // a kind that cannot be found shows nothing
		}
		old.SetGroupVersionKind(mapping.GroupVersionKind)
	}
	err := t.parents.Get(ctx, client.ObjectKey{Namespace: marker.Parent.Namespace, Name: marker.Parent.Name}, old)
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return false, fmt.Errorf("looking for %s: %w", marker.Parent, err)
	}
	return apierrors.IsNotFound(err) && !kube.IsNoResource(err), nil
}
