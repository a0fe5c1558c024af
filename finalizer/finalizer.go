// Package finalizer adds, runs and removes finalizers.
//
// Call [Add] before you create anything that needs cleaning up, and [Run] once
// the object has a deletionTimestamp. Each write is one patch that only the
// version you read accepts, so another client's finalizer is neither dropped
// nor added back; a stale object gives [report.ErrStale]. Only the metadata of
// the object in hand is updated, so a status that you have yet to write survives.
//
// The usual mistake is a clean-up that fails when its target is already gone,
// or was never made. A clean-up may run any number of times: report "done" then.
package finalizer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// Add puts the finalizers on obj. It sends no request if all are there. A name
// should have a domain, as in "example.com/bucket"; the server accepts one without
// only on a custom resource. Add fails if one is missing and obj is being deleted,
// since nothing made from then on would be cleaned up.
func Add(ctx context.Context, c client.Client, obj client.Object, names ...string) error {
	ref, _, err := object.Identify(obj, c.Scheme())
	if err != nil {
		return err
	}
	old := obj.GetFinalizers()
	all := slices.Clone(old)
	for _, name := range names {
		if slices.Contains(all, name) {
			continue
		}
		if len(validation.IsQualifiedName(name)) > 0 {
			return fail.Permanent(ref, "finalizer %q is not of the form example.com/name", name)
		}
		if obj.GetDeletionTimestamp() != nil {
			return fail.Permanent(ref, "it is being deleted, so finalizer %s cannot be added", name)
		}
		all = append(all, name)
	}
	if len(all) == len(old) {
		return nil
	}
	return patch.Send(ctx, c, obj, patch.Meta{Finalizers: &all})
}

// Remove takes the finalizers off obj without running anything. It sends no
// request if none is there.
func Remove(ctx context.Context, c client.Client, obj client.Object, names ...string) error {
	if _, _, err := object.Identify(obj, c.Scheme()); err != nil {
		return err
	}
	return patch.Send(ctx, c, obj, patch.WithoutFinalizers(obj, names))
}

// defaultRetry is for a "not yet" that names no delay, since no event may come to wake the controller.
const defaultRetry = 10 * time.Second

// Step is one clean-up, and the finalizer that stands for it.
type Step struct {
	// Name is the finalizer, as given to [Add].
	Name string
	// Run says "done" or "not yet", or fails. It must not block. "Not yet"
	// without a RetryAfter gets one of 10 seconds.
	Run func(ctx context.Context) (report.Status, error)
}

// Run runs the steps in order on an object that is being deleted, and stops at
// the first that is not done. It removes each step's finalizer as soon as the
// step is done, and skips a step whose finalizer is absent, so a new process
// carries on where the last one stopped.
//
// A stale obj shows only when a finalizer is removed, after its step has run. So
// name what a step deletes after obj's UID, or it may delete what belongs to a new object of the same name.
func Run(ctx context.Context, c client.Client, obj client.Object, steps ...Step) (report.Status, error) {
	ref, _, err := object.Identify(obj, c.Scheme())
	if err != nil {
		return report.Status{}, err
	}
	if obj.GetDeletionTimestamp() == nil {
		return report.Status{}, fail.Permanent(ref, "it is not being deleted, so its clean-ups must not run")
	}
	for i, step := range steps {
		if step.Run == nil || slices.ContainsFunc(steps[:i], func(s Step) bool { return s.Name == step.Name }) {
			return report.Status{}, fail.Permanent(ref, "clean-up %q needs a Run function and a name of its own", step.Name)
		}
	}
	for _, step := range steps {
		if !slices.Contains(obj.GetFinalizers(), step.Name) {
			continue
		}
		status, err := step.Run(ctx)
		if err != nil {
			return report.Status{}, fail.On(ref, fmt.Errorf("clean-up %s: %w", step.Name, err))
		}
		if !status.Done {
			if status.Message == "" {
				status.Message = "waiting for clean-up " + step.Name
			}
			status.RetryAfter = cmp.Or(status.RetryAfter, defaultRetry)
			return status, nil
		}
		if err := Remove(ctx, c, obj, step.Name); err != nil {
			return report.Status{}, err
		}
		log.FromContext(ctx).Info("Finalizer removed", "action", "finalized", "object", ref.String(), "finalizer", step.Name)
	}
	return report.Status{Done: true}, nil
}
