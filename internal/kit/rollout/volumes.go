package rollout

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/consent"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/workloads"
)

// Volumes is the Kit's option GrowVolumes during one pass. The caller finishes a resize that has begun, with the same Grower.
type Volumes struct {
	Members
	Grower *workloads.Grower
	Parent client.Object
	// Parents is the client for the parent, and Finalizer the name that holds it.
	Parents      client.Client
	Finalizer    string
	Keep         prune.KeepPolicy
	BeforeChange consent.Func
}

// Grow answers for a StatefulSet whose claim templates grow, in place of its apply.
func (v Volumes) Grow(ctx context.Context, obj client.Object) (report.Entry, bool) {
	set, live, err := v.statefulSet(ctx, obj)
	if err != nil {
		return fail.Entry(set.ref, err), true
	} else if live == nil {
		return report.Entry{}, false
	}
	return v.grow(ctx, set, live, v.consent)
}

// Preview lets the Grower go as far as its dry runs.
func (v Volumes) Preview(ctx context.Context, obj client.Object) (report.Entry, bool) {
	set, live, err := v.statefulSet(ctx, obj)
	if err != nil {
		return fail.Entry(set.ref, err), true
	} else if live == nil {
		return report.Entry{}, false
	}
	return v.rehearse(ctx, set, live)
}

// InsteadOfReplace answers for a StatefulSet that is being adopted with larger claim templates.
// It has to join the set first, since its successor is a copy and would not be known by its UID.
func (v Volumes) InsteadOfReplace(ctx context.Context, desired, live client.Object, dryRun bool) (report.Entry, bool) {
	set, ok := v.updatable(desired)
	content, whole := live.(*unstructured.Unstructured)
	if !ok || !whole || object.GroupKind(set.ref) != object.StatefulSet {
		return report.Entry{}, false
	}
	entry, grows := v.rehearse(ctx, set, content)
	if entry.Action == report.Recreated && !dryRun {
		return pending(set.ref, "it has joined the set, and is changed next", 2*time.Second), true
	}
	return entry, grows
}

func pending(ref report.Ref, message string, retry time.Duration) report.Entry {
	return report.Entry{Ref: ref, Action: report.Pending, Waiting: true, Message: message, RetryAfter: retry}
}

// statefulSet returns no live object unless obj is a StatefulSet and a member.
func (v Volumes) statefulSet(ctx context.Context, obj client.Object) (updatable, *unstructured.Unstructured, error) {
	set, ok := v.updatable(obj)
	if !ok || object.GroupKind(set.ref) != object.StatefulSet {
		return set, nil, nil
	}
	live, err := v.live(ctx, set, false)
	return set, live, err
}

func (v Volumes) rehearse(ctx context.Context, set updatable, live *unstructured.Unstructured) (report.Entry, bool) {
	var diff []string
	entry, grows := v.grow(ctx, set, live, func(_ context.Context, change report.Change) (report.Status, error) {
		diff = change.Diff
		return report.Status{}, nil
	})
	if diff != nil {
		entry = report.Entry{Ref: entry.Ref, Action: report.Recreated, Diff: diff}
		entry.Message = "its volumes grow with its Pods left running; any other change follows"
	}
	return entry, grows
}

// grow is false if there is nothing to grow.
func (v Volumes) grow(ctx context.Context, set updatable, live *unstructured.Unstructured, before consent.Func) (report.Entry, bool) {
	desired, err := v.Set.Body(set.desired, live)
	if err != nil {
		return report.Entry{}, false // its apply reports that
	}
	entry, _ := v.Grower.Grow(ctx, v.Parent, live, desired, workloads.GrowOptions{Keep: v.Keep, BeforeChange: before})
	return entry, entry.Action != report.Unchanged
}

// consent asks the caller, and then holds the parent: without the finalizer, its
// deletion while the StatefulSet is away would leave the Pods behind.
func (v Volumes) consent(ctx context.Context, change report.Change) (report.Status, error) {
	if v.BeforeChange != nil {
		if status, err := v.BeforeChange(ctx, change); err != nil || !status.Done {
			return status, err
		}
	}
	return report.Status{Done: true}, finalizer.Add(ctx, v.Parents, v.Parent, v.Finalizer)
}
