package waves

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/webhook"
	"github.com/reconcilekit/reconcilekit/report"
)

// Apply is [Plan.Forward] for a function that writes one object. write gets a copy, must
// leave the server's reply in it, and says what it did, all as apply.Object
// does. checks, which may be nil, judge that reply. An object that is not ready asks for a requeue.
//
// An object waits, and does not fail, while a webhook in the plan is not up yet. A webhook
// configuration that would shut out its own backend's Pods waits for them, and is written right after
// the backend if that is in a later wave. A new custom resource is waited for until it has a status only
// if the plan has its CRD, which tells that it gets one.
func (p Plan) Apply(
	ctx context.Context, checks Checks, write func(ctx context.Context, obj client.Object) (controllerutil.OperationResult, error),
) (report.Entries, error) {
	w := writer{plan: p, checks: checks, write: write, replies: map[report.Ref]*unstructured.Unstructured{}}
	var all []client.Object
	for _, step := range p.steps {
		all = append(all, objects(step.nodes)...)
	}
	guard := webhook.NewGuard(p.scheme, all, w.reply)
	step := func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		entries := make(report.Entries, len(objs))
		for i, obj := range objs {
			var held bool
			if entries[i], held = guard.Before(ctx, obj); !held {
				entries[i] = w.apply(ctx, obj)
			}
		}
		guard.After(entries)
		// Only the reply to a write shows a backend's Pods, so a configuration in an earlier wave is still to be written.
		guard.CatchUp(ctx, w.apply)
		return entries, entries.Err()
	}
	entries, err := guard.Explain(p.Forward(ctx, step, nil))
	for i := range entries {
		if e := &entries[i]; e.Waiting && e.Action != report.Held {
			e.RetryAfter = cmp.Or(e.RetryAfter, poll)
		}
	}
	return entries, err
}

// writer is one call of Apply.
type writer struct {
	plan    Plan
	checks  Checks
	write   func(context.Context, client.Object) (controllerutil.OperationResult, error)
	replies map[report.Ref]*unstructured.Unstructured
}

func (w writer) reply(_ context.Context, ref report.Ref, _ string) (*unstructured.Unstructured, error) {
	return w.replies[ref], nil
}

// apply writes one object, and judges the reply.
func (w writer) apply(ctx context.Context, obj client.Object) report.Entry {
	ref, gvk, err := object.Identify(obj, w.plan.scheme)
	if err != nil {
		return fail.Entry(ref, err)
	}
	live, did, err := w.send(ctx, ref, obj)
	if err != nil {
		return fail.Entry(ref, err)
	}
	live.SetGroupVersionKind(gvk) // a client leaves it out of a typed reply
	w.replies[ref] = live
	status, err := w.checks.Ready(ctx, live)
	entry := report.Entry{Ref: ref, Action: actionOf(did), Waiting: err == nil && !status.Done,
		Message: status.Message, RetryAfter: status.RetryAfter, Err: err}
	// The wait for a first status counts from creationTimestamp. If that lies in the future, the
	// server's clock is ahead, and only the pass that created the object waits.
	timely := did == controllerutil.OperationResultCreated || !live.GetCreationTimestamp().After(time.Now())
	if status.Provisional > 0 && timely && w.plan.definesStatusOf(gvk) {
		entry.Provisional = status.Provisional
	}
	return entry
}

// definesStatusOf reports whether a CRD in the plan gives the kind a status subresource.
func (p Plan) definesStatusOf(gvk schema.GroupVersionKind) bool {
	for _, step := range p.steps {
		for _, n := range step.nodes {
			if object.GroupKind(n.ref) != object.CRD {
				continue
			}
			if defined, _ := object.Defines(n.obj); defined == gvk.GroupKind() {
				return object.HasStatusSubresource(n.obj, gvk.Version)
			}
		}
	}
	return false
}

func actionOf(did controllerutil.OperationResult) report.Action {
	switch did {
	case controllerutil.OperationResultNone:
		return report.Unchanged
	case controllerutil.OperationResultCreated:
		return report.Created
	}
	return report.Configured
}

func (w writer) send(
	ctx context.Context, ref report.Ref, obj client.Object,
) (*unstructured.Unstructured, controllerutil.OperationResult, error) {
	if _, ok := obj.(*unstructured.Unstructured); ok {
		content, err := object.Content(obj) // DeepCopy panics on an int
		if err != nil {
			return nil, "", fail.Permanent(ref, "it cannot be written as JSON: %w", err)
		}
		obj = &unstructured.Unstructured{Object: content}
	} else {
		obj = obj.DeepCopyObject().(client.Object)
	}
	did, err := w.write(ctx, obj)
	if err != nil {
		return nil, "", err
	}
	if obj.GetResourceVersion() == "" {
		// The desired form has no status, so a custom resource would pass for ready.
		return nil, "", fail.Permanent(ref, "the function that writes it must leave the server's reply in the object that it is given")
	}
	content, err := object.Content(obj)
	return &unstructured.Unstructured{Object: content}, did, err
}
