package applyset

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file has the writes that only make a member safer. They come before all applies, since
// the parent can be deleted at any time, and many things can hold an apply.

// protect returns an entry for each failure.
func (p *pass) protect(ctx context.Context) report.Entries {
	p.protected = true
	var due []*member
	for _, m := range p.desired.all {
		if m.Exists && m.ownership == decide.Member && m.err == nil && !m.paused && !p.knownProtected(m) {
			due = append(due, m)
		}
	}
	failures := make(report.Entries, len(due))
	position := map[*member]int{}
	for i, m := range due {
		position[m] = i
	}
	forEach(p, due, func(m *member) {
		if err := p.protectMember(ctx, m); err != nil {
			failures[position[m]] = fail.Entry(m.Ref, fmt.Errorf("protecting it: %w", err))
		}
	})
	failures = append(failures, inventory{p}.protectDropped(ctx)...)
	failures = slices.DeleteFunc(failures, func(e report.Entry) bool { return e.Err == nil })
	p.failed = p.failed || len(failures) > 0
	return failures
}

// knownProtected is all that an idle pass does here.
func (p *pass) knownProtected(m *member) bool {
	e := m.Cached
	return m.Fresh && e != nil && e.Protected != 0 && (e.Desired == m.hash || e.Protected == p.protectionHash(m))
}

// protectionHash identifies what m asks for, which most changes to the desired object leave as it is.
func (p *pass) protectionHash(m *member) uint64 {
	h := p.tracker.hasher
	sum := h.Value(parentRef{p.marks}.wanted(m, nil))
	if keys.MayBeKept(m.obj) {
		labels, annotations := keys.MissingKeeps(m.obj, &metav1.PartialObjectMetadata{})
		sum = h.Join(sum, h.Join(h.Value(labels), h.Value(annotations)))
	}
	return sum | 1
}

// protection returns the patch that live needs, if it needs one.
func (p *pass) protection(m *member, live client.Object) (patch.Meta, bool) {
	var change patch.Meta
	if m.ownership != decide.Member || !p.marks.isMember(m.Ref, live) || isPaused(live) {
		return change, false
	}
	if keys.MayBeKept(m.obj) {
		labels, annotations := keys.MissingKeeps(m.obj, live)
		change.Labels, change.Annotations = patch.Values(labels), patch.Values(annotations)
	}
	switch refs := (parentRef{p.marks}); {
	case !refersTo(live, p.marks.parentUID):
	case refs.wanted(m, live):
		change.OwnerReferences = refs.restated(live, refs.version(m))
	case refs.ownerRefIf != nil || refs.outdated(m, live):
		change.OwnerReferences = refs.released(live)
	}
	return change.Against(live)
}

func isPaused(live client.Object) bool { return object.Annotation(live, keys.Paused) == "true" }

// protectedAs returns the value for cache.Entry.Protected.
func (p *pass) protectedAs(m *member, live client.Object) uint64 {
	if _, due := p.protection(m, live); due {
		return 0
	}
	return p.protectionHash(m)
}

// mayHaveOutdatedRef reports whether only managedFields can tell if the reference to the parent is to go.
func (p *pass) mayHaveOutdatedRef(m *member, live client.Object) bool {
	return p.marks.ownerRefIf == nil && refersTo(live, p.marks.parentUID) && !refersTo(m.obj, p.marks.parentUID) && !(parentRef{p.marks}).wanted(m, live)
}

// watched returns the metadata that the watch has of a member, unless that is older than what was last seen.
func (p *pass) watched(ref report.Ref, index *cache.Index, seen *cache.Entry) client.Object {
	if index == nil {
		return nil
	}
	if obj := p.cache.Metadata(ref, index); obj != nil && !seen.After(obj.ResourceVersion) {
		return obj
	}
	return nil
}

func (p *pass) protectMember(ctx context.Context, m *member) error {
	if m.listed == nil {
		if obj := p.watched(m.Ref, m.index, m.Cached); obj != nil && !p.mayHaveOutdatedRef(m, obj) && p.protectedAs(m, obj) != 0 {
			p.noteProtected(m, obj)
			return nil
		}
	}
	live := m.listed
	for races := 0; ; races++ {
		var err error
		if live == nil {
			if live, err = p.tracker.api.Get(ctx, m.res, m.Ref.Namespace, m.Ref.Name); live == nil {
				return err
			}
		}
		change, due := p.protection(m, live)
		if p.marks.ownerRefIf == nil && !p.widened && !keys.MayBeKept(m.obj) {
			due = false // it is only to lose its ownerRef, and the finalizer has to be there first
		}
		if due {
			live, err = p.writeProtection(ctx, m.Ref, live, change)
			m.protected = err == nil
		}
		if err == nil {
			p.noteProtected(m, live)
			return nil
		}
		if !isRace(err) || races == maxRaces {
			return client.IgnoreNotFound(err)
		}
		m.listed, m.Fresh = nil, false
	}
}

func (p *pass) writeProtection(ctx context.Context, ref report.Ref, live client.Object, change patch.Meta) (*unstructured.Unstructured, error) {
	written, err := p.patchMeta(ctx, live, change)
	if err == nil {
		log.FromContext(ctx).Info("Member protected", "action", "protected", "object", ref.String())
	}
	return written, err
}

// noteProtected spares the next pass the look, or else the member's apply a read.
func (p *pass) noteProtected(m *member, live client.Object) {
	if m.Fresh && m.Cached != nil && m.Cached.Version == live.GetResourceVersion() {
		e := *m.Cached
		e.Protected = p.protectedAs(m, live)
		p.cache.Put(&m.State, &e)
	} else if whole, ok := live.(*unstructured.Unstructured); ok {
		m.listed, m.Fresh = whole, false
	}
}

// protectDropped does the same for the members that wait for their prune, as far as the garbage collector goes.
func (v inventory) protectDropped(ctx context.Context) (failures report.Entries) {
	if v.marks.ownerRefIf == nil {
		return nil
	}
	cached, unsure := v.cache.Undesired(v.cached, v.desired.has), record.Scope{}
	for _, ref := range v.undesired() {
		if g := v.groups[record.PairOf(ref)]; g != nil {
			if obj := v.watched(ref, g.index, cached[ref]); obj == nil || v.refsOfDropped(obj) != nil {
				unsure.Insert(g.Pair)
			}
		}
	}
	all, _ := v.list(ctx, record.Sorted(unsure)) // each has its error
	for _, l := range all {
		failures = append(failures, report.Entry{Err: v.failures([]*listing{l})})
		for ref, obj := range l.members {
			refs := v.refsOfDropped(obj)
			if refs == nil || v.desired.has(ref) {
				continue
			}
			if live, err := v.writeProtection(ctx, ref, obj, patch.Meta{OwnerReferences: refs}); err == nil {
				v.cache.Put(&cache.State{Ref: ref}, v.entryOf(live, v.groups[l.Pair].index))
			} else if client.IgnoreNotFound(err) != nil {
				failures = append(failures, fail.Entry(ref, fmt.Errorf("protecting it: %w", err)))
			}
		}
	}
	return failures
}

// refsOfDropped returns the ownerRefs that a member which is not desired should have, or nil if it has those.
func (v inventory) refsOfDropped(live client.Object) *[]metav1.OwnerReference {
	refs := parentRef{v.marks}
	switch {
	case !refersTo(live, v.marks.parentUID) || isPaused(live) || live.GetDeletionTimestamp() != nil:
		return nil
	case refs.ownerRefIf(live):
		return refs.restated(live, refs.parentKind.GroupVersion().String())
	}
	return refs.released(live)
}
