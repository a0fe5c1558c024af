package takeover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/marks"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file finds the objects that a takeover makes members.

// inherits reports whether the takeover makes live a member.
func (t *Takeover) inherits(live *unstructured.Unstructured) bool {
	gk := live.GroupVersionKind().GroupKind()
	ref, label := object.RefOf(gk, live), live.GetLabels()[keys.PartOf]
	if t.Parent.Record.OtherTool() && label == t.Marks.ID {
		if keys.ReadMarker(live).Set != "" {
			return t.Marks.Has(ref, live)
		}
		// A controller that copied the label owns it on the copy.
		return fields.Owns(live.Object, t.Options.appliers(), "labels", keys.PartOf)
	}
	if !t.children && !t.ownsAll() || label != "" && label != t.Marks.ID || !slices.Contains(t.Options.Kinds, gk) {
		return false
	}
	if t.unowned(ref) || !metav1.IsControlledBy(live, t.Parent.Object) || t.isOthersChild(ref, live) {
		return false
	}
	return t.Options.Only == nil || t.Options.Only(live)
}

// isOthersChild reports whether code that is still at work may have made a child that is not desired.
func (t *Takeover) isOthersChild(ref report.Ref, live client.Object) bool {
	if t.ownsAll() || len(t.Options.Managers) == 0 || t.View.Desired.Has(ref) || t.Marks.Has(ref, live) {
		return false
	}
	owner := t.Marks.Owner.UID
	return !slices.ContainsFunc(t.Options.EarlierManagers(), func(manager string) bool {
		return object.WroteOwner(live, manager, metav1.ManagedFieldsOperationUpdate, owner) || object.AppliedOwner(live, manager, owner)
	})
}

// unowned reports whether ref is desired as shared or external. As a member, it would be released and lose its ownerRef.
func (t *Takeover) unowned(ref report.Ref) bool {
	m := t.View.Desired.Get(ref)
	return m != nil && m.Ownership != decide.Member
}

// Inherited visits the objects that a pending takeover makes members. It may visit one twice.
func (t *Takeover) Inherited(ctx context.Context, visit func(report.Ref, *unstructured.Unstructured) error) error {
	repeated := sync.OnceValues(func() (bool, error) { return t.appliedBefore(ctx) })
	search := func(pair record.Pair, opts metav1.ListOptions) (failure error) {
		q := kube.Query{Kind: pair.Kind.WithVersion(""), Namespace: pair.Namespace, Options: opts, Whole: true}
		_, err := t.Kinds.List(ctx, q, func(obj client.Object) {
			live, ref := obj.(*unstructured.Unstructured), object.RefOf(pair.Kind, obj)
			if failure != nil || !t.inherits(live) {
				return
			}
			// What other code has made since the first search is not ours to prune.
			late := false
			if opts.LabelSelector == "" && !t.ownsAll() && !t.View.Desired.Has(ref) && !t.Marks.Has(ref, live) {
				late, failure = repeated()
			}
			if !late && failure == nil {
				failure = visit(ref, live)
			}
		})
		if err := kube.IgnoreNotServed(err); err != nil {
			return fail.On(t.Parent.Ref, fmt.Errorf("listing %s for the takeover: %w", pair, err))
		}
		return failure
	}
	if t.fromTool {
		for _, pair := range record.Sorted(t.Parent.Record.Scope) {
			if err := search(pair, marks.Selector(t.Marks.ID)); err != nil {
				return err
			}
		}
	}
	if !t.children {
		return t.visitStrays(ctx, visit)
	}
	for _, gk := range t.Options.Kinds {
		served, err := t.served(ctx, gk)
		if served {
			err = search(record.Pair{Kind: gk, Namespace: t.Parent.Ref.Namespace}, metav1.ListOptions{})
		}
		if t.ignoreIfDeleted(err) != nil {
			return fail.On(t.Parent.Ref, err)
		}
	}
	return nil
}

// served fails for a missing kind that is not optional. The search runs once, so a
// misspelt kind must not pass for one without children.
func (t *Takeover) served(ctx context.Context, gk schema.GroupKind) (bool, error) {
	_, err := t.Kinds.Lookup(ctx, gk.WithVersion(""))
	if err != nil && (!errors.Is(err, kube.ErrNotServed) || !slices.Contains(t.OptionalKinds, gk)) {
		return false, fmt.Errorf("Takeover.Kinds has %s: %w", gk, err)
	}
	return err == nil, nil
}

// ignoreIfDeleted lets a deleted parent go without a kind that is not served. The other parents still get the error.
func (t *Takeover) ignoreIfDeleted(err error) error {
	if t.Parent.Object.GetDeletionTimestamp() != nil {
		return kube.IgnoreNotServed(err)
	}
	return err
}

// findStrays returns the children that were outside the set when the process first looked.
func (t *Takeover) findStrays(ctx context.Context) ([]report.Ref, error) {
	if t.searches == nil {
		return nil, nil
	}
	for _, in := range t.searches {
		err := t.Strays.load(ctx, t.Kinds.API, in, func() (bool, error) { return t.served(ctx, in.child) })
		if t.ignoreIfDeleted(err) != nil {
			return nil, fail.On(t.Parent.Ref, fmt.Errorf("looking for children of the kind %s: %w", in.child, err))
		}
	}
	// An ownerRef to a parent in another namespace means nothing.
	return slices.DeleteFunc(t.Strays.of(t.Marks.Owner.UID), func(ref report.Ref) bool {
		return t.Parent.Ref.Namespace != "" && t.Parent.Ref.Namespace != ref.Namespace || t.unowned(ref)
	}), nil
}

func (t *Takeover) visitStrays(ctx context.Context, visit func(report.Ref, *unstructured.Unstructured) error) error {
	refs, err := t.findStrays(ctx)
	if err != nil {
		return err
	}
	for _, ref := range refs {
		live, err := t.Kinds.Read(ctx, object.GroupKind(ref).WithVersion(""), client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name})
		if live != nil && t.inherits(live) {
			err = visit(ref, live)
		}
		if err := kube.IgnoreNotServed(err); err != nil {
			return fail.On(ref, err)
		}
	}
	return nil
}
