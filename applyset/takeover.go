package applyset

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/applyset/internal/watch"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/report"
)

// takeover makes members of what an earlier tool or controller managed.
type takeover struct {
	*pass
	// fromTool and children say which searches are yet to be done: in another
	// tool's set, and among Takeover.Kinds.
	fromTool, children bool
}

func newTakeover(p *pass) takeover {
	rec := p.parent.record
	return takeover{pass: p, fromTool: rec.OtherTool(),
		children: len(p.opts.Takeover.Kinds) > 0 && (!rec.Exists || rec.OtherTool()) && p.tracker.config.Remote == nil && p.marks.parentUID != ""}
}

func (t *takeover) pending() bool { return t.fromTool || t.children }

// appliers are the managers whose labelling of an object shows that the earlier tool applied it.
func (t *takeover) appliers() []string {
	managers := slices.Clone(t.opts.Takeover.Managers)
	if tool := t.opts.Takeover.Tool; tool != "" {
		managers = append(managers, tool, tool+"-client-side-apply", direct.Marker(tool))
	}
	return managers
}

// earlierManagers are those whose fields become ours. Our own metadata patches are among them.
func (t *takeover) earlierManagers() []string {
	managers := append(t.appliers(), direct.Marker(t.tracker.name))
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
	return t.children && (label == "" || label == t.marks.id) &&
		slices.Contains(t.opts.Takeover.Kinds, gk) && metav1.IsControlledBy(live, t.parent.obj)
}

// inherited visits the objects that a pending takeover makes members. It may visit one twice.
func (t *takeover) inherited(ctx context.Context, visit func(report.Ref, *unstructured.Unstructured) error) error {
	search := func(pair record.Pair, opts metav1.ListOptions) (failure error) {
		q := kube.Query{Kind: pair.Kind.WithVersion(""), Namespace: pair.Namespace, Options: opts, Whole: true}
		_, err := t.tracker.api.List(ctx, q, func(obj client.Object) {
			if live := obj.(*unstructured.Unstructured); failure == nil && t.inherits(live) {
				failure = visit(refOf(pair.Kind, live), live)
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
		return nil
	}
	for _, gk := range t.opts.Takeover.Kinds {
		if _, err := t.desired.kinds.find(ctx, gk.WithVersion("")); err != nil {
			// The search runs once, so a misspelt kind must not pass for one without children.
			return fail.On(t.parent.ref, fmt.Errorf("Takeover.Kinds has %s: %w", gk, err))
		}
		if err := search(record.Pair{Kind: gk, Namespace: t.parent.ref.Namespace}, metav1.ListOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// run marks the inherited members. The record is written after it, so a crash
// leaves the earlier tool's name in place and the takeover runs again.
func (t *takeover) run(ctx context.Context) error {
	if !t.pending() {
		return nil
	}
	if err := t.parent.confirm(ctx); err != nil {
		return err
	}
	err := t.inherited(ctx, func(ref report.Ref, live *unstructured.Unstructured) (err error) {
		if change, needed := t.marks.membership(ref).Against(live); needed {
			if live, err = t.patchMeta(ctx, live, change); err != nil {
				return fail.On(ref, fmt.Errorf("taking it over: %w", err))
			}
			log.FromContext(ctx).Info("Member taken over", "action", "adopted", "object", ref.String())
		}
		pair := record.PairOf(ref)
		if t.parent.record.Scope.Insert(pair); t.groups[pair] == nil {
			t.groups[pair] = &group{Pair: pair}
			t.groups[pair].index, _ = observer{t.pass}.watch(ctx, watch.Key{Kind: pair.Kind, Namespace: pair.Namespace}, false)
		}
		state := &cache.State{Ref: ref}
		if m := t.desired.byRef[ref]; m != nil {
			m.listed, state = nil, &m.State
		}
		t.cache.Put(state, t.entryOf(live, t.groups[pair].index))
		return nil
	})
	if err == nil {
		t.fromTool, t.children = false, false
	}
	return err
}
