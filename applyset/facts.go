package applyset

import (
	"time"

	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

// facts gathers what the next decision rests on. It sends no request.
func (t *task) facts() decide.Facts {
	f := decide.Facts{Turn: t.turn, ReadFirst: t.dryRun || t.distrust, Live: decide.Live{State: t.state},
		Desired: decide.Desired{Ownership: t.ownership, Unusable: t.err != nil, AwaitsCRD: t.awaitsCRD(), Paused: t.paused,
			ConfirmMissing: t.hooks.OnCreate[t.Ref] != nil}}
	if f.Cached = t.cachedFacts(f.Desired); f.Cached.Unchanged && t.state == decide.Unread {
		return f // an idle pass pays for no more
	}
	f.Desired.Update, f.MustAsk = t.opts.updates(t.obj), asker{t}.due()
	f.Throttled, f.ReadFirst = brake{t}.engaged(), f.ReadFirst || brake{t}.unexplained()
	if t.state == decide.Present {
		f.Live = t.liveFacts(f.Desired)
	}
	return f
}

func (t *task) cachedFacts(d decide.Desired) decide.Cached {
	c, e := decide.Cached{Exists: t.Exists}, t.Cached
	switch {
	case e == nil:
	case e.Desired == t.hash:
		c.Applied = !e.Outdated
		// OnCreate left it missing, and has no say any more.
		due := e.Version == "" && d.Ownership == decide.Member && !d.ConfirmMissing
		due = due || e.LacksIDLabel && t.sendsIDLabel()
		c.Unchanged = t.Fresh && e.Final && !due && (e.RecheckAt.IsZero() || time.Now().Before(e.RecheckAt))
	case t.Fresh && e.Member && d.Ownership == decide.Member:
		c.DesiredChanged = true
		c.NewDigest = e.Applied != t.applied || t.gvk.GroupKind() == object.Secret
		traits := inplace.TraitsOf(t.content, t.gvk.GroupKind())
		// If the parent's ID label is all that is new, a read shows that there is nothing to write.
		c.BodyKnown = e.Final && e.Writable && len(t.ignore) == 0 && !t.opts.OwnerRefs && t.gvk.GroupKind() != object.Namespace &&
			len(t.opts.Takeover.Managers) == 0 && t.opts.Takeover.Tool == "" && object.Annotation(t.obj, RevisionAnnotation) == "" &&
			!e.Traits.MayLinger(traits) && !e.Traits.SelectsOthers(traits) && (c.NewDigest || !t.lacksIDLabel)
	}
	return c
}

// liveFacts also leaves the drift in t.
func (t *task) liveFacts(d decide.Desired) decide.Live {
	live := t.live
	l := decide.Live{State: decide.Present, Terminating: live.GetDeletionTimestamp() != nil, Foreign: t.foreign != nil,
		Paused: isPaused(live), Rejected: t.rejection != nil}
	if !t.leftOldParent {
		_, l.OldOwnerRef = t.leaveOldParent(live)
		// Where an apply is to come, that adds the reference.
		l.WrongOwnerRef = parentRef{t.marks}.wrong(t.member, live) &&
			(refersTo(live, t.marks.parentUID) || (!d.Update || t.rechecked) && t.marks.isMember(t.Ref, live))
	}
	updated := d.Update && d.Ownership == decide.Member
	if !updated || l.Rejected {
		_, l.MarksDiffer = t.marks.patch(t.member, live)
	}
	if !updated {
		return l
	}
	desired := t.marks.body(t.member, live)
	t.drift = fields.Compare(t.tracker.hasher, desired.Object, live.Object, t.tracker.name)
	e := t.Cached
	serversWork := e != nil && e.UID == live.GetUID() && e.Desired == t.hash && e.ServerDrift == t.drift.Sum
	l.Differs = t.drift.Sum != 0 && !serversWork || t.takeover.canFold(live)

	// A Secret's digest leaves out its values. One that differs while we own it is a change of ours.
	secret, sameDigest := t.gvk.GroupKind() == object.Secret, object.Annotation(live, digestKey) == t.applied
	l.Applied = sameDigest && (!secret || !t.drift.Owned)
	t.rewritten = sameDigest && !secret && t.drift.Owned
	l.Rewritten, l.NoPatch, l.Inconvertible = t.rewritten, t.noPatch, patcher{t}.inconvertible(t.rejection)
	l.Lingers = !sameDigest && patcher{t}.change(desired).Lingers()
	was, is := object.Annotation(live, RevisionAnnotation), object.Annotation(t.obj, RevisionAnnotation)
	l.NewRevision = was != is && was != "" && is != ""
	return l
}
