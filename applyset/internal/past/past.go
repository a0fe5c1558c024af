// Package past finds out what a parent's record cannot tell: whether the parent was synced
// before, where the members of a lost record are, and whose record a copy is.
package past

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/marks"
	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/applyset/internal/observe"
	"github.com/reconcilekit/reconcilekit/applyset/internal/parent"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/status"
	"github.com/reconcilekit/reconcilekit/internal/witness"
	"github.com/reconcilekit/reconcilekit/report"
)

// Findings are documented as applyset.Past.
type Findings struct {
	Erased         bool
	Unsearched     []string
	Copied         bool
	RestoredFrom   report.Ref
	SentIDLabel    bool
	EarlierRelease bool
}

// Reader looks into one parent's past.
type Reader struct {
	API     kube.API
	Parent  *parent.Parent
	Marks   *marks.Set
	Desired *members.List
	// Namespaces, if any, are the only ones in the members' cluster that may be read. Remote means that the parent is in another.
	Namespaces  []string
	Remote      bool
	Concurrency int

	Findings Findings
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
func (r *Reader) syncedBefore(ctx context.Context, pairs record.Scope) (evidence, error) {
	if r.Parent.Record.Present || r.Parent.Cache.Scope() != nil {
		return certain, nil
	}
	live, err := r.Parent.WithManagers(ctx)
	if err != nil {
		return noEvidence, err
	}
	if witness.Read(live, r.Marks.ID).Present {
		return certain, nil
	}
	// The entry is missing if an earlier release has synced the parent, or its managedFields were cleared.
	if r.wasReady() {
		return certain, nil
	}
	for _, pair := range record.Sorted(pairs) {
		if found, err := r.hasOwnMember(ctx, pair); err != nil || found {
			return likely, err
		}
	}
	return noEvidence, nil
}

// MayHaveSynced reports whether there is any sign that the set was recorded on this parent. It may list the pairs.
func (r *Reader) MayHaveSynced(ctx context.Context, pairs record.Scope) (bool, error) {
	synced, err := r.syncedBefore(ctx, pairs)
	return synced != noEvidence, err
}

// wasReady reports whether the status, which outlasts a replace, has a Kit's condition that no other set can account for.
func (r *Reader) wasReady() bool {
	for key := range r.Parent.Object.GetAnnotations() {
		if keys.IsOnParent(key) {
			return false
		}
	}
	return status.WasReady(r.Parent.Object)
}

// hasOwnMember looks for one that was applied for this parent, and not for an earlier one of its name.
// A takeover marks members before the record is written, so only a set's apply counts, and not one by package apply.
func (r *Reader) hasOwnMember(ctx context.Context, pair record.Pair) (found bool, _ error) {
	born := r.Parent.Object.GetCreationTimestamp()
	err := r.listLabelled(ctx, pair, r.Marks.ID, func(ref report.Ref, obj client.Object) {
		itsOwn := r.Marks.Owner.Owns(obj) || !born.After(obj.GetCreationTimestamp().Time)
		_, appliedAlone := keys.SignedFor(ref, obj)
		found = found || itsOwn && r.Marks.Has(ref, obj) && object.HasAnnotation(obj, keys.Applied) && !appliedAlone
	})
	return found, err
}

// listLabelled passes over a kind that is forbidden or not served, which is left for its objects to report.
// So is any failure of a kind that the set may have to bring up.
func (r *Reader) listLabelled(ctx context.Context, pair record.Pair, set string, visit func(report.Ref, client.Object)) error {
	q := kube.Query{Kind: pair.Kind.WithVersion(""), Namespace: pair.Namespace, Options: marks.Selector(set)}
	_, err := r.API.List(ctx, q, func(obj client.Object) { visit(object.RefOf(pair.Kind, obj), obj) })
	if kube.IgnoreNotServed(err) != nil && !apierrors.IsForbidden(err) && object.IsBuiltIn(pair.Kind.Group) {
		return fail.On(r.Parent.Ref, fmt.Errorf("listing %s: %w", pair, err))
	}
	return nil
}

// RecoverRecord rebuilds a record that is lost, damaged or out of date. It comes before the cluster is observed.
func (r *Reader) RecoverRecord(ctx context.Context) error {
	rec := r.Parent.Record
	if rec.OtherTool() || r.Marks.Owner.UID == "" {
		return nil
	}
	if rec.Present && rec.Known() {
		if r.Parent.HasOlderRecord() {
			return r.rebuildRecord(ctx)
		}
		return nil
	}
	synced, err := r.syncedBefore(ctx, nil)
	if err != nil {
		return err
	}
	r.Findings.Erased = !rec.Present && synced == certain
	if !rec.Known() && (rec.Exists || synced == certain) {
		return r.rebuildRecord(ctx)
	}
	return nil
}

// Complete fills in the findings once the cluster was observed. It sends no request for a new parent, which has shown no member.
func (r *Reader) Complete(ctx context.Context, view *observe.View) error {
	rec := r.Parent.Record
	r.Findings.SentIDLabel, r.Findings.Copied = r.Parent.Cache.SendsIDLabel.Load(), rec.CopiedFrom != ""
	r.Findings.EarlierRelease = rec.ByEarlierRelease
	if rec.Present || r.Findings.Erased || r.Marks.Owner.UID == "" {
		return nil
	}
	inhabited := record.Scope{}
	for _, ref := range view.Undesired() {
		inhabited.Insert(record.PairOf(ref))
	}
	for pair, g := range view.Groups {
		if slices.ContainsFunc(g.Members, func(m *members.Member) bool { return m.Exists }) {
			inhabited.Insert(pair)
		}
	}
	var err error
	r.Findings.Erased, err = r.MayHaveSynced(ctx, inhabited)
	if err == nil && r.Findings.Copied {
		r.Findings.RestoredFrom, err = r.restoredFrom(ctx, sets.KeySet(view.Groups))
	}
	return err
}

// restoredFrom looks for an object that has the marks of the set whose record was copied, also in that record's
// kinds, as this pass may have only some of the desired objects. A member of a parent that is still there does not count.
func (r *Reader) restoredFrom(ctx context.Context, pairs record.Scope) (report.Ref, error) {
	from := r.Parent.Record.CopiedFrom
	for pair := range r.Parent.Record.CopiedScope {
		pairs.Insert(record.Pair{Kind: pair.Kind, Namespace: r.Parent.Ref.Namespace})
	}
	for _, pair := range record.Sorted(pairs) {
		var marker keys.Marker
		moved := false
		err := r.listLabelled(ctx, pair, from, func(ref report.Ref, obj client.Object) {
			// What a controller has copied the marks to has another kind or name.
			if found := keys.ReadMarker(obj); found.Set == from && found.Self.Kind == ref.Kind && found.Self.Name == ref.Name && !moved {
				marker, moved = found, found.Self != ref
			}
		})
		if err == nil && marker.Set != "" && !moved {
			moved, err = r.IsAbandoned(ctx, marker)
		}
		if err != nil || moved {
			return marker.Parent, err
		}
	}
	return report.Ref{}, nil
}

// IsAbandoned reports whether the marker is of a set that this Tracker would have, and whose parent is gone.
// Another Tracker's set may have its parent in another cluster.
func (r *Reader) IsAbandoned(ctx context.Context, marker keys.Marker) (bool, error) {
	gk := object.GroupKind(marker.Parent)
	confined := !r.Remote && len(r.Namespaces) > 0 && marker.Parent.Namespace != ""
	if keys.SetID(marker.Parent, r.Marks.Suffix) != marker.Set || confined && !slices.Contains(r.Namespaces, marker.Parent.Namespace) {
		return false, nil
	}
	old := &metav1.PartialObjectMetadata{}
	old.SetGroupVersionKind(r.Parent.Kind)
	if gk != r.Parent.Kind.GroupKind() {
		mapping, err := r.Parent.Client.RESTMapper().RESTMapping(gk)
		if err != nil {
			return false, nil // a kind that cannot be found shows nothing
		}
		old.SetGroupVersionKind(mapping.GroupVersionKind)
	}
	err := r.Parent.Client.Get(ctx, client.ObjectKey{Namespace: marker.Parent.Namespace, Name: marker.Parent.Name}, old)
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return false, fmt.Errorf("looking for %s: %w", marker.Parent, err)
	}
	return apierrors.IsNotFound(err) && !fail.IsNoResource(err), nil
}
