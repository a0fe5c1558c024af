package rollout

import (
	"context"
	"maps"
	"slices"
	"time"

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

// RecordBaselines comes before any apply, and restarts nothing. r may be nil.
func (r *Restarts) RecordBaselines(ctx context.Context) error {
	if r == nil {
		return nil
	}
	var failures report.Entries
	for _, ref := range slices.SortedFunc(maps.Keys(r.workloads), report.Ref.Compare) {
		failures = append(failures, report.Entry{Err: fail.On(ref, r.recordFor(ctx, r.workloads[ref]))})
	}
	return failures.Err()
}

// recordLater does the same for the workloads of later stages. That costs a read of each, so it waits until an input is to change.
func (r *Restarts) recordLater(ctx context.Context) error {
	var failures report.Entries
	for _, w := range r.laterWorkloads() {
		r.written.Insert(w.ref) // the set has only the desired objects
		failures = append(failures, report.Entry{Err: fail.On(w.ref, r.recordFor(ctx, w))})
	}
	r.laterRecorded = true
	return failures.Err()
}

// laterWorkloads returns the members that a later stage of the render may list, and whose inputs this one may have.
func (r *Restarts) laterWorkloads() (all []updatable) {
	if !r.Incomplete {
		return nil
	}
	for _, ref := range r.Set.Undesired() {
		if podtemplate.Rolls(object.GroupKind(ref)) {
			all = append(all, updatable{ref: ref, version: "v1", desired: object.Named(ref, "v1")})
		}
	}
	return all
}

// recordFor gives one workload its baseline, or else holds its inputs.
func (r *Restarts) recordFor(ctx context.Context, w updatable) error {
	var live *unstructured.Unstructured
	attempt := func() (outcome report.Entry, err error) {
		if live, err = r.liveWorkload(ctx, w); live == nil {
			return report.Entry{Action: report.Unchanged}, err
		}
		return recordBaseline(ctx, r.baselineWriter(w, live), live)
	}
	outcome, err := attempt()
	if err == nil && outcome.Action == report.Unchanged {
		return nil
	}
	r.written.Insert(w.ref)
	if err == nil && outcome.Waiting {
		outcome, err = attempt() // the set's view of it was behind
	}
	if live != nil && baseline.Of(live, r.Progress.RestartEpoch).Data != nil && !isTransient(err) {
		err = nil // it has a baseline, and its own step tells of what no retry mends
	}
	if err != nil || outcome.Waiting {
		for _, input := range r.inputsOf(ctx, w, live) {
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

// baselineWriter returns a restarter that also ignores what the desired workload does. The digests then leave
// out a newly listed key before it changes. Afterwards, its change could not be told from one of another key.
func (r *Restarts) baselineWriter(w updatable, live *unstructured.Unstructured) workloads.Restarter {
	const key = workloads.RestartIgnoreAnnotation
	restarter := r.restarter()
	if list := object.Annotation(w.desired, key); list == "" || list == object.Annotation(live, key) {
		return restarter
	}
	// The annotation may be an ignored field. If there is no body, the apply reports that.
	if next, err := r.Set.Body(w.desired, live); err == nil {
		restarter.Ignore = object.Annotation(next, key)
	}
	return restarter
}

// HoldInput answers for an object that is about to change under a workload that lacks a baseline.
func (r *Restarts) HoldInput(ctx context.Context, obj client.Object) (report.Entry, bool) {
	ref, _, _ := object.Identify(obj, r.Client.Scheme())
	mayBeUnrecorded := isConfiguration(ref) && !r.laterRecorded && len(r.laterWorkloads()) > 0
	if _, held := r.unrecorded[ref]; !held && !mayBeUnrecorded {
		return report.Entry{}, false
	}
	if planned, _ := r.Set.Preview(ctx, []client.Object{obj}); planned != nil && planned[0].Action == report.Unchanged {
		return report.Entry{}, false
	}
	var err error
	if mayBeUnrecorded {
		err = r.recordLater(ctx)
	}
	user, held := r.unrecorded[ref]
	if !held {
		return report.Entry{}, false
	}
	if err != nil {
		return fail.Entry(ref, err), true
	}
	message := "it changes once " + user.String() + " has a note of the data that its Pods run with"
	return object.Pending(ref, message, 250*time.Millisecond), true
}

// inputsOf names the inputs of a workload. It goes by the desired one if the live one could not be read.
func (r *Restarts) inputsOf(ctx context.Context, w updatable, live *unstructured.Unstructured) []report.Ref {
	if live == nil {
		if live, _ = r.Set.Body(w.desired, nil); live == nil {
			return slices.Collect(maps.Keys(r.config.members)) // it is of a later stage, and may use any of them
		}
		live.SetResourceVersion("unread")
	}
	asked, restarter := &askedFor{}, r.restarter()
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

// withBaseline returns the workload as RecordBaselines would leave it, for a preview.
func (r *Restarts) withBaseline(ctx context.Context, w updatable, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	restarter := r.baselineWriter(w, live)
	dry := &rehearsal{Client: client.NewDryRunClient(restarter.Client), reply: live}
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
