package applyset

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// poll is how soon to look again at an object that no watch reports on.
const poll = 2 * time.Second

type mode int

const (
	applying mode = iota
	previewing
	// repairing mends what was applied in its current form; restoring also creates whatever is missing.
	repairing
	restoring
)

func (m mode) held() bool { return m == repairing || m == restoring }

// Apply applies some of the desired objects at once, by server-side apply. There
// is one entry for each, in order, and one failure does not stop the others. A
// stale parent gives report.ErrStale and no entries.
func (s *Set) Apply(ctx context.Context, objs []client.Object) (report.Entries, error) {
	return s.run(ctx, objs, applying)
}

// Repair is Apply for objects whose turn has not come: it mends drift on those
// that were applied in their current form, and reports the others as held.
//
// A missing object is created again if this process has applied it, or if
// rolledOut says that all were applied once. Store [Set.Digest] to know that.
func (s *Set) Repair(ctx context.Context, objs []client.Object, rolledOut bool) (report.Entries, error) {
	if rolledOut {
		return s.run(ctx, objs, restoring)
	}
	return s.run(ctx, objs, repairing)
}

// Preview returns what Apply would do, with a diff for each change. It sends
// only reads and dry runs.
func (s *Set) Preview(ctx context.Context, objs []client.Object) (report.Entries, error) {
	return s.run(ctx, objs, previewing)
}

func (s *Set) run(ctx context.Context, objs []client.Object, m mode) (report.Entries, error) {
	if m != previewing {
		if err := s.Record(ctx); err != nil {
			return nil, err
		}
	}
	entries := make(report.Entries, len(objs))
	work := map[*item]int{}
	var order []*item
	for i, obj := range objs {
		it, err := s.find(obj)
		if _, twice := work[it]; twice {
			err = fail.Permanent(it.ref, "it is in the list twice")
		}
		if err != nil {
			return nil, err
		}
		if entries[i] = s.recall(it, m); entries[i].Action == "" {
			work[it], order = i, append(order, it)
		}
	}
	var tasks errgroup.Group
	tasks.SetLimit(s.tracker.config.Concurrency)
	for _, it := range order {
		tasks.Go(func() error {
			entries[work[it]] = s.sync(ctx, it, m)
			return nil
		})
	}
	_ = tasks.Wait() // failures are in the entries
	if s.stale != nil {
		return nil, s.stale
	}
	for i := range entries {
		s.failed = s.failed || entries[i].Action == report.Failed
	}
	return entries, entries.Err()
}

func held(it *item) report.Entry {
	return report.Entry{Ref: it.ref, Action: report.Held, Waiting: true}
}

func pending(it *item, message string) report.Entry {
	return report.Entry{Ref: it.ref, Action: report.Pending, Waiting: true, Message: message}
}

func paused(it *item) report.Entry {
	return report.Entry{Ref: it.ref, Action: report.Paused, Waiting: true, Message: "paused by annotation " + keys.Paused}
}

// recall returns the outcome if it takes no request, else the zero entry.
func (s *Set) recall(it *item, m mode) report.Entry {
	known := it.known
	switch {
	case it.err != nil && m == repairing && !it.applied():
		return held(it) // an earlier wave may yet bring its kind, or the right to it
	case s.awaitsCRD(it) && m == previewing:
		return report.Entry{Ref: it.ref, Action: report.Created, Message: "not validated, as its CRD is yet to be applied"}
	case s.awaitsCRD(it):
		entry := pending(it, "its CRD is not served yet")
		entry.RetryAfter = 500 * time.Millisecond
		return entry
	case errors.Is(it.err, errNotServed):
		return fail.Entry(it.ref, fmt.Errorf("%w in %s", errNotServed, it.gvk.GroupVersion()))
	case it.err != nil:
		return fail.Entry(it.ref, it.err)
	case it.paused:
		return paused(it)
	case !it.fresh || !known.settled || known.hash != it.hash:
	case known.version == "" && it.ownership == "" && s.OnCreate[it.ref] == nil: // nothing keeps it missing any more
	case known.expires.IsZero() || time.Now().Before(known.expires):
		return it.outcome()
	}
	return report.Entry{}
}

// outcome returns the entry for a settled item.
func (it *item) outcome() report.Entry {
	entry := report.Entry{Ref: it.ref, Action: report.Unchanged}
	if it.known.outcome != nil {
		entry = *it.known.outcome
	}
	if !it.known.expires.IsZero() {
		entry.RetryAfter = max(time.Until(it.known.expires), time.Millisecond)
	}
	return entry
}

// sync brings one object to its desired state, reading it only when it must.
func (s *Set) sync(ctx context.Context, it *item, m mode) report.Entry {
	entry, err := s.attempt(ctx, it, m)
	it.live, it.content = nil, nil
	if err != nil {
		it.fresh = false
		entry = fail.Entry(it.ref, err)
		var failure *report.Error
		if _, defined := s.defined[it.gvk.GroupKind()]; defined && (fail.IsSchemaMismatch(err) || fail.IsFieldRejection(err)) && errors.As(entry.Err, &failure) {
			failure.Permanent = false // the server may not have taken in its CRD's new schema yet
		}
		return entry
	}
	if entry.Waiting && entry.RetryAfter == 0 && it.watcher == nil && entry.Action != report.Held {
		entry.RetryAfter = poll
	}
	if entry.Action.Changed() && m != previewing {
		log.FromContext(ctx).Info("Member "+string(entry.Action), "action", entry.Action, "object", it.ref.String())
	}
	return entry
}

func (s *Set) attempt(ctx context.Context, it *item, m mode) (report.Entry, error) {
	if err := it.prepare(); err != nil {
		return report.Entry{}, err
	}
	live := it.live
	read := live == nil && (it.seen || m == previewing || s.OnCreate[it.ref] != nil)
	if read && it.fresh && it.known.member && it.known.hash != it.hash && s.updates(it.obj) && it.ownership == "" {
		// The desired object has changed, and the live one has not.
		if m.held() && (it.known.form != it.form || it.gvk.GroupKind() == object.Secret) {
			return held(it), nil
		}
		if m == applying && s.canWriteBlind(it) {
			entry, err := s.write(ctx, it, s.bodyFor(it, nil), it.known.uid, it.known.version)
			// After a rejection, it takes the live object to tell whether it can be replaced.
			if !isRace(err) && !fail.IsFieldRejection(err) {
				return entry, err
			}
		}
	}
	for tries := 1; ; tries++ {
		if read {
			var err error
			if live, err = s.tracker.api.get(ctx, it.res, it.ref.Namespace, it.ref.Name); err != nil {
				return report.Entry{}, err
			}
		}
		entry, err := s.converge(ctx, it, live, m)
		if !isRace(err) || tries == 4 {
			return entry, err
		}
		read = true
	}
}

// canWriteBlind reports whether the body to apply is independent of the live object.
func (s *Set) canWriteBlind(it *item) bool {
	return it.known.settled && it.known.plain && len(it.ignore) == 0 && !s.opts.OwnerRefs &&
		it.gvk.GroupKind() != object.Namespace && len(s.opts.Takeover.Managers) == 0 && s.opts.Takeover.Tool == "" &&
		object.Annotation(it.obj, RevisionAnnotation) == ""
}

// isRace tells a failed precondition from a conflict over fields.
func isRace(err error) bool {
	return apierrors.IsConflict(err) && !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

// converge acts on one reading of the object. Each write is pinned to that reading.
func (s *Set) converge(ctx context.Context, it *item, live *unstructured.Unstructured, m mode) (report.Entry, error) {
	switch {
	case live == nil && it.ownership == external:
		return s.conclude(it, nil, pending(it, "it does not exist yet")), nil
	case live == nil:
		return s.create(ctx, it, m)
	case it.ownership != "":
		return s.leaveAlone(ctx, it, live, m)
	case live.GetDeletionTimestamp() != nil:
		entry := object.Terminating(it.ref, live)
		if keys.SetOf(it.ref, live) != s.id {
			entry.RetryAfter = poll
			return entry, nil
		}
		return s.conclude(it, live, entry), nil
	}
	if err := s.claim(ctx, it, live); err != nil {
		if m == repairing {
			return held(it), nil
		}
		return report.Entry{}, err
	}
	if interrupted(live) {
		return s.conclude(it, live, paused(it)), nil
	}
	if change, moving := s.leaveOldParent(live); moving && m.held() {
		return held(it), nil
	} else if moving && m == applying {
		var err error
		if live, err = s.patchMeta(ctx, it, live, change); err != nil {
			return report.Entry{}, err
		}
	}
	if !s.updates(it.obj) {
		return s.mark(ctx, it, live, m)
	}
	return s.update(ctx, it, live, m)
}

// interrupted reports whether a live member must not be written to.
func interrupted(live client.Object) bool {
	return live.GetDeletionTimestamp() != nil || object.Annotation(live, keys.Paused) == "true"
}

func (s *Set) updates(desired client.Object) bool {
	update, _ := object.Flag(desired, UpdateAnnotation, !s.opts.NoUpdate) // prepare reports a bad value
	return update
}
