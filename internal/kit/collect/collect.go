// Package collect is the Kit's option Collect, under which the garbage collector does the teardown.
package collect

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keep"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Collector is that mode for one parent.
type Collector struct {
	// Parents is the client for the parent, and Scheme that of the members.
	Parents client.Client
	Scheme  *runtime.Scheme
	Parent  client.Object
	Ref     report.Ref
	Set     string
	// Remote means that the members are in another cluster.
	Remote bool
	// Keep and Orphan say what a teardown would leave.
	Keep   keep.Rules
	Orphan bool
}

// Takes reports whether a teardown would delete obj, by its metadata and the options.
func (c Collector) Takes(obj client.Object) bool {
	rules := c.Keep
	rules.Teardown = true
	return !c.Orphan && rules.Because(c.kind(obj), obj) == ""
}

func (c Collector) kind(obj client.Object) schema.GroupKind {
	gvk, _ := object.Kind(obj, c.Scheme) // the set has refused an object without one
	return gvk.GroupKind()
}

// Check refuses each desired object that is not kept, and cannot be left to the garbage collector.
func (c Collector) Check(desired []client.Object) error {
	var refusals report.Entries
	for _, obj := range desired {
		if why := c.obstacle(obj); why != "" && keys.IsOwned(obj) && c.Takes(obj) {
			ref := object.RefOf(c.kind(obj), obj)
			refusals = append(refusals, fail.Entry(ref, fail.Permanent(ref,
				"%s; give it the annotation %s: teardown to have it outlive the parent, or turn Collect off", why, keys.Keep)))
		}
	}
	return refusals.Err()
}

func (c Collector) obstacle(obj client.Object) string {
	switch gk := c.kind(obj); {
	case c.Remote:
		return "it would be left behind, as no ownerRef reaches another cluster"
	case c.Ref.Namespace != "" && obj.GetNamespace() != c.Ref.Namespace:
		return "it would be left behind, as no ownerRef reaches outside the parent's namespace"
	case gk == object.Namespace || gk == object.CRD || gk == object.PV:
		return "the garbage collector would delete it even while it is in use"
	}
	return ""
}

func (c Collector) isHeld() bool {
	return slices.Contains(c.Parent.GetFinalizers(), keys.Finalizer(c.Set))
}

// AwaitsTakeover reports whether the parent's set is still that tool's. Until it is
// taken over, its members have no ownerRefs, so the parent is held as in the other mode.
func (c Collector) AwaitsTakeover(tool string) bool {
	return strings.HasPrefix(object.Annotation(c.Parent, keys.Tooling)+"/", tool+"/")
}

// TearsDown reports whether the parent's teardown is the garbage collector's.
func (c Collector) TearsDown() bool { return c.Parent.GetDeletionTimestamp() != nil && !c.isHeld() }

// Lister lists the members live, as an applyset.Set does.
type Lister interface {
	Members(ctx context.Context) ([]client.Object, error)
}

// HandOver ends a Sync that has given those entries. It takes the finalizer off once a
// live list shows that the garbage collector would do to every member what a teardown would.
func (c Collector) HandOver(ctx context.Context, set Lister, entries report.Entries) (report.Entries, error) {
	// While a workload is replaced with its Pods left running, only a teardown would find them.
	if !c.isHeld() || object.HasAnnotation(c.Parent, keys.Resize(c.Set)) || object.HasAnnotation(c.Parent, keys.Handover(c.Set)) {
		return entries, nil
	}
	// A dropped member that is still in use gets no ownerRef, and may stay for long.
	if slices.ContainsFunc(entries, func(e report.Entry) bool { return e.Action == report.InUse }) {
		return entries, nil
	}
	members, err := set.Members(ctx)
	if err != nil {
		return entries, err
	}
	i := slices.IndexFunc(members, func(live client.Object) bool { return converge.RefersTo(live, c.Parent.GetUID()) != c.Takes(live) })
	if i < 0 {
		return entries, finalizer.Remove(ctx, c.Parents, c.Parent, keys.Finalizer(c.Set))
	}
	if !entries.Done() {
		return entries, nil
	}
	wrong := object.RefOf(c.kind(members[i]), members[i])
	entries = slices.DeleteFunc(entries, func(e report.Entry) bool { return e.Ref == wrong && !e.Action.Changed() })
	return append(entries, report.Entry{Ref: wrong, Action: report.Pending, Waiting: true,
		Message: "the parent keeps its finalizer until this member's ownerRefs are right"}), nil
}
