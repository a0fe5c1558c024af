package applyset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// takeover makes members of what an earlier tool or controller managed.
type takeover struct {
	*pass
	// fromTool and children say which searches are yet to be done: in another
	// tool's set, and among Takeover.Kinds.
	fromTool, children bool
	// searches are for Takeover.AllChildren, and nil once this pass has nothing more to take from them.
	searches []search
	// taken has the pairs in which this pass has marked members.
	taken record.Scope
}

func newTakeover(p *pass) takeover {
	rec := p.parent.record
	t := takeover{pass: p, fromTool: rec.OtherTool()}
	t.children = t.hasKinds() && (!rec.Exists || rec.OtherTool()) && !t.searchedBefore()
	if t.ownsAll() {
		for _, gk := range p.opts.Takeover.Kinds {
			t.searches = append(t.searches, search{parent: p.parent.kind.GroupKind(), child: gk, namespace: p.parent.ref.Namespace})
		}
		if p.tracker.strays.settled(p.marks.parentUID, t.searches) {
			t.searches = nil
		}
	}
	return t
}

// hasKinds reports whether the parent can have children of Takeover.Kinds.
func (t *takeover) hasKinds() bool {
	return len(t.opts.Takeover.Kinds) > 0 && t.tracker.config.Remote == nil && t.marks.parentUID != ""
}

// searchedKey is the annotation that stands in for an erased record. Its value is the set's ID, which a copy fails.
func (t *takeover) searchedKey() string {
	return "takeover.reconcilekit.io/" + cmp.Or(t.tracker.config.Set, "default.set")
}

// searchedBefore reports whether the parent shows that the set was recorded, if under another name or before a teardown.
func (t *takeover) searchedBefore() bool {
	return !t.ownsAll() && (t.parent.record.Present || object.Annotation(t.parent.obj, t.searchedKey()) == t.marks.id)
}

// appliedBefore is the same for a parent that has lost its annotations.
func (t *takeover) appliedBefore(ctx context.Context) (bool, error) {
	pairs := sets.KeySet(t.groups)
	for _, gk := range t.opts.Takeover.Kinds {
		pairs.Insert(record.Pair{Kind: gk, Namespace: t.parent.ref.Namespace})
	}
	synced, err := t.syncedBefore(ctx, pairs)
	return synced != noEvidence, err
}

func (t *takeover) ownsAll() bool { return t.opts.Takeover.AllChildren && t.hasKinds() }

func (t *takeover) pending() bool { return t.fromTool || t.children || t.searches != nil }

// appliers are the managers whose labelling of an object shows that the earlier tool applied it.
func (t *takeover) appliers() []string {
	managers := slices.Clone(t.opts.Takeover.Managers)
	if tool := t.opts.Takeover.Tool; tool != "" {
		managers = append(managers, tool, tool+"-client-side-apply", direct.Marker(tool))
	}
	return managers
}

// earlierManagers are those whose fields become ours. Our own patches are among them.
func (t *takeover) earlierManagers() []string {
	return append(t.otherManagers(), direct.Marker(t.tracker.name))
}

// otherManagers are those that Takeover names.
func (t *takeover) otherManagers() []string {
	managers := t.appliers()
	if tool := t.opts.Takeover.Tool; tool != "" {
		managers = append(managers, tool+"-create")
	}
	return managers
}

// canFold reports whether an earlier manager has fields in live.
func (t *takeover) canFold(live *unstructured.Unstructured) bool {
	return fields.CanFold(live.Object, t.earlierManagers(), t.tracker.name)
}

// inherits reports whether the takeover makes live a member.
func (t *takeover) inherits(live *unstructured.Unstructured) bool {
	gk := live.GroupVersionKind().GroupKind()
	label := live.GetLabels()[keys.PartOf]
	if t.parent.record.OtherTool() && label == t.marks.id {
		if keys.ReadMarker(live).Set != "" {
			return t.marks.isMember(refOf(gk, live), live)
		}
		// A controller that copied the label owns it on the copy.
		return fields.Owns(live.Object, t.appliers(), "labels", keys.PartOf)
	}
	return (t.children || t.ownsAll()) && (label == "" || label == t.marks.id) && !t.unowned(refOf(gk, live)) &&
		slices.Contains(t.opts.Takeover.Kinds, gk) && metav1.IsControlledBy(live, t.parent.obj) && !t.isOthersChild(refOf(gk, live), live)
}

// isOthersChild reports whether code that is still at work may have made a child that is not desired.
func (t *takeover) isOthersChild(ref report.Ref, live client.Object) bool {
	if t.ownsAll() || len(t.opts.Takeover.Managers) == 0 || t.desired.has(ref) || t.marks.isMember(ref, live) {
		return false
	}
	return !slices.ContainsFunc(t.otherManagers(), func(manager string) bool {
		return object.WroteOwner(live, manager, metav1.ManagedFieldsOperationUpdate, t.marks.parentUID) || object.AppliedOwner(live, manager, t.marks.parentUID)
	})
}

// unowned reports whether ref is desired as shared or external. As a member, it would be released and lose its ownerRef.
func (t *takeover) unowned(ref report.Ref) bool {
	m := t.desired.byRef[ref]
	return m != nil && m.ownership != decide.Member
}

// inherited visits the objects that a pending takeover makes members. It may visit one twice.
func (t *takeover) inherited(ctx context.Context, visit func(report.Ref, *unstructured.Unstructured) error) error {
	repeated := sync.OnceValues(func() (bool, error) { return t.appliedBefore(ctx) })
	search := func(pair record.Pair, opts metav1.ListOptions) (failure error) {
		q := kube.Query{Kind: pair.Kind.WithVersion(""), Namespace: pair.Namespace, Options: opts, Whole: true}
		_, err := t.tracker.api.List(ctx, q, func(obj client.Object) {
			live, ref := obj.(*unstructured.Unstructured), refOf(pair.Kind, obj)
			if failure != nil || !t.inherits(live) {
				return
			}
			// What other code has made since the first search is not ours to prune.
			late := false
			if opts.LabelSelector == "" && !t.ownsAll() && !t.desired.has(ref) && !t.marks.isMember(ref, live) {
				late, failure = repeated()
			}
			if !late && failure == nil {
				failure = visit(ref, live)
			}
		})
		if err := ignoreNotServed(err); err != nil {
			return fail.On(t.parent.ref, fmt.Errorf("listing %s for the takeover: %w", pair, err))
		}
		return failure
	}
	if t.fromTool {
		for _, pair := range record.Sorted(t.parent.record.Scope) {
			if err := search(pair, t.marks.selector()); err != nil {
				return err
			}
		}
	}
	if !t.children {
		return t.visitStrays(ctx, visit)
	}
	for _, gk := range t.opts.Takeover.Kinds {
		served, err := t.served(ctx, gk)
		if served {
			err = search(record.Pair{Kind: gk, Namespace: t.parent.ref.Namespace}, metav1.ListOptions{})
		}
		if t.excuse(err) != nil {
			return fail.On(t.parent.ref, err)
		}
	}
	return nil
}

// served fails for a missing kind that is not optional. The search runs once, so a
// misspelt kind must not pass for one without children.
func (t *takeover) served(ctx context.Context, gk schema.GroupKind) (bool, error) {
	_, err := t.desired.kinds.find(ctx, gk.WithVersion(""))
	if err != nil && (!errors.Is(err, kube.ErrNotServed) || !slices.Contains(t.opts.OptionalKinds, gk)) {
		return false, fmt.Errorf("Takeover.Kinds has %s: %w", gk, err)
	}
	return err == nil, nil
}

// excuse lets a deleted parent go without a kind that is not served. The other parents still get the error.
func (t *takeover) excuse(err error) error {
	if t.parent.obj.GetDeletionTimestamp() != nil {
		return ignoreNotServed(err)
	}
	return err
}

// findStrays returns the children that were outside the set when the process first looked.
func (t *takeover) findStrays(ctx context.Context) ([]report.Ref, error) {
	if t.searches == nil {
		return nil, nil
	}
	for _, in := range t.searches {
		err := t.tracker.strays.load(ctx, t.tracker.api, in, func() (bool, error) { return t.served(ctx, in.child) })
		if t.excuse(err) != nil {
			return nil, fail.On(t.parent.ref, fmt.Errorf("looking for children of the kind %s: %w", in.child, err))
		}
	}
	// An ownerRef to a parent in another namespace means nothing.
	return slices.DeleteFunc(t.tracker.strays.of(t.marks.parentUID), func(ref report.Ref) bool {
		return t.parent.ref.Namespace != "" && t.parent.ref.Namespace != ref.Namespace || t.unowned(ref)
	}), nil
}

func (t *takeover) visitStrays(ctx context.Context, visit func(report.Ref, *unstructured.Unstructured) error) error {
	refs, err := t.findStrays(ctx)
	if err != nil {
		return err
	}
	for _, ref := range refs {
		var live *unstructured.Unstructured
		res, err := t.desired.kinds.find(ctx, object.GroupKind(ref).WithVersion(""))
		if err == nil {
			live, err = t.tracker.api.Get(ctx, res, ref.Namespace, ref.Name)
		}
		if live != nil && t.inherits(live) {
			err = visit(ref, live)
		}
		if err := ignoreNotServed(err); err != nil {
			return fail.On(ref, err)
		}
	}
	return nil
}

// recordStrays puts their kinds in the record before they are marked. After a
// crash, a marked child is no stray any more, and only the record leads to it.
func (t *takeover) recordStrays(ctx context.Context) error {
	refs, err := t.findStrays(ctx)
	if err != nil || t.children || len(refs) == 0 {
		return err
	}
	pairs := record.Scope{}
	for _, ref := range refs {
		pair := record.PairOf(ref)
		pairs.Insert(pair)
		t.watchPair(ctx, pair)
	}
	return t.extendRecord(ctx, pairs, "")
}

func (t *takeover) watchPair(ctx context.Context, pair record.Pair) {
	if t.groups[pair] == nil {
		t.groups[pair] = &group{Pair: pair}
		observer{t.pass}.watch(ctx, t.groups[pair])
	}
}

// run marks the inherited members, and returns their pairs. The record is written after
// it, so a crash leaves the earlier tool's name in place and the takeover runs again.
func (t *takeover) run(ctx context.Context) (record.Scope, error) {
	if !t.pending() {
		return t.taken, nil
	}
	if t.fromTool || t.children {
		if err := t.parent.confirm(ctx); err != nil {
			return nil, err
		}
	}
	if err := t.recordStrays(ctx); err != nil {
		return nil, err
	}
	if t.taken == nil {
		t.taken = record.Scope{}
	}
	err := t.inherited(ctx, func(ref report.Ref, live *unstructured.Unstructured) (err error) {
		if change, needed := t.marks.membership(ref).Against(live); needed {
			if live, err = t.patchMeta(ctx, live, change); err != nil {
				return fail.On(ref, fmt.Errorf("taking it over: %w", err))
			}
			log.FromContext(ctx).Info("Member taken over", "action", "adopted", "object", ref.String())
		}
		pair := record.PairOf(ref)
		t.taken.Insert(pair)
		t.watchPair(ctx, pair)
		state := &cache.State{Ref: ref}
		if m := t.desired.byRef[ref]; m != nil {
			m.listed, state = nil, &m.State
		}
		t.cache.Put(state, t.entryOf(live, t.groups[pair].index))
		return nil
	})
	if err == nil {
		if t.searches != nil {
			t.tracker.strays.forget(t.marks.parentUID)
		}
		t.fromTool, t.children, t.searches = false, false, nil
	}
	return t.taken, err
}
