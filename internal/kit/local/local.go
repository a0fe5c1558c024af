// Package local deals with the objects in a desired list that are input for a tool, and not meant for a cluster.
package local

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// Objects are those of one list.
type Objects struct {
	scheme *runtime.Scheme
	// namespace is the parent's.
	namespace string
	refs      []report.Ref
}

// Take returns the local objects in desired, and the others. namespace is the parent's.
func Take(scheme *runtime.Scheme, namespace string, desired []client.Object) (Objects, []client.Object) {
	l := Objects{scheme: scheme, namespace: namespace}
	others := slices.DeleteFunc(slices.Clone(desired), func(obj client.Object) bool {
		if object.IsNil(obj) || !strings.EqualFold(object.Annotation(obj, keys.LocalConfig), "true") {
			return false
		}
		ref, _, _ := object.Identify(obj, scheme) // it needs no name, as it is not applied
		l.refs = append(l.refs, ref)
		return true
	})
	return l, others
}

// Skipped returns their entries.
func (l Objects) Skipped() report.Entries {
	var entries report.Entries
	for _, ref := range l.refs {
		entries = append(entries, report.Entry{Ref: ref, Action: report.Skipped, Message: "it is marked " + keys.LocalConfig})
	}
	return entries
}

// names reports whether a local object stands for the member.
func (l Objects) names(member report.Ref) bool {
	return slices.ContainsFunc(l.refs, func(ref report.Ref) bool {
		if member.Namespace == "" || ref.Namespace == "" && member.Namespace == l.namespace {
			ref.Namespace = member.Namespace
		}
		return ref == member
	})
}

func (l Objects) has(member client.Object) bool {
	ref, _, err := object.Identify(member, l.scheme)
	return err == nil && l.names(ref)
}

// Mark shows the gate which members have become local, by the keep marker that they have in the desired list.
func (l Objects) Mark(members []client.Object) []client.Object {
	if len(l.refs) == 0 {
		return members
	}
	members = slices.Clone(members)
	for i, member := range members {
		if l.has(member) {
			members[i] = object.Annotated(member, keys.LocalConfig, "true")
		}
	}
	return members
}

// Set is what Release needs of an applyset.Set.
type Set interface {
	Undesired() []report.Ref
	Dropped(ctx context.Context) ([]client.Object, error)
	Members(ctx context.Context) ([]client.Object, error)
}

// Any reports whether the list has a local object.
func (l Objects) Any() bool { return len(l.refs) > 0 }

// Release lets go of members that have become local. That comes ahead of the prune, since a teardown could come
// first and would not know of them. It returns only what it released: the prune reports on the rest.
// It sets the gate's options.
func (l Objects) Release(ctx context.Context, set Set, gate *prune.Gate, order waves.Options) report.Entries {
	if !slices.ContainsFunc(set.Undesired(), l.names) {
		return nil
	}
	gate.Options = prune.Options{AllowEmpty: true}
	// Without their users, a Namespace or CRD is released too. The Namespaces stay, to note what is kept in them.
	gate.Desired = slices.DeleteFunc(slices.Clone(gate.Desired), func(obj client.Object) bool {
		gvk, _ := object.Kind(obj, l.scheme)
		return gvk.GroupKind() != object.Namespace
	})
	isNameOnly := func(obj client.Object) bool { return obj.GetResourceVersion() == "" }
	list := func(ctx context.Context) (_ []client.Object, err error) {
		if gate.Live, err = set.Dropped(ctx); err == nil && slices.ContainsFunc(gate.Live, isNameOnly) {
			gate.Live, err = set.Members(ctx)
		}
		return slices.DeleteFunc(l.Mark(gate.Live), func(obj client.Object) bool {
			ref, _, _ := object.Identify(obj, l.scheme)
			return !l.names(ref) || !slices.Contains(set.Undesired(), ref)
		}), err
	}
	entries, _ := waves.Backward(ctx, l.scheme, list, gate.Delete, order)
	return slices.DeleteFunc(entries, func(e report.Entry) bool { return e.Action != report.Kept })
}
