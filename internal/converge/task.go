package converge

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	// MaxRaces bounds how often an object is read again because it changed before our write.
	MaxRaces = 4
	// maxRejections allows for one at each reading, and for some versions to restate.
	maxRejections = 2 * MaxRaces
)

// task is one run: it takes an object from decision to decision.
type task struct {
	engine *Engine
	req    Request
	form   *Form
	reading

	// done is set together with the outcome's state.
	done bool
	out  Outcome
	// patched is set once a patch has changed the object, whatever the steps after it find.
	patched bool
	// notStored is set once the client has turned a write that would change the object into a dry run.
	notStored bool
	// written is the reply to the last write. rechecked is set once its ownerRef was found wrong.
	written   *unstructured.Unstructured
	rechecked bool
	// previewed is the reply to the dry run that a preview's diff comes from.
	previewed *unstructured.Unstructured
	takenOver takenOver
	// removed has the paths of the fields that a repair in place has removed.
	removed []string
}

// reading is one read of the live object, and what was learnt about it. Each write is pinned to it.
type reading struct {
	state decide.State
	live  *unstructured.Unstructured
	claim Claim
	drift fields.Drift
	// rejection is the server's answer to an invalid apply.
	rejection error
	// noPatch is set once dry runs have shown that no update will do.
	noPatch bool
	// rewritten means that this form was applied, and a field that we own has another value.
	rewritten bool
	// rewritesProbed is set once a dry run has told whether that is so. For a Secret, secretRewritten is its answer.
	rewritesProbed, secretRewritten bool
	// admitted is what admission makes of a new form, if that has rewritten values which the live object has too.
	admitted *unstructured.Unstructured
	// triedAsRewritten is set once an apply has sent the rewritten fields as they are.
	triedAsRewritten bool
	// templateProbed is set once a dry run has told whether the Pod template changes, and templateChanges is its answer.
	templateProbed, templateChanges bool
	// additionsProbed is set once a dry run has told which of others' additions to the Pod template can go, and additions has those.
	additionsProbed bool
	additions       []fieldpath.Path
	// agreed is set once BeforeChange has said go, or has nothing to say.
	agreed bool
	// updateAllowed is set once BeforeUpdate has passed.
	updateAllowed bool
	// ownerRefsDone is set once a Mark has dealt with the ownerRefs.
	ownerRefsDone bool
	// putOff is set once the hook Replace has said that it is too early. The task's form is then the rest of the desired one.
	putOff putOff
}

func (e *Engine) newTask(req Request) *task {
	return &task{engine: e, req: req, form: req.Form, out: Outcome{Entry: report.Entry{Ref: req.Form.Ref}}}
}

func (t *task) run(ctx context.Context) error {
	if t.req.Live != nil {
		t.observe(ctx, t.req.Live)
	}
	for races, rejections := 0, 0; ; {
		if err := t.engine.Refresh(t.form); err != nil {
			return err
		}
		d := decide.Next(t.facts())
		err := t.carryOut(ctx, d)
		rejected := t.isRejection(d.Step, err)
		// A patch passed its dry run, so if it or the apply after it is refused, something has changed.
		outrun := fail.IsRace(err) || d.Step == decide.Patch && fail.IsFieldRejection(err)
		switch {
		case rejected && t.state == decide.Present && rejections < maxRejections:
			rejections++
			t.rejection = err
		case rejected && t.state == decide.Unread, outrun && races < MaxRaces:
			races++
			t.forgetReading()
		case err != nil:
			return err
		case t.done && t.out.Entry.Action.Changed() && !t.rechecked && t.engine.Owner.Wrong(t.form, t.written):
			// The write has added or removed a keep marker, and the ownerRef has to follow.
			t.done, t.rechecked, t.patched = false, true, true
			t.req.Known = Known{Cached: decide.Cached{Exists: true, Applied: true}, UID: t.written.GetUID(), ServerDrift: t.out.Drift}
			t.observe(ctx, t.written)
		case t.done:
			return nil
		}
	}
}

// isRejection reports whether err is an answer that another step may get round.
func (t *task) isRejection(step decide.Step, err error) bool {
	if step == decide.Apply && fail.IsFieldRejection(err) {
		return true
	}
	return step != decide.Restate && step != decide.Ask && t.inconvertible(err)
}

// forgetReading has the next decision start from a new read.
func (t *task) forgetReading() {
	known := t.req.Known.Cached
	t.req.Known.Cached = decide.Cached{Exists: known.Exists, Applied: known.Applied}
	t.reading, t.form, t.req.ReadFirst, t.out.Raced = reading{}, t.req.Form, true, true
}

// observe takes in a reading of the live object, which is nil if it is missing.
func (t *task) observe(ctx context.Context, live *unstructured.Unstructured) {
	t.form = t.req.Form
	if live == nil {
		t.reading = reading{state: decide.Absent}
		return
	}
	t.reading = reading{state: decide.Present, live: live}
	if t.form.Ownership != decide.Member || live.GetDeletionTimestamp() != nil {
		return
	}
	if t.req.Claim != nil {
		t.claim = t.req.Claim(ctx, live)
	}
	if t.claim.Refusal == nil {
		t.engine.IDLabel.Note(live)
	}
}

func (t *task) carryOut(ctx context.Context, d decide.Decision) error {
	if d.Step == decide.Apply || d.Step == decide.Patch || d.Step == decide.Replace {
		if err := t.allowUpdate(ctx); err != nil {
			return err
		}
	}
	switch d.Step {
	case decide.Nothing:
		if t.state == decide.Unread {
			t.finish(Unread, report.Unchanged)
		} else {
			t.settle(report.Unchanged, t.drift.Sum)
		}
		return nil
	case decide.Wait:
		t.out.Reason = d.Reason
		t.finish(Waiting, report.Pending)
		return nil
	case decide.Read:
		live, err := t.engine.Server.Read(ctx, t.form.GVK, client.ObjectKey{Namespace: t.form.Ref.Namespace, Name: t.form.Ref.Name})
		t.observe(ctx, live)
		return err
	case decide.Probe:
		return t.probe(ctx, d.Reason)
	case decide.Ask:
		return t.ask(ctx)
	case decide.Create:
		return t.create(ctx)
	case decide.Apply:
		t.triedAsRewritten = d.Reason == decide.Rewritten
		return t.apply(ctx)
	case decide.Restate:
		return t.restate(ctx)
	case decide.Patch:
		return t.patch(ctx)
	case decide.Mark:
		return t.mark(ctx, d.Reason)
	case decide.Replace:
		return t.replace(ctx, d.Reason)
	}
	if d.Reason == decide.Rejected {
		return t.rejection
	}
	return t.claim.Refusal
}

func (t *task) probe(ctx context.Context, about decide.Reason) error {
	switch about {
	case decide.Additions:
		return t.probeAdditions(ctx)
	case decide.Leftovers:
		return t.arrangeLeftovers(ctx)
	}
	return t.probeRewrites(ctx)
}

func (t *task) allowUpdate(ctx context.Context) error {
	if t.req.BeforeUpdate == nil || t.live == nil || t.updateAllowed {
		return nil
	}
	t.updateAllowed = true
	return t.req.BeforeUpdate(ctx, t.live, t.body())
}

// beforeWrite does nothing in a preview.
func (t *task) beforeWrite(ctx context.Context) error {
	if t.req.DryRun {
		return nil
	}
	return t.engine.beforeWrite(ctx)
}

// body returns what to apply over the reading in hand.
func (t *task) body() *unstructured.Unstructured { return t.engine.Body(t.form, t.live) }

func (t *task) hasMarks(live client.Object) bool {
	return t.engine.Marks == nil || t.engine.Marks.Has(t.form.Ref, live)
}

func (t *task) diff(before, after *unstructured.Unstructured) []string {
	return Diff(t.form.GVK.GroupKind(), before.Object, after.Object)
}

// finish ends the run with the object as it is in hand.
func (t *task) finish(state State, action report.Action) {
	t.done, t.out.State, t.out.Live = true, state, t.live
	t.out.Entry = report.Entry{Ref: t.form.Ref, Action: action}
}

func (t *task) settle(action report.Action, drift uint64) {
	t.finish(Settled, action)
	t.out.Drift = drift
}

// report ends the run with an entry that a hook or a dry run has led to.
func (t *task) report(entry report.Entry) {
	t.finish(Reported, entry.Action)
	t.out.Entry = entry
}

// conclude adds to the outcome what the steps on the way have done.
func (t *task) conclude(ctx context.Context, err error) Outcome {
	out := t.out
	if err != nil {
		out.Entry = report.Entry{Ref: t.form.Ref, Action: report.Failed}
	}
	if t.patched && out.Entry.Action == report.Unchanged {
		out.Entry.Action = report.Configured
	}
	if out.State == Settled && (t.notStored || t.req.DryRun && t.patched) {
		out.State = NotStored
	}
	if out.Entry.Action == report.Configured && t.takenOver.before != nil && t.written != nil {
		out.Entry.Diff = t.diff(t.takenOver.before, t.written)
		t.takenOver.log(ctx, out.Entry)
	}
	if err == nil {
		t.putOff.explain(&out.Entry)
	}
	named := fields.DiffPaths(out.Entry.Diff)
	for _, path := range t.removed {
		if !slices.ContainsFunc(named, func(line string) bool { return strings.HasPrefix(line, "- "+path) }) {
			out.Entry.Diff = append(out.Entry.Diff, "- "+path)
		}
	}
	return out
}
