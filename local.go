package reconcilekit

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

// localConfig has the objects in the desired list that are input for a tool, and not meant for a cluster.
type localConfig struct {
	scheme *runtime.Scheme
	// namespace is the parent's.
	namespace string
	refs      []report.Ref
}

// take notes the local objects, and returns the others.
func (l *localConfig) take(desired []client.Object) []client.Object {
	return slices.DeleteFunc(slices.Clone(desired), func(obj client.Object) bool {
		if object.IsNil(obj) || !strings.EqualFold(object.Annotation(obj, keys.LocalConfig), "true") {
			return false
		}
		ref, _, _ := object.Identify(obj, l.scheme) // it needs no name, as it is not applied
		l.refs = append(l.refs, ref)
		return true
	})
}

func (l *localConfig) skipped() report.Entries {
	var entries report.Entries
	for _, ref := range l.refs {
		entries = append(entries, report.Entry{Ref: ref, Action: report.Skipped, Message: "it is marked " + keys.LocalConfig})
	}
	return entries
}

// names reports whether a local object stands for the member.
func (l *localConfig) names(member report.Ref) bool {
	return slices.ContainsFunc(l.refs, func(ref report.Ref) bool {
		if member.Namespace == "" || ref.Namespace == "" && member.Namespace == l.namespace {
			ref.Namespace = member.Namespace
		}
		return ref == member
	})
}

func (l *localConfig) has(member client.Object) bool {
	ref, _, err := object.Identify(member, l.scheme)
	return err == nil && l.names(ref)
}

// mark shows the gate which members have become local, by the keep marker that they have in the desired list.
func (l *localConfig) mark(members []client.Object) []client.Object {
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

// release lets go of such members ahead of the prune, since a teardown could come first and
// would not know of them. It returns only what it released: the prune reports on the rest.
func (l *localConfig) release(ctx context.Context, p *pass) report.Entries {
	if len(l.refs) == 0 || !slices.ContainsFunc(p.set.Undesired(), l.names) {
		return nil
	}
	gate := p.gate()
	gate.Options = prune.Options{AllowEmpty: true}
	// Without their users, a Namespace or CRD is released too. The Namespaces stay, to note what is kept in them.
	gate.Desired = slices.DeleteFunc(slices.Clone(gate.Desired), func(obj client.Object) bool {
		gvk, _ := object.Kind(obj, l.scheme)
		return gvk.GroupKind() != object.Namespace
	})
	list := func(ctx context.Context) (_ []client.Object, err error) {
		if gate.Live, err = p.set.Dropped(ctx); err == nil && slices.ContainsFunc(gate.Live, func(obj client.Object) bool { return obj.GetResourceVersion() == "" }) {
			gate.Live, err = p.set.Members(ctx) // what is in use came by name alone
		}
		return slices.DeleteFunc(l.mark(gate.Live), func(obj client.Object) bool {
			ref, _, _ := object.Identify(obj, l.scheme)
			return !l.names(ref) || !slices.Contains(p.set.Undesired(), ref)
		}), err
	}
	entries, _ := waves.Backward(ctx, l.scheme, list, gate.Delete, p.liveOrder())
	return slices.DeleteFunc(entries, func(e report.Entry) bool { return e.Action != report.Kept })
}
