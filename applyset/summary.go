package applyset

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/idlabel"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file lets one list of a kind serve all parents at a start. A summary can only
// show that a member needs nothing. All else is decided on the live object.

// maxReads is how many members of a pair are read one by one at a start. For more, the pair is listed.
const maxReads = 2

// summarise returns nil for a member of another Tracker's set, or one that needs a closer look.
func (t *Tracker) summarise(ctx context.Context, ref report.Ref, live *unstructured.Unstructured) *cache.Summary {
	marker := keys.ReadMarker(live)
	if marker.Set != t.id(marker.Parent) || t.controllerOf(marker.Parent) == nil ||
		live.GetDeletionTimestamp() != nil || isPaused(live) {
		return nil
	}
	s := &cache.Summary{APIVersion: live.GroupVersionKind().Version, Fields: fields.FingerprintOf(t.hasher, live.Object, t.name),
		Managers: fields.OtherManagers(live.Object, t.name), IDLabels: idlabel.Values(live.Object),
		Entry: cache.Entry{UID: live.GetUID(), Version: live.GetResourceVersion(), Applied: object.Annotation(live, digestKey), Member: true,
			Traits: inplace.TraitsOf(live.Object, object.GroupKind(ref)), OldPods: podtemplate.HasOldPods(object.GroupKind(ref), live.Object)}}
	t.readiness(ctx, ref, live, &s.Entry) // last, as the check may edit what it is given
	return s
}

// useSummaries makes entries of them. It is false if the pair had better be listed.
func (o observer) useSummaries(g *group, summaries map[string]*cache.Summary) bool {
	unknown := 0
	undesired := map[report.Ref]*cache.Entry{}
	for name, s := range summaries {
		if s != nil && o.marks.idLabel.Among(s.IDLabels) {
			o.cache.SendsIDLabel.Store(true)
		}
		switch m := o.desired.byRef[g.Ref(name)]; {
		case m != nil && m.Fresh:
		case m != nil:
			if e := o.upToDate(m, s); e != nil {
				o.cache.Put(&m.State, e)
			} else {
				unknown++
			}
			m.content = nil
		case s == nil:
			unknown += maxReads + 1 // an undesired member is never read, and its UID should be cached
		default:
			e := s.Entry
			undesired[g.Ref(name)] = &e
		}
	}
	o.cache.Found(undesired, o.desired.has)
	return unknown <= maxReads
}

// upToDate returns the entry of a member that needs nothing, or nil.
func (o observer) upToDate(m *member, s *cache.Summary) *cache.Entry {
	if s == nil || s.APIVersion != m.gvk.Version || m.ownership != decide.Member || m.err != nil || o.prepare(m) != nil || s.Entry.Applied != m.applied {
		return nil
	}
	earlier := o.takeover.earlierManagers()
	if slices.ContainsFunc(s.Managers, func(manager string) bool { return slices.Contains(earlier, manager) }) {
		return nil
	}
	e := s.Entry
	e.Watch, e.Desired, e.Final, e.LacksIDLabel = m.index.ID(), m.hash, true, m.lacksIDLabel
	e.Writable = !slices.Contains(s.Managers, leftoversManager(o.tracker.name)) && !o.marks.idLabel.Among(s.IDLabels)
	e.Protected = o.protectionHash(m)
	body := o.marks.body(m, nil)
	// The ownerRef is the one part of a body that depends on the live object's metadata, such as a keep marker.
	if o.marks.ownerRefs {
		content, err := object.Content(o.cache.Metadata(m.Ref, m.index))
		ref, live := parentRef{o.marks}, &unstructured.Unstructured{Object: content}
		if err != nil || content == nil || ref.wanted(m, live) != ref.wanted(m, nil) || ref.wrong(m, live) {
			return nil
		}
		ref.keepAsItIs(body, m, live)
		e.Writable, e.Protected = e.Writable && ref.predictable(live), o.protectedAs(m, live)
	}
	if !s.Fields.Matches(o.tracker.hasher, body.Object, m.ignore) {
		return nil
	}
	return &e
}
