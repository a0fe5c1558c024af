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
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/workloads"
)

// This file notes the data that Pods run with before any of it is changed. Afterwards, nothing would tell that it was another.

// recordBaselines comes before any apply. It restarts nothing.
func (r *restarts) recordBaselines(ctx context.Context) error {
	var failures report.Entries
	for _, ref := range slices.SortedFunc(maps.Keys(r.workloads), report.Ref.Compare) {
		w := r.workloads[ref]
		live, err := w.live(ctx)
		if live == nil && err == nil {
			continue
		}
		var outcome report.Entry
		if err == nil {
			outcome, err = recordBaseline(ctx, r.restarter(), live)
		}
		if err == nil && outcome.Action == report.Unchanged {
			continue
		}
		w.written = true
		r.workloads[ref] = w
		if err == nil && outcome.Waiting {
			// The set's view of it was behind.
			if live, err = w.live(ctx); live != nil {
				outcome, err = recordBaseline(ctx, r.restarter(), live)
			}
		}
		// With a baseline, the workload's own step can tell of what went wrong.
		recorded := live != nil && baseline.Of(live, r.pass.progress.RestartEpoch).Data != nil
		if err != nil && (isPassing(err) || !recorded) {
			failures = append(failures, fail.Entry(ref, err))
		} else if !outcome.Waiting {
			continue
		}
		for _, input := range inputsOf(ctx, r.restarter(), w, live) {
			r.unrecorded[input] = ref
		}
	}
	return failures.Err()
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
