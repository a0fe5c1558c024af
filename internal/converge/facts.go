package converge

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
)

// facts gathers what the next decision rests on. It sends no request.
func (t *task) facts() decide.Facts {
	f := decide.Facts{
		Turn:      t.req.Turn,
		ReadFirst: t.req.DryRun || t.req.ReadFirst,
		MustAsk:   t.engine.BeforeChange != nil && !t.req.DryRun && !t.agreed,
		Throttled: t.req.Throttled,
		Cached:    t.req.Known.Cached,
		Live:      decide.Live{State: t.state},
		Desired: decide.Desired{
			Ownership:      t.form.Ownership,
			Paused:         keys.IsPaused(t.form.Object),
			Update:         t.engine.Updates(t.form.Object),
			ConfirmMissing: t.req.OnCreate != nil,
		},
	}
	if t.state == decide.Present {
		f.Live = t.metadataFacts(f.Desired)
		if f.Desired.Update && f.Desired.Ownership == decide.Member {
			t.addContentFacts(&f.Live)
		}
	}
	return f
}

func (t *task) metadataFacts(d decide.Desired) decide.Live {
	live, owner := t.live, t.engine.Owner
	l := decide.Live{
		State:       decide.Present,
		Terminating: live.GetDeletionTimestamp() != nil,
		Foreign:     t.claim.Refusal != nil,
		Paused:      keys.IsPaused(live),
		Rejected:    t.rejection != nil,
		PutOff:      t.putOff.why != "",
	}
	if !t.ownerRefsDone {
		_, l.OldOwnerRef = withoutOwner(live, t.claim.FormerOwner)
		// Where an apply is to come, that adds the reference.
		noApplyFollows := !d.Update || t.rechecked
		l.WrongOwnerRef = owner.Wrong(t.form, live) && (owner.Owns(live) || noApplyFollows && t.hasMarks(live))
		l.WrongOwnerRef = l.WrongOwnerRef || owner.lacksKeeps(t.form, live)
	}
	if updated := d.Update && d.Ownership == decide.Member; !updated || l.Rejected {
		_, l.MarksDiffer = t.marksPatch()
	}
	return l
}

// addContentFacts also leaves the drift in t.
func (t *task) addContentFacts(l *decide.Live) {
	live, known, desired := t.live, t.req.Known, t.body()
	t.drift = t.compare(desired, live)
	serversWork := known.UID == live.GetUID() && known.ServerDrift == t.drift.Sum || t.drift.Sum != 0 && t.isAdmissionsWork()
	l.Differs = t.drift.Sum != 0 && !serversWork || t.engine.canFold(live)

	// A Secret's digest leaves out its values, so one that differs while we own it is mostly a change of ours.
	isSecret, sameDigest := t.form.GVK.GroupKind() == object.Secret, t.form.isAppliedTo(live)
	l.Applied = sameDigest && (!isSecret || !t.drift.Owned) || l.PutOff || t.form.isPartlyAppliedTo(live)
	l.MayBeRewritten = (isSecret || !sameDigest) && t.drift.Owned && !t.rewritesProbed
	t.rewritten = sameDigest && t.drift.Owned && (!isSecret || t.secretRewritten) && !l.PutOff
	l.Rewritten = t.rewritten
	l.Edited = t.rewritten && t.noPatch && !t.triedAsRewritten && t.compare(t.bodyAsRewritten(), live).Sum != 0
	if t.admitted != nil && !t.triedAsRewritten {
		l.Rewritten, l.Edited = true, true
	}

	l.NoPatch, l.Inconvertible = t.noPatch, t.inconvertible(t.rejection)
	l.Lingers = !sameDigest && t.change(desired).Lingers()
	if t.change(desired).Strays() != nil {
		l.Differs, l.Lingers = true, true
	}
	l.Additions = t.additionState()
	l.Differs = l.Differs || l.Additions != decide.AdditionsStay
	was, is := object.Annotation(live, keys.Revision), object.Annotation(t.form.Object, keys.Revision)
	l.NewRevision = was != is && was != "" && is != "" && was != t.req.SameRevision
	if l.Differs {
		l.Leftovers = t.leftoverState()
	}
}

func (t *task) compare(want, live *unstructured.Unstructured) fields.Drift {
	return fields.Compare(t.engine.Hasher, want.Object, live.Object, t.engine.Manager)
}

func (t *task) marksPatch() (patch.Meta, bool) {
	if t.engine.Marks == nil {
		return patch.Meta{}, false
	}
	return t.engine.Marks.Patch(t.form, t.live)
}
