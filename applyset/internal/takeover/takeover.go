// Package takeover says which existing objects a set may take, and makes members of what an earlier tool or controller managed.
package takeover

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/marks"
	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/applyset/internal/observe"
	"github.com/reconcilekit/reconcilekit/applyset/internal/parent"
	"github.com/reconcilekit/reconcilekit/applyset/internal/past"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Options are documented as applyset.Takeover.
type Options struct {
	Managers         []string
	Tool             string
	Kinds            []schema.GroupKind
	AllChildren      bool
	Only             func(client.Object) bool
	KeepPodTemplates bool
	Sets             []string
}

// appliers are the managers whose labelling of an object shows that the earlier tool applied it.
func (o Options) appliers() []string {
	managers := slices.Clone(o.Managers)
	if o.Tool != "" {
		managers = append(managers, o.Tool, o.Tool+"-client-side-apply", direct.Marker(o.Tool))
	}
	return managers
}

// EarlierManagers are those whose fields become ours.
func (o Options) EarlierManagers() []string {
	managers := o.appliers()
	if o.Tool != "" {
		managers = append(managers, o.Tool+"-create")
	}
	return managers
}

// Takeover is one parent's, during one pass. Set the exported fields, and call Plan.
type Takeover struct {
	Options       Options
	Adopt         bool
	OptionalKinds []schema.GroupKind
	Kinds         *members.Kinds
	Parent        *parent.Parent
	Marks         *marks.Set
	Engine        *converge.Engine
	View          *observe.View
	Past          *past.Reader
	Strays        *Strays

	// fromTool and children say which searches are yet to be done: in another
	// tool's set, and among Options.Kinds.
	fromTool, children bool
	// searches are for Options.AllChildren, and nil once this pass has nothing more to take from them.
	searches []search
	// taken has the pairs in which this pass has marked members.
	taken record.Scope
}

// Plan works out which searches are due. It sends no request.
func (t *Takeover) Plan() {
	rec := t.Parent.Record
	t.fromTool = rec.OtherTool()
	t.children = t.hasKinds() && (!rec.Exists || rec.OtherTool()) && !t.searchedBefore()
	if !t.ownsAll() {
		return
	}
	for _, gk := range t.Options.Kinds {
		t.searches = append(t.searches, search{parent: t.Parent.Kind.GroupKind(), child: gk, namespace: t.Parent.Ref.Namespace})
	}
	if t.Strays.settled(t.Marks.Owner.UID, t.searches) {
		t.searches = nil
	}
}

// Pending reports whether there may be members that are yet to be marked.
func (t *Takeover) Pending() bool { return t.fromTool || t.children || t.searches != nil }

// Trace returns the annotation that has to stand in for an erased record, so that Options.Kinds are not searched again, or "".
func (t *Takeover) Trace() string {
	if t.hasKinds() && !t.children {
		return t.searchedKey()
	}
	return ""
}

// hasKinds reports whether the parent can have children of Options.Kinds.
func (t *Takeover) hasKinds() bool {
	return len(t.Options.Kinds) > 0 && t.Parent.Set.Target == "" && t.Marks.Owner.UID != ""
}

func (t *Takeover) ownsAll() bool { return t.Options.AllChildren && t.hasKinds() }

// searchedKey is that annotation. Its value is the set's ID, which a copy fails.
func (t *Takeover) searchedKey() string {
	return "takeover.reconcilekit.io/" + cmp.Or(t.Parent.Set.Name, "default.set")
}

// searchedBefore reports whether the parent shows that the set was recorded, if under another name or before a teardown.
func (t *Takeover) searchedBefore() bool {
	return !t.ownsAll() && (t.Parent.Record.Present || object.Annotation(t.Parent.Object, t.searchedKey()) == t.Marks.ID)
}

// appliedBefore looks for other signs of an earlier sync, for a parent that has lost its annotations.
func (t *Takeover) appliedBefore(ctx context.Context) (bool, error) {
	pairs := sets.KeySet(t.View.Groups)
	for _, gk := range t.Options.Kinds {
		pairs.Insert(record.Pair{Kind: gk, Namespace: t.Parent.Ref.Namespace})
	}
	return t.Past.MayHaveSynced(ctx, pairs)
}

// Begin returns the pairs that must be in the record before [Takeover.Take]. After
// a crash, a marked child is no stray any more, and only the record leads to it.
func (t *Takeover) Begin(ctx context.Context) (record.Scope, error) {
	if t.fromTool || t.children {
		if err := t.Parent.Confirm(ctx); err != nil {
			return nil, err
		}
	}
	refs, err := t.findStrays(ctx)
	if err != nil || t.children || len(refs) == 0 {
		return nil, err
	}
	pairs := record.Scope{}
	for _, ref := range refs {
		pairs.Insert(t.View.Add(ctx, record.PairOf(ref)).Pair)
	}
	return pairs, nil
}

// Take marks the inherited members, and returns their pairs. The record is written after
// it, so a crash leaves the earlier tool's name in place and the takeover runs again.
func (t *Takeover) Take(ctx context.Context) (record.Scope, error) {
	if !t.Pending() {
		return t.taken, nil
	}
	if t.taken == nil {
		t.taken = record.Scope{}
	}
	err := t.Inherited(ctx, func(ref report.Ref, live *unstructured.Unstructured) error { return t.take(ctx, ref, live) })
	if err != nil {
		return nil, err
	}
	if t.searches != nil {
		t.Strays.forget(t.Marks.Owner.UID)
	}
	t.fromTool, t.children, t.searches = false, false, nil
	return t.taken, nil
}

func (t *Takeover) take(ctx context.Context, ref report.Ref, live *unstructured.Unstructured) (err error) {
	if change, needed := t.Marks.Membership(ref).Against(live); needed {
		if live, err = t.Engine.PatchMeta(ctx, live, change); err != nil {
			return fail.On(ref, fmt.Errorf("taking it over: %w", err))
		}
		log.FromContext(ctx).Info("Member taken over", "action", "adopted", "object", ref.String())
	}
	g := t.View.Add(ctx, record.PairOf(ref))
	t.taken.Insert(g.Pair)
	state := &cache.State{Ref: ref}
	if m := t.View.Desired.Get(ref); m != nil {
		m.Listed, state = nil, &m.State
	}
	t.Parent.Cache.Put(state, t.Marks.Entry(live, g.Index))
	return nil
}
