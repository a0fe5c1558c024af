package reconcilekit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

// collection is the mode of Options.Collect, in which the garbage collector does the teardown.
type collection struct{ *pass }

// takes reports whether a teardown would delete obj, by its metadata and the options.
func (c collection) takes(obj client.Object) bool {
	return !c.opts.Prune.Orphan && keepRules(c.opts.Prune, true).Because(c.kind(obj), obj) == ""
}

func (c collection) kind(obj client.Object) schema.GroupKind {
	gvk, _ := object.Kind(obj, c.members.Scheme()) // Open has refused an object without one
	return gvk.GroupKind()
}

// check refuses each desired object that is not kept, and cannot be left to the garbage collector.
func (c collection) check() error {
	if !c.opts.Collect {
		return nil
	}
	var refusals report.Entries
	for _, obj := range c.set.Desired() {
		if why := c.obstacle(obj); why != "" && isMember(obj) && c.takes(obj) {
			ref, _, _ := object.Identify(obj, c.members.Scheme())
			refusals = append(refusals, fail.Entry(ref, fail.Permanent(ref,
				"%s; give it the annotation %s: teardown to have it outlive the parent, or turn Collect off", why, prune.KeepAnnotation)))
		}
	}
	return refusals.Err()
}

func isMember(desired client.Object) bool {
	return object.Annotation(desired, applyset.OwnershipAnnotation) == ""
}

func (c collection) obstacle(obj client.Object) string {
	switch gk := c.kind(obj); {
	case c.remote:
		return "it would be left behind, as no ownerRef reaches another cluster"
	case c.ref.Namespace != "" && obj.GetNamespace() != c.ref.Namespace:
		return "it would be left behind, as no ownerRef reaches outside the parent's namespace"
	case gk == object.Namespace || gk == object.CRD || gk == object.PV:
		return "the garbage collector would delete it even while it is in use"
	}
	return ""
}

// hasTakenOver reports whether the set is no longer Takeover.Tool's. Until then its members
// have no ownerRefs, so the parent is held as in the other mode.
func (c collection) hasTakenOver() bool {
	return c.opts.Collect && !strings.HasPrefix(object.Annotation(c.parent, keys.Tooling)+"/", c.opts.Apply.Takeover.Tool+"/")
}

// handOver ends a Sync. It takes the finalizer off once a live list shows that
// the garbage collector would do to every member what a teardown would.
func (c collection) handOver(ctx context.Context, entries report.Entries, failure error) (report.Entries, error) {
	if !c.opts.Collect || errors.Is(failure, report.ErrStale) {
		return entries, failure
	}
	name := keys.Finalizer(c.setName)
	// In the middle of a resize, only a teardown would find the StatefulSet's Pods.
	if !slices.Contains(c.parent.GetFinalizers(), name) || (growth{c.pass}).underWay() {
		return entries, failure
	}
	members, err := c.set.Members(ctx)
	var wrong []report.Ref
	for _, live := range members {
		if c.owns(live) != c.takes(live) {
			ref, _, _ := object.Identify(live, c.members.Scheme())
			wrong = append(wrong, ref)
		}
	}
	switch {
	case err != nil:
	case wrong == nil:
		err = finalizer.Remove(ctx, c.parents, c.parent, name)
	case entries.Done():
		entries = slices.DeleteFunc(entries, func(e report.Entry) bool { return e.Ref == wrong[0] && !e.Action.Changed() })
		entries = append(entries, report.Entry{Ref: wrong[0], Action: report.Pending, Waiting: true,
			Message: "the parent keeps its finalizer until this member's ownerRefs are right"})
	}
	return entries, cmp.Or(failure, err)
}

func (c collection) owns(live client.Object) bool {
	return slices.ContainsFunc(live.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == c.parent.GetUID() })
}

// tearsDown reports whether the parent's teardown is the garbage collector's.
func (c collection) tearsDown() bool {
	return c.opts.Collect && c.parent.GetDeletionTimestamp() != nil && !slices.Contains(c.parent.GetFinalizers(), keys.Finalizer(c.setName))
}
