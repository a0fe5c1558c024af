package reconcilekit

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/baseline"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/workloads"
)

// This file notes the data that Pods run with before any of it is changed. Afterwards, nothing would tell that it was another.

// recordBaselines comes before any apply. It restarts nothing.
func (r *restarts) recordBaselines(ctx context.Context) error {
	var failures report.Entries
	for _, ref := range slices.SortedFunc(maps.Keys(r.workloads), report.Ref.Compare) {
		w := r.workloads[ref]
		failures = append(failures, report.Entry{Err: fail.On(ref, r.recordFor(ctx, &w))})
		r.workloads[ref] = w
	}
	if !r.pass.progress.Unrecorded {
		return failures.Err()
	}
	for _, w := range r.laterWorkloads() {
		failures = append(failures, report.Entry{Err: fail.On(w.ref, r.recordFor(ctx, &w))})
	}
	if err := failures.Err(); err != nil || len(r.unrecorded) > 0 {
		return err
	}
	r.pass.progress.Unrecorded = false
	return r.pass.saveProgress(ctx)
}

// laterWorkloads returns the members that a later stage of the render may list, and whose inputs this one may have.
func (r *restarts) laterWorkloads() (all []updatable) {
	if !r.pass.opts.Incomplete || !r.pass.opts.RestartOnChange {
		return nil
	}
	for _, ref := range r.pass.set.Undesired() {
		if podtemplate.Rolls(object.GroupKind(ref)) {
			all = append(all, updatable{pass: r.pass, ref: ref, desired: named(ref, "v1"), uncached: true})
		}
	}
	return all
}

// recordFor gives one workload its baseline, or else holds its inputs.
func (r *restarts) recordFor(ctx context.Context, w *updatable) error {
	var live *unstructured.Unstructured
	attempt := func() (outcome report.Entry, err error) {
		if live, err = w.live(ctx); live == nil {
			return report.Entry{Action: report.Unchanged}, err
		}
		return recordBaseline(ctx, r.restarter(), live)
	}
	outcome, err := attempt()
	if err == nil && outcome.Action == report.Unchanged {
		return nil
	}
	w.uncached = true
	if err == nil && outcome.Waiting {
		outcome, err = attempt() // the set's view of it was behind
	}
	if live != nil && baseline.Of(live, r.pass.progress.RestartEpoch).Data != nil && !isPassing(err) {
		err = nil // it has a baseline, and its own step tells of what no retry mends
	}
	if err != nil || outcome.Waiting {
		for _, input := range inputsOf(ctx, r.restarter(), *w, live) {
			r.unrecorded[input] = w.ref
		}
	}
	return err
}

// recordBaseline leaves a workload as it is if its restart is due, which covers any further change.
func recordBaseline(ctx context.Context, restarter workloads.Restarter, live *unstructured.Unstructured) (report.Entry, error) {
	if why, err := restarter.Due(ctx, live); err != nil || why != "" {
		return report.Entry{Action: report.Unchanged}, err
	}
	restarter.BeforeChange = func(context.Context, report.Change) (report.Status, error) { return report.Status{}, nil }
	return restarter.Sync(ctx, live)
}

// holdInput returns the zero entry unless obj is about to change under a workload that lacks a baseline.
func (r *restarts) holdInput(ctx context.Context, obj client.Object) report.Entry {
	ref, _, _ := object.Identify(obj, r.pass.members.Scheme())
	user, held := r.unrecorded[ref]
	if !held {
		return report.Entry{}
	}
	if planned, _ := r.pass.set.Preview(ctx, []client.Object{obj}); planned != nil && planned[0].Action == report.Unchanged {
		return report.Entry{}
	}
	return report.Entry{Ref: ref, Action: report.Pending, Waiting: true, RetryAfter: staleDelay,
		Message: "it changes once " + user.String() + " has a note of the data that its Pods run with"}
}

// inputsOf names the inputs of a workload. It goes by the desired one if the live one could not be read.
func inputsOf(ctx context.Context, restarter workloads.Restarter, w updatable, live *unstructured.Unstructured) []report.Ref {
	if live == nil {
		if live, _ = w.over(nil); live == nil {
			return nil
		}
		live.SetResourceVersion("unread")
	}
	asked := &askedFor{}
	restarter.Inputs = asked
	_, _ = restarter.Due(ctx, live) // a workload that it refuses is never restarted
	return asked.refs
}

// askedFor notes what is read through it, and has nothing.
type askedFor struct {
	client.Reader
	refs []report.Ref
}

func (a *askedFor) Get(_ context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	a.refs = append(a.refs, configurationRef(key, obj))
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

// withBaseline returns the workload as recordBaselines would leave it, for a preview.
func (r *restarts) withBaseline(ctx context.Context, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	dry := &rehearsal{Client: client.NewDryRunClient(r.pass.members), reply: live}
	restarter := r.restarter()
	restarter.Client = dry
	_, err := recordBaseline(ctx, restarter, live)
	return dry.reply, err
}

// rehearsal keeps the reply to a dry run.
type rehearsal struct {
	client.Client
	reply *unstructured.Unstructured
}

func (r *rehearsal) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	err := r.Client.Patch(ctx, obj, patch, opts...)
	if reply, ok := obj.(*unstructured.Unstructured); ok && err == nil {
		r.reply = reply
	}
	return err
}
