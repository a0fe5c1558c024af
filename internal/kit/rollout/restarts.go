package rollout

import (
	"context"
	"errors"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/baseline"
	"github.com/reconcilekit/reconcilekit/internal/consent"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/internal/progress"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/workloads"
)

// Restarts is the Kit's option RestartOnChange during one pass. Set the exported fields, and call Find.
type Restarts struct {
	Members
	Parent client.Object
	// Parents is the client for the parent.
	Parents client.Client
	// Inputs reads ConfigMaps and Secrets, and may lag.
	Inputs   client.Reader
	Progress *progress.Progress
	// Incomplete means that a later stage may list more workloads.
	Incomplete   bool
	BeforeChange consent.Func
	// Verify is as in the set's options. No Pod is restarted onto an input that fails it.
	Verify map[report.Ref]func(live *unstructured.Unstructured) error

	workloads map[report.Ref]updatable
	// written has the workloads that were written to behind the set's back.
	written sets.Set[report.Ref]
	config  *configuration
	// unrecorded has the inputs of workloads that lack a baseline, each with one of those.
	unrecorded map[report.Ref]report.Ref
	// passed has the inputs of workloads whose turn is over, each with one of those. late has those that have changed since.
	passed, late map[report.Ref]report.Ref
	// laterRecorded is set once the workloads of later stages have been given their baselines.
	laterRecorded bool
}

// Find notes the desired workloads and their configuration. It refuses a workload whose apply would fight the Restarter.
func (r *Restarts) Find() error {
	r.workloads, r.written, r.unrecorded = map[report.Ref]updatable{}, sets.New[report.Ref](), map[report.Ref]report.Ref{}
	r.config = &configuration{Reader: r.Inputs, set: r.Members, members: map[report.Ref]updatable{}, unwritten: map[report.Ref]bool{}}
	r.config.verify = r.Verify
	r.passed, r.late = map[report.Ref]report.Ref{}, map[report.Ref]report.Ref{}
	for _, obj := range r.Set.Desired() {
		switch u, ok := r.updatable(obj); {
		case ok && isConfiguration(u.ref):
			r.config.members[u.ref] = u
		case ok && podtemplate.Rolls(object.GroupKind(u.ref)):
			if isStamped(obj) {
				return fail.Permanent(u.ref, "it has %s or %s, which only the live object may; remove them from the desired one",
					keys.RestartBaseline, keys.RestartStamp)
			}
			r.workloads[u.ref] = u
		}
	}
	return nil
}

func isStamped(desired client.Object) bool {
	content, _ := object.Content(desired)
	_, stamped, _ := unstructured.NestedFieldNoCopy(podtemplate.Of(content), "metadata", "annotations", keys.RestartStamp)
	return stamped || object.HasAnnotation(desired, keys.RestartBaseline)
}

func (r *Restarts) restarter() workloads.Restarter {
	return workloads.Restarter{Client: r.Client, Inputs: r.config, Name: r.Manager, Epoch: r.Progress.RestartEpoch}
}

func (r *Restarts) liveWorkload(ctx context.Context, w updatable) (*unstructured.Unstructured, error) {
	return r.live(ctx, w, r.written.Has(w.ref))
}

// StartEpoch begins a new one if the option has just been turned on, which voids every baseline from an earlier time.
func (r *Restarts) StartEpoch() {
	if r.Progress.RestartEpoch == "" {
		r.Progress.RestartEpoch = string(uuid.NewUUID()) // a count would repeat itself once it was erased
	}
}

// EndEpoch is for a pass with the whole desired list, and with the option off.
func EndEpoch(p *progress.Progress) { p.RestartEpoch = "" }

// isTransient reports whether a retry alone may mend err.
func isTransient(err error) bool {
	return err != nil && !report.IsPermanent(err) && !apierrors.IsForbidden(err)
}

// NoteInputs takes in what has become of the ConfigMaps and Secrets among the entries.
func (r *Restarts) NoteInputs(entries report.Entries) {
	for _, e := range entries {
		if isConfiguration(e.Ref) {
			r.config.unwritten[e.Ref] = !object.Written(e.Action)
		}
		if user, late := r.passed[e.Ref]; late && e.Action.Changed() && e.Err == nil {
			r.late[e.Ref] = user
		}
	}
	r.HoldLateInputs(entries)
}

// HoldLateInputs has each input wait that was changed after its workload's turn, as only another pass can restart that.
// Call it after the walk too, since one that does not wait for readiness ends every wait. r may be nil.
func (r *Restarts) HoldLateInputs(entries report.Entries) {
	if r == nil {
		return
	}
	for i, e := range entries {
		if user, late := r.late[e.Ref]; late {
			entries[i].Waiting, entries[i].RetryAfter = true, time.Millisecond
			entries[i].Message = user.String() + " may have to restart for it"
		}
	}
}

// Restart restarts each workload among the entries, if that is due and its apply has not done it.
func (r *Restarts) Restart(ctx context.Context, entries report.Entries) error {
	return r.amend(ctx, entries, r.restart)
}

// Preview adds to the entries the restarts that the desired ConfigMaps and Secrets would cause.
func (r *Restarts) Preview(ctx context.Context, entries report.Entries) error {
	return r.amend(ctx, entries, r.preview)
}

func (r *Restarts) preview(ctx context.Context, live *unstructured.Unstructured, entry report.Entry) (report.Entry, error) {
	if entry.Action == report.Recreated {
		return entry, nil // its own entry says whether that restarts Pods
	}
	r.config.asDesired = false
	live, err := r.withBaseline(ctx, r.workloads[entry.Ref], live)
	if err != nil {
		return entry, err
	}
	r.config.asDesired = true
	why, err := r.restarter().Due(ctx, live)
	if why != "" {
		entry.Action, entry.RestartReason = report.Configured, reasons(entry.RestartReason, why)
	}
	return entry, err
}

func reasons(first, second string) string { return strings.TrimPrefix(first+"; "+second, "; ") }

type amendment func(ctx context.Context, live *unstructured.Unstructured, entry report.Entry) (report.Entry, error)

// amend goes through the workloads that are there in their desired form. It fails only for a stale parent.
func (r *Restarts) amend(ctx context.Context, entries report.Entries, amended amendment) error {
	for i, entry := range entries {
		w, ok := r.workloads[entry.Ref]
		if !ok || !object.Written(entry.Action) {
			continue
		}
		live, err := r.liveWorkload(ctx, w)
		if live != nil {
			entries[i], err = amended(ctx, live, entry)
		}
		if errors.Is(err, report.ErrStale) {
			return err
		} else if err != nil {
			entries[i] = fail.Entry(entry.Ref, err)
		}
	}
	return nil
}

// Expect comes before a workload's apply, and makes one roll of a new template and new data. It answers if the apply has to wait.
func (r *Restarts) Expect(ctx context.Context, obj client.Object) (report.Entry, bool) {
	ref, _, _ := object.Identify(obj, r.Client.Scheme())
	w, ok := r.workloads[ref]
	if !ok {
		return report.Entry{}, false
	}
	wait, err := r.expect(ctx, w)
	// What no retry mends is reported after the apply, which may be just what mends it.
	if isTransient(err) {
		return fail.Entry(ref, err), true
	}
	return wait, wait.Waiting || wait.Err != nil
}

func (r *Restarts) expect(ctx context.Context, w updatable) (report.Entry, error) {
	live, err := r.liveOrReleased(ctx, w, r.written.Has(w.ref))
	if live == nil {
		return report.Entry{}, err
	}
	r.config.read = nil
	why, err := r.restarter().Due(ctx, live)
	late, isLate := r.config.late()
	if why == "" && !isLate {
		if err == nil && baseline.Of(live, r.Progress.RestartEpoch).Next != nil {
			err = r.restarter().Expect(ctx, live) // new Pods will not start with that data after all
		}
		return report.Entry{}, err
	}
	planned, err := r.Set.Preview(ctx, []client.Object{w.desired})
	if planned == nil {
		return report.Entry{}, err
	}
	if err != nil || !changesTemplate(planned[0]) {
		return report.Entry{}, planned[0].Err // the apply may pass where its dry run has failed
	}
	if isLate {
		return object.Pending(w.ref, "its new Pods wait for "+late.String(), 0), nil
	}
	desired, err := r.Set.Body(w.desired, live)
	if err != nil {
		return report.Entry{}, nil
	}
	change := report.Change{Live: live, Desired: desired, Diff: planned[0].Diff}
	if planned[0].RestartReason != "" {
		change.RestartReason = reasons(planned[0].RestartReason, why)
	}
	if wait, err := consent.Ask(ctx, r.BeforeChange, w.ref, change); err != nil {
		return fail.Entry(w.ref, err), nil
	} else if wait.Waiting {
		return wait, nil
	}
	return report.Entry{}, r.restarter().Expect(ctx, live)
}

// changesTemplate is also true if no Pod restarts yet, as under OnDelete. A second new template would outdate those that do later.
func changesTemplate(planned report.Entry) bool {
	return planned.RestartReason != "" || fields.DiffTouches(planned.Diff, "spec.template")
}

func (r *Restarts) restart(ctx context.Context, live *unstructured.Unstructured, entry report.Entry) (report.Entry, error) {
	restarter, early := r.restarter(), false
	restarter.BeforeChange = func(ctx context.Context, change report.Change) (_ report.Status, err error) {
		if early, err = r.config.unsettled(ctx); early || err != nil {
			return report.Status{}, err
		}
		// A parent that has since been paused or deleted must not restart anything.
		if _, err := direct.Confirm(ctx, r.Parents, r.Parent); err != nil || r.BeforeChange == nil {
			return report.Status{Done: true}, err
		}
		return r.BeforeChange(ctx, change)
	}
	r.config.read = nil
	outcome, err := restarter.Sync(ctx, live)
	for _, input := range r.config.read {
		r.passed[input.ref] = entry.Ref
	}
	switch {
	case err != nil || early: // the input's own entry, or its watch, brings the next pass
		return entry, err
	case outcome.Waiting:
		return outcome, nil
	case outcome.Action.Changed() && !entry.Action.Changed():
		entry.Action = outcome.Action
	}
	return entry, nil
}
