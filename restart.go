package reconcilekit

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/baseline"
	"github.com/reconcilekit/reconcilekit/internal/consent"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/internal/step"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
	"github.com/reconcilekit/reconcilekit/workloads"
)

// restarts is Options.RestartOnChange during one pass. With the option off, it has no workload.
type restarts struct {
	pass      *pass
	workloads map[report.Ref]updatable
	config    *configuration
	// unrecorded has the inputs of workloads that lack a baseline, each with one of those.
	unrecorded map[report.Ref]report.Ref
}

// newRestarts refuses a workload whose apply would fight the Restarter.
func newRestarts(p *pass) (*restarts, error) {
	r := &restarts{pass: p}
	if !p.opts.RestartOnChange {
		return r, nil
	}
	r.workloads, r.unrecorded = map[report.Ref]updatable{}, map[report.Ref]report.Ref{}
	r.config = &configuration{Reader: readerOf(p.inputs.members, p.parent, p.members), members: map[report.Ref]updatable{}, unwritten: map[report.Ref]bool{}}
	for _, obj := range p.set.Desired() {
		switch u, ok := asUpdatable(p, obj); {
		case ok && isConfiguration(u.ref):
			r.config.members[u.ref] = u
		case ok && podtemplate.Rolls(object.GroupKind(u.ref)):
			if isStamped(obj) {
				return nil, fail.Permanent(u.ref, "it has %s or %s, which only the live object may; remove them from the desired one", keys.RestartBaseline, keys.RestartStamp)
			}
			r.workloads[u.ref] = u
		}
	}
	return r, nil
}

func isStamped(desired client.Object) bool {
	content, _ := object.Content(desired)
	_, stamped, _ := unstructured.NestedFieldNoCopy(podtemplate.Of(content), "metadata", "annotations", keys.RestartStamp)
	return stamped || object.HasAnnotation(desired, keys.RestartBaseline)
}

func (r *restarts) restarter() workloads.Restarter {
	return workloads.Restarter{Client: r.pass.members, Inputs: r.config, Name: r.pass.name, Epoch: r.pass.progress.RestartEpoch}
}

// renewEpoch voids every baseline from an earlier time with the option on.
func (r *restarts) renewEpoch() {
	switch epoch := &r.pass.progress.RestartEpoch; {
	case !r.pass.opts.RestartOnChange:
		*epoch = ""
	case *epoch == "":
		*epoch = string(uuid.NewUUID()) // a count would repeat itself once it was erased
		r.pass.progress.Unrecorded = true
	}
	r.pass.progress.Unrecorded = r.pass.progress.Unrecorded && len(r.laterWorkloads()) > 0
}

// isPassing reports whether a retry alone may mend err.
func isPassing(err error) bool {
	return err != nil && !report.IsPermanent(err) && !apierrors.IsForbidden(err)
}

// observing notes what becomes of the ConfigMaps and Secrets that go through apply,
// and holds a change to one whose users lack a baseline.
func (r *restarts) observing(apply waves.Func) waves.Func {
	if len(r.workloads) == 0 && len(r.unrecorded) == 0 {
		return apply
	}
	apply = step.Unless(r.holdInput, apply)
	return func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		entries, err := apply(ctx, objs)
		r.pass.inputs.wrote(entries)
		for _, e := range entries {
			if isConfiguration(e.Ref) {
				r.config.unwritten[e.Ref] = !object.Written(e.Action)
			}
		}
		return entries, err
	}
}

// applying restarts each workload after its apply, unless that has done it.
func (r *restarts) applying(apply waves.Func) waves.Func {
	if len(r.workloads) == 0 {
		return r.observing(apply)
	}
	return r.after(step.Unless(r.expect, r.observing(apply)), r.restart)
}

// previewing adds the restarts that the desired ConfigMaps and Secrets would cause.
func (r *restarts) previewing(preview waves.Func) waves.Func {
	if len(r.workloads) == 0 {
		return preview
	}
	r.renewEpoch()
	return r.after(preview, func(ctx context.Context, live *unstructured.Unstructured, entry report.Entry) (report.Entry, error) {
		r.config.asDesired = false
		live, err := r.withBaseline(ctx, live)
		if err != nil {
			return entry, err
		}
		r.config.asDesired = true
		why, err := r.restarter().Due(ctx, live)
		if why != "" && entry.Action != report.Recreated {
			entry.Action, entry.RestartReason = report.Configured, reasons(entry.RestartReason, why)
		}
		return entry, err
	})
}

func reasons(first, second string) string { return strings.TrimPrefix(first+"; "+second, "; ") }

// after lets then amend the entry of each workload that is there in its desired form.
func (r *restarts) after(apply waves.Func, then func(context.Context, *unstructured.Unstructured, report.Entry) (report.Entry, error)) waves.Func {
	return func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		entries, err := apply(ctx, objs)
		if entries == nil {
			return nil, err
		}
		for i, entry := range entries {
			w, ok := r.workloads[entry.Ref]
			if !ok || !object.Written(entry.Action) {
				continue
			}
			live, err := w.live(ctx)
			if live != nil {
				entries[i], err = then(ctx, live, entry)
			}
			if errors.Is(err, report.ErrStale) {
				return nil, err
			} else if err != nil {
				entries[i] = fail.Entry(entry.Ref, err)
			}
		}
		return entries, entries.Err()
	}
}

// expect makes one roll of a new template and new data. It returns the zero entry if the apply may follow.
func (r *restarts) expect(ctx context.Context, obj client.Object) report.Entry {
	ref, _, _ := object.Identify(obj, r.pass.members.Scheme())
	w, ok := r.workloads[ref]
	if !ok {
		return report.Entry{}
	}
	wait, err := r.expectFor(ctx, w)
	// What no retry mends is reported after the apply, which may be just what mends it.
	if isPassing(err) {
		return fail.Entry(ref, err)
	}
	return wait
}

func (r *restarts) expectFor(ctx context.Context, w updatable) (report.Entry, error) {
	live, err := w.live(ctx)
	if live == nil {
		return report.Entry{}, err
	}
	r.config.read = nil
	why, err := r.restarter().Due(ctx, live)
	late, isLate := r.config.late()
	if why == "" && !isLate {
		if err == nil && baseline.Of(live, r.pass.progress.RestartEpoch).Next != nil {
			err = r.restarter().Expect(ctx, live) // new Pods will not start with that data after all
		}
		return report.Entry{}, err
	}
	planned, err := r.pass.set.Preview(ctx, []client.Object{w.desired})
	if planned == nil {
		return report.Entry{}, err
	}
	if err != nil || planned[0].RestartReason == "" {
		return report.Entry{}, planned[0].Err // the apply may pass where its dry run has failed
	}
	if isLate {
		return report.Entry{Ref: w.ref, Action: report.Pending, Waiting: true, Message: "its new Pods wait for " + late.String()}, nil
	}
	desired, err := w.over(live.Object)
	if err != nil {
		return report.Entry{}, nil
	}
	change := report.Change{Live: live, Desired: desired, Diff: planned[0].Diff, RestartReason: reasons(planned[0].RestartReason, why)}
	if wait, err := consent.Ask(ctx, r.pass.opts.Apply.BeforeChange, w.ref, change); err != nil {
		return fail.Entry(w.ref, err), nil
	} else if wait.Waiting {
		return wait, nil
	}
	return report.Entry{}, r.restarter().Expect(ctx, live)
}

func (r *restarts) restart(ctx context.Context, live *unstructured.Unstructured, entry report.Entry) (report.Entry, error) {
	restarter, early := r.restarter(), false
	restarter.BeforeChange = func(ctx context.Context, change report.Change) (_ report.Status, err error) {
		if early, err = r.config.unsettled(ctx, r.pass.members); early || err != nil {
			return report.Status{}, err
		}
		// A parent that has since been paused or deleted must not restart anything.
		if _, err := direct.Confirm(ctx, r.pass.parents, r.pass.parent); err != nil || r.pass.opts.Apply.BeforeChange == nil {
			return report.Status{Done: true}, err
		}
		return r.pass.opts.Apply.BeforeChange(ctx, change)
	}
	r.config.read = nil
	switch outcome, err := restarter.Sync(ctx, live); {
	case err != nil || early: // the input's own entry, or its watch, brings the next pass
		return entry, err
	case outcome.Waiting:
		return outcome, nil
	case outcome.Action.Changed() && !entry.Action.Changed():
		entry.Action = outcome.Action
	}
	return entry, nil
}
