package applyset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	// poll is how soon to look again at an object that no watch reports on.
	poll = 2 * time.Second
	// maxRaces bounds how often an object is read again because it changed before our write.
	maxRaces = 4
	// maxRejections allows for one at each reading, and for some versions to restate.
	maxRejections = 2 * maxRaces
)

// again is the entry of a step after which there is more to decide.
var again report.Entry

// task takes one desired object from decision to decision, until it has an entry.
type task struct {
	*pass
	*member
	turn   decide.Turn
	dryRun bool
	// distrust is set once the cache was shown wrong, or not enough.
	distrust bool
	// patched is set once a patch has changed the object, whatever the steps after it find.
	patched bool
	// written is the reply to the last write. rechecked is set once that was observed, for its ownerRef.
	written   *unstructured.Unstructured
	rechecked bool
	taken     taken
	// removed has the paths of the fields that a repair in place has removed.
	removed []string
	observed
}

// observed is one reading of the live object, and what was learnt about it. Each write is pinned to it.
type observed struct {
	state decide.State
	live  *unstructured.Unstructured
	// foreign is why the set may not write to it.
	foreign error
	drift   fields.Drift
	// rejection is the server's answer to an invalid apply.
	rejection error
	// noPatch is set once dry runs have shown that no update will do.
	noPatch bool
	// rewritten means that this form was applied, and a field that the set owns has another value.
	rewritten bool
	// agreed is set once BeforeChange has said go, or has nothing to say.
	agreed bool
	// leftOldParent is set once the ownerRef to another set's parent was dealt with.
	leftOldParent bool
	// selectorChecked is set once a Service's new selector was found safe.
	selectorChecked bool
}

// steps are the steps that write: for real, or as a preview.
type steps interface {
	// begin comes before a hook of the caller's, which may write.
	begin(ctx context.Context) error
	create(ctx context.Context, obj *unstructured.Unstructured) (report.Entry, error)
	apply(ctx context.Context) (report.Entry, error)
	restate(ctx context.Context) (report.Entry, error)
	patch(ctx context.Context, found inplace.Patch) (report.Entry, error)
	mark(ctx context.Context, why decide.Reason) (report.Entry, error)
	// recreate follows the deletion of the live object.
	recreate(ctx context.Context, deleted report.Entry) (report.Entry, error)
}

func (t *task) steps() steps {
	if t.dryRun {
		return previewer{t}
	}
	return writer{t}
}

// fromCache returns the entry if it takes neither a request nor the object's content.
func (t *task) fromCache() report.Entry {
	switch d := decide.Next(t.facts()); {
	case t.absence != notAbsent && t.awaitsCRD():
		return t.absence.entry(t.member)
	case t.optional && kube.IsNoResource(t.err):
		return polled.entry(t.member) // its CRD is going away just now
	case d.Reason == decide.Unchanged:
		return t.result()
	case d.Step == decide.Refuse && errors.Is(t.err, kube.ErrNotServed):
		return fail.Entry(t.Ref, fmt.Errorf("%w in %s", kube.ErrNotServed, t.gvk.GroupVersion()))
	case d.Step == decide.Refuse:
		return fail.Entry(t.Ref, t.err)
	case t.err != nil || t.paused:
		return t.wait(d.Reason)
	}
	return again
}

// run brings the object to its desired state, reading it only when it must.
func (t *task) run(ctx context.Context) report.Entry {
	known := t.Cached != nil
	t.patched = t.member.protected && !t.dryRun
	entry, err := t.converge(ctx)
	t.listed, t.content = nil, nil
	if err != nil {
		t.Fresh = false
		if entry = (optional{t.pass}).excuse(ctx, t.member, err); entry.Action != "" {
			return entry
		}
		entry = fail.Entry(t.Ref, err)
		var failure *report.Error
		if t.desired.crds[t.gvk.GroupKind()] != nil && (fail.IsSchemaMismatch(err) || fail.IsFieldRejection(err)) && errors.As(entry.Err, &failure) {
			failure.Permanent = false // the server may not have taken in its CRD's new schema yet
		}
		return t.withRemoved(entry)
	}
	if t.patched && entry.Action == report.Unchanged {
		entry.Action = report.Configured
	}
	t.taken.explain(ctx, t, &entry)
	entry = t.withRemoved(entry)
	brake{t}.count(entry, known)
	if entry.Waiting && entry.RetryAfter == 0 && t.index == nil && entry.Action != report.Held {
		entry.RetryAfter = poll
	}
	if entry.Action.Changed() && !t.dryRun {
		log.FromContext(ctx).Info("Member "+string(entry.Action), "action", entry.Action, "object", t.Ref.String())
	}
	return entry
}

// withRemoved names those fields in the entry, unless its diff does.
func (t *task) withRemoved(entry report.Entry) report.Entry {
	named := fields.DiffPaths(entry.Diff)
	for _, path := range t.removed {
		if !slices.ContainsFunc(named, func(line string) bool { return strings.HasPrefix(line, "- "+path) }) {
			entry.Diff = append(entry.Diff, "- "+path)
		}
	}
	return entry
}

func (t *task) converge(ctx context.Context) (report.Entry, error) {
	if t.listed != nil {
		t.observe(ctx, t.listed)
	}
	for races, rejections := 0, 0; ; {
		// A reading may show that the set sends the parent's ID label after all.
		if err := t.prepare(t.member); err != nil {
			return again, err
		}
		d := decide.Next(t.facts())
		entry, err := t.carryOut(ctx, d)
		rejected := d.Step == decide.Apply && fail.IsFieldRejection(err) || d.Step != decide.Restate && d.Step != decide.Ask && patcher{t}.inconvertible(err)
		// A patch passed its dry run, so if it or the apply after it is refused, something has changed.
		outrun := isRace(err) || d.Step == decide.Patch && fail.IsFieldRejection(err)
		switch {
		case rejected && t.state == decide.Present && rejections < maxRejections:
			rejections++
			t.rejection = err
		case rejected && t.state == decide.Unread, outrun && races < maxRaces:
			races++
			t.observed, t.Fresh, t.distrust = observed{}, false, true
		case err == nil && entry.Action.Changed() && !t.rechecked && parentRef{t.marks}.wrong(t.member, t.written):
			t.rechecked, t.patched = true, true // the write has added or removed a keep marker
			t.observe(ctx, t.written)
		case err != nil || entry.Action != "":
			return entry, err
		}
	}
}

// isRace tells a failed precondition from a conflict over fields.
func isRace(err error) bool {
	return apierrors.IsConflict(err) && !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

func (t *task) carryOut(ctx context.Context, d decide.Decision) (report.Entry, error) {
	if d.Step == decide.Apply || d.Step == decide.Patch || d.Step == decide.Replace {
		if err := t.checkSelector(ctx); err != nil {
			return again, err
		}
	}
	if d.Step == decide.Apply || d.Step == decide.Patch {
		t.taken.note(t)
		if released, err := (leftovers{t}).arrange(ctx); err != nil {
			return again, err
		} else if released {
			d.Step = decide.Patch // a fold of its own would give them up even if the change never follows
		}
	}
	switch d.Step {
	case decide.Nothing:
		if t.state == decide.Unread {
			return t.result(), nil
		}
		return t.judge(ctx, t.live, t.drift.Sum), nil
	case decide.Read:
		live, err := t.tracker.api.Get(ctx, t.res, t.Ref.Namespace, t.Ref.Name)
		t.observe(ctx, live)
		return again, err
	case decide.Ask:
		return asker{t}.ask(ctx)
	case decide.Create:
		return t.createAsked(ctx)
	case decide.Apply:
		return t.steps().apply(ctx)
	case decide.Restate:
		return t.steps().restate(ctx)
	case decide.Patch:
		return patcher{t}.run(ctx)
	case decide.Mark:
		t.leftOldParent = true
		return t.steps().mark(ctx, d.Reason)
	case decide.Replace:
		return t.replace(ctx, d.Reason)
	case decide.Wait:
		if d.Reason == decide.Throttled {
			return brake{t}.wait(ctx), nil
		}
		return t.wait(d.Reason), nil
	}
	return again, t.foreign
}

// observe takes in a reading of the live object, which is nil if it is missing.
func (t *task) observe(ctx context.Context, live *unstructured.Unstructured) {
	if t.observed = (observed{state: decide.Absent}); live == nil {
		return
	}
	t.state, t.live = decide.Present, live
	if t.ownership == decide.Member && live.GetDeletionTimestamp() == nil {
		t.foreign = t.claim(ctx, t.member, live)
		if t.foreign == nil {
			t.noteIDLabel(live)
		}
	}
}

func (t *task) wait(why decide.Reason) report.Entry {
	entry := report.Entry{Ref: t.Ref, Action: report.Pending, Waiting: true, Message: string(why)}
	isMember := t.live != nil && t.marks.isMember(t.Ref, t.live)
	switch why {
	case decide.CRDNotServed:
		if entry.RetryAfter = 500 * time.Millisecond; t.dryRun {
			return report.Entry{Ref: t.Ref, Action: report.Created, Message: "not validated, as its CRD is yet to be applied"}
		}
		return entry
	case decide.NotItsTurn:
		if isMember {
			e := t.entryOf(t.live, t.index)
			e.Protected = t.protectedAs(t.member, t.live)
			t.cache.Put(&t.State, e)
		}
		return report.Entry{Ref: t.Ref, Action: report.Held, Waiting: true}
	case decide.Paused:
		if entry.Action, entry.Message = report.Paused, "paused by annotation "+keys.Paused; t.paused {
			return entry
		}
	case decide.Terminating:
		if entry = object.Terminating(t.Ref, t.live); !isMember && t.ownership == decide.Member {
			entry.RetryAfter = poll // no watch of ours sees it
			return entry
		}
	}
	return t.remember(t.live, entry)
}
