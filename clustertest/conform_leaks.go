package clustertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

const leftBehind = "is left behind"

func leakTrials(*suite) []trial {
	return []trial{
		{name: "delete", play: playLeftovers},
		{name: "strangers", play: bystanders(addStrangers).play},
		{name: "sibling", play: bystanders(addSibling).play},
		{name: "namesake", play: bystanders(addNamesake).play},
	}
}

func playLeftovers(ctx context.Context, p *play) error {
	deletion := len(p.steps) - 1
	for step := range deletion {
		if _, err := p.advance(ctx, step); err != nil {
			return err
		}
	}
	if err := p.begin(ctx, deletion); err != nil {
		return err
	}
	_, err := p.judge(ctx, func(now state.Snapshot) []state.Difference {
		var all []state.Difference
		for _, obj := range now.Objects {
			switch {
			case obj.GetDeletionTimestamp() != nil:
				problem := fmt.Sprintf("never goes: it has the finalizers %q", obj.GetFinalizers())
				all = append(all, state.Difference{ID: p.id(obj), Problem: problem})
			case obj.GetKind() == state.ExternalKind, p.ledger.origin(obj).creation != nil:
				all = append(all, state.Difference{ID: p.id(obj), Problem: leftBehind, Shape: state.Extra})
			}
		}
		// A claim is left to its StatefulSet's retention policy.
		for _, obj := range now.Replicas {
			if obj.GetKind() == "Pod" && len(obj.GetOwnerReferences()) == 0 {
				all = append(all, state.Difference{ID: p.id(obj), Problem: leftBehind, Shape: state.Extra})
			}
		}
		return all
	})
	return err
}

// bystanders adds objects that the parent's whole life must leave as they are.
type bystanders func(ctx context.Context, p *play) error

func (add bystanders) play(ctx context.Context, p *play) error {
	if err := add(ctx, p); err != nil {
		return err
	}
	before, err := p.settle(ctx, careful)
	if err != nil {
		return err
	}
	before.Objects = slices.DeleteFunc(before.Objects, func(obj *unstructured.Unstructured) bool {
		isObj := func(given *unstructured.Unstructured) bool { return p.id(placed(given, p.namespace)) == p.id(obj) }
		return slices.ContainsFunc(p.given, isObj) || !p.ledger.origin(obj).created
	})
	for step := range p.steps {
		if err := p.begin(ctx, step); err != nil {
			return err
		}
		now, err := p.settle(ctx, careful)
		var fight error
		if errors.As(err, new(neverQuiet)) { // perhaps with a bystander's own Reconcile
			fight = err
			p.process.stop()
			now, err = p.settle(ctx, brisk)
		}
		if err != nil {
			return err
		}
		if changedMoreThanParent(p) && fight == nil {
			// A second parent may share what was changed, and rightly follow it.
			isNew := func(obj *unstructured.Unstructured) bool { return find(before, obj.GetUID()) == nil }
			isGone := func(obj *unstructured.Unstructured) bool { return find(now, obj.GetUID()) == nil }
			before.Replicas = slices.DeleteFunc(before.Replicas, isGone)
			before.Objects = slices.DeleteFunc(now.Objects, isNew)
			continue
		}
		// There is no need to wait longer: a change to a bystander is a bug even if it is undone later.
		if found := p.notIgnored(Leaks, touched(p, before, now)); len(found) > 0 {
			return found
		}
		if fight != nil {
			return fight
		}
	}
	return nil
}

func changedMoreThanParent(p *play) bool {
	return p.step > 0 && slices.ContainsFunc(p.ledger.current().byUser, func(w userWrite) bool {
		return resourceOf(w.Request) != p.parentResource || w.Name != p.parent.GetName()
	})
}

func touched(p *play, before, now state.Snapshot) []state.Difference {
	all := p.lost(before.All(), now)
	if len(all) == 0 {
		now.Objects = slices.DeleteFunc(now.Objects, func(obj *unstructured.Unstructured) bool { return find(before, obj.GetUID()) == nil })
		all = new(state.Oracle).Diff(before, now)
	}
	for i := range all {
		all[i].Problem += ", though it is a bystander"
	}
	return all
}

// addStrangers adds one object of each kind of child, with no label and no owner.
func addStrangers(ctx context.Context, p *play) error {
	kinds := sets.New[string]()
	for _, b := range p.creations() {
		if b.sent == nil || b.object.GetNamespace() == "" || kinds.Has(b.object.GetKind()) {
			continue
		}
		stranger := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(b.sent)}
		delete(stranger.Object, "metadata")
		stranger.SetGroupVersionKind(b.object.GroupVersionKind())
		stranger.SetName("stranger")
		stranger.SetNamespace(strings.ReplaceAll(b.object.GetNamespace(), p.baseline[0].state.Namespace, p.namespace))
		if p.user.Create(ctx, stranger) == nil { // the server may refuse a copy, as of a Service with a fixed port
			kinds.Insert(stranger.GetKind())
		}
	}
	if kinds.Len() == 0 {
		return notApplicable("the controller creates nothing that can be copied")
	}
	return nil
}

// addSibling adds a parent with another name.
func addSibling(ctx context.Context, p *play) error {
	for _, b := range p.creations() {
		if b.object.GetGenerateName() == "" && !strings.Contains(b.object.GetName(), p.parent.GetName()) {
			return notApplicable(fmt.Sprintf("two parents would share %s %s", b.object.GetKind(), b.object.GetName()))
		}
	}
	return populate(ctx, p, p.namespace, "sibling")
}

// addNamesake adds a parent with the same name in another namespace.
func addNamesake(ctx context.Context, p *play) error {
	if p.shared {
		return notApplicable("two parents might share what lies outside their namespaces")
	}
	namespace, err := p.cluster.newNamespace(ctx)
	if err != nil {
		return err
	}
	return populate(ctx, p, namespace, p.parent.GetName())
}
