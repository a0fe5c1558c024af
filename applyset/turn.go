package applyset

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/applyset/internal/notes"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file gives one member its turn: from the cache if that is enough, and else through the engine.

// poll is how soon to look again at an object that no watch reports on.
const poll = 2 * time.Second

// fromCache returns m's entry if that takes neither a request nor the object's content.
func (s *Set) fromCache(m *members.Member, turn decide.Turn, dryRun bool) (report.Entry, bool) {
	if entry, skipped := m.Skipped(); skipped {
		return entry, true
	}
	d := decide.Next(decide.Facts{
		Turn:    turn,
		Desired: decide.Desired{Ownership: m.Ownership, Unusable: m.Err != nil, AwaitsCRD: m.AwaitsCRD(), Paused: m.Paused},
		Cached:  s.notes.Known(m, s.OnCreate[m.Ref] != nil).Cached,
	})
	switch {
	case d.Reason == decide.Unchanged:
		return notes.Result(m.Ref, m.Cached), true
	case d.Step == decide.Refuse && errors.Is(m.Err, kube.ErrNotServed):
		return fail.Entry(m.Ref, fmt.Errorf("%w in %s", kube.ErrNotServed, m.GVK.GroupVersion())), true
	case d.Step == decide.Refuse:
		return fail.Entry(m.Ref, m.Err), true
	case d.Reason == decide.CRDNotServed && dryRun:
		return report.Entry{Ref: m.Ref, Action: report.Created, Message: "not validated, as its CRD is yet to be applied"}, true
	case m.Err != nil || m.Paused:
		return waitEntry(m.Ref, d.Reason), true
	}
	return report.Entry{}, false
}

func waitEntry(ref report.Ref, why decide.Reason) report.Entry {
	entry := report.Entry{Ref: ref, Action: report.Pending, Waiting: true, Message: string(why)}
	switch why {
	case decide.CRDNotServed:
		entry.RetryAfter = 500 * time.Millisecond
	case decide.NotItsTurn:
		entry.Action, entry.Message = report.Held, ""
	case decide.Paused:
		entry.Action, entry.Message = report.Paused, "paused by annotation "+keys.Paused
	}
	return entry
}

// converge runs the engine on m, and notes the outcome.
func (s *Set) converge(ctx context.Context, m *members.Member, turn decide.Turn, dryRun bool) report.Entry {
	if err := s.desired.Prepare(m); err != nil {
		m.Listed, m.Fresh = nil, false
		return fail.Entry(m.Ref, err)
	}
	defer m.DropForm()
	req := s.request(m, turn, dryRun)
	req.Throttled, req.ReadFirst = !dryRun && s.brake.Engaged(m), s.brake.Unexplained(m)
	wasKnown := m.Cached != nil
	out, err := s.engine.Run(ctx, req)
	m.Listed = nil
	s.notes.NoteWrites(m, out)
	if err != nil {
		m.Fresh = false
		entry := s.failureEntry(ctx, m, err, dryRun)
		entry.Diff = out.Entry.Diff
		return entry
	}
	entry := s.entryOf(ctx, m, out)
	if entry.Waiting && entry.RetryAfter == 0 && m.Index == nil && entry.Action != report.Held {
		entry.RetryAfter = poll
	}
	if dryRun {
		return entry
	}
	if m.Protected && entry.Action == report.Unchanged {
		entry.Action = report.Configured
	}
	if entry.Action.Changed() {
		log.FromContext(ctx).Info("Member "+string(entry.Action), "action", entry.Action, "object", m.Ref.String())
		// Creating an object does not count as a repeated write.
		if wasKnown && entry.Action != report.Deleted && out.State != converge.NotStored {
			s.brake.Count(m)
		}
	}
	return entry
}

func (s *Set) request(m *members.Member, turn decide.Turn, dryRun bool) converge.Request {
	req := converge.Request{Form: m.Form, Turn: turn, DryRun: dryRun, Live: m.Listed, OnCreate: s.OnCreate[m.Ref]}
	req.Known, req.SameRevision = s.notes.Known(m, req.OnCreate != nil), s.opts.SameRevisions[m.Ref]
	req.Claim = func(ctx context.Context, live *unstructured.Unstructured) converge.Claim {
		return s.takeover.Claim(ctx, m, live)
	}
	if m.GVK.GroupKind() == object.Service {
		req.BeforeUpdate = s.checkSelector
	}
	if s.Replace != nil {
		req.Replace = func(ctx context.Context, desired, live client.Object, dryRun bool) report.Entry {
			s.hooking.Lock()
			defer s.hooking.Unlock()
			return s.Replace(ctx, desired, live, dryRun)
		}
	}
	return req
}

// entryOf adds the object's readiness to what the engine has done, and caches what will hold until something changes.
func (s *Set) entryOf(ctx context.Context, m *members.Member, out converge.Outcome) report.Entry {
	var entry report.Entry
	switch out.State {
	case converge.Reported:
		return out.Entry
	case converge.Joined:
		s.notes.Seen(m, out.Live)
		return out.Entry
	case converge.Waiting:
		return s.wait(ctx, m, out.Reason, out.Live)
	case converge.Unread:
		return notes.Result(m.Ref, m.Cached)
	case converge.LeftMissing:
		entry = s.notes.Remember(m, nil, report.Entry{Ref: m.Ref, Action: report.Unchanged})
	case converge.NotStored:
		entry = s.notes.Readiness(ctx, m.Ref, out.Live)
	case converge.Settled:
		entry = s.notes.Settled(ctx, m, out.Live, out.Drift)
		if out.Entry.PutOff != "" {
			entry = s.notes.PutOff(m, out.Entry)
		}
	}
	entry.Action, entry.Diff = out.Entry.Action, out.Entry.Diff
	return entry
}

// wait takes a live object that is nil if it is missing or was not read.
func (s *Set) wait(ctx context.Context, m *members.Member, why decide.Reason, live *unstructured.Unstructured) report.Entry {
	entry, isMember := waitEntry(m.Ref, why), live != nil && s.marks.Has(m.Ref, live)
	switch why {
	case decide.Throttled:
		return s.brake.Wait(ctx, m, live)
	case decide.NotItsTurn:
		if isMember {
			s.notes.Seen(m, live)
		}
		return entry
	case decide.Terminating:
		entry = object.Terminating(m.Ref, live)
		if !isMember && m.Ownership == decide.Member {
			entry.RetryAfter = poll // no watch of ours sees it
			return entry
		}
	}
	return s.notes.Remember(m, live, entry)
}

// failureEntry allows for failures that the rest of the desired list explains.
func (s *Set) failureEntry(ctx context.Context, m *members.Member, err error, dryRun bool) report.Entry {
	if entry, skipped := s.desired.SkippedAfter(ctx, m, err); skipped {
		return entry
	}
	namespace := object.NamespaceRef(m.Ref.Namespace)
	if dryRun && apierrors.IsNotFound(err) && fail.Lacks(err, namespace.Name) && s.desired.Has(namespace) {
		return report.Entry{Ref: m.Ref, Action: report.Created, Message: "not validated, as its Namespace is yet to be created"}
	}
	entry := fail.Entry(m.Ref, err)
	var failure *report.Error
	bySchema := fail.IsSchemaMismatch(err) || fail.IsFieldRejection(err)
	if bySchema && s.desired.CRD(m.GVK.GroupKind()) != nil && errors.As(entry.Err, &failure) {
		failure.Permanent = false // the server may not have taken in its CRD's new schema yet
	}
	return entry
}
