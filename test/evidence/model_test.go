package evidence_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// This file is the model. It knows who owns an object from its history, never from its labels.

const waveCount = 3

// form is what a parent wants of one object.
type form struct {
	value string
	wave  int
}

// wish is a desired state, by the name of the slot.
type wish map[string]form

// party is a parent, through all its deletions and re-creations.
type party struct {
	name              string
	adopt, pruneFirst bool
	// id is the label of its members.
	id string
	// applied has each form that it ever wrote, and ready each that was ever ready.
	applied, ready map[slotForm]bool
}

type slotForm struct {
	slot string
	form
}

// thing is an object that exists.
type thing struct {
	live *rig.Object
	// owner is nil for a bystander. former has released it, and may take it back.
	owner, former *party
	// rememberedBy may remember it as a member, though it bears no trace of that.
	rememberedBy []*party
	applied      form
	// movedFrom has the ranks that hands have moved it from, which a watch that lags may still show.
	movedFrom []int
}

// valuePath says where an object of each kind keeps form.value.
var valuePath = map[string]string{"ConfigMap": "data.key", "Widget": "spec.value", "ClusterRole": "metadata.labels.value"}

func formOf(obj *rig.Object) form {
	value, _ := rig.Field(obj, valuePath[obj.GetKind()]).(string)
	wave, _ := strconv.Atoi(obj.GetAnnotations()[waveAnnotation]) // none is wave 0
	return form{value, wave}
}

// rank is the place in the order. Within a wave, a custom resource comes after the built-in kinds.
func (t *thing) rank() int {
	if t.live.GetKind() == "Widget" {
		return 2*formOf(t.live).wave + 1
	}
	return 2 * formOf(t.live).wave
}

func (t *thing) kept() bool {
	annotations := t.live.GetAnnotations()
	return annotations[keepAnnotation] != "" || annotations["helm.sh/resource-policy"] != ""
}

func (t *thing) unready() bool { return rig.Field(t.live, "status.conditions") != nil }

func (t *thing) needsRecreating(f form) bool {
	return t.live.Object["immutable"] == true && formOf(t.live).value != f.value
}

func (t *thing) open(p *party) bool {
	return t.owner == p || t.owner == nil && (t.former == p || p.adopt)
}

func (t *thing) remembered(p *party) bool {
	return t.owner == nil && slices.Contains(t.rememberedBy, p)
}

// refuses reports whether p may be unable to bring t to that form.
func (t *thing) refuses(p *party, f form) bool {
	return !t.open(p) || t.needsRecreating(f) && t.kept()
}

// model has the things that exist, by slot.
type model map[string]*thing

// dropped returns the slots of p's members that are not in w.
func (m model) dropped(p *party, w wish) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(slot string) bool {
		_, wanted := w[slot]
		return wanted || m[slot].owner != p
	})
}

// noteReady must follow every change. A watch that lags may go by any state that there ever was.
func (m model) noteReady() {
	for slot, t := range m {
		if t.owner != nil && !terminating(t.live) && !t.unready() {
			t.owner.ready[slotForm{slot, formOf(t.live)}] = true
		}
	}
}

// turn is what one pass was asked, and what it did.
type turn struct {
	*party
	// wish is nil for a teardown.
	wish
	// stale says that the parent in hand was of an earlier generation or incarnation.
	stale bool
	// writes name the slot in place of the object.
	writes []clustertest.Request
	after  map[string]*rig.Object
}

// advance returns the model after a pass, or what the pass had no right to do.
func (m model) advance(u turn) (model, error) {
	next := model{}
	for slot, live := range u.after {
		if t := m[slot]; t != nil && t.live.GetUID() == live.GetUID() {
			same := *t
			same.live, next[slot] = live, &same
		} else {
			next[slot] = &thing{live: live}
		}
	}
	var touched []string
	for _, slot := range slotNames {
		was, is := m[slot], next[slot]
		if was == nil && is == nil || was != nil && is != nil && was.live.GetResourceVersion() == is.live.GetResourceVersion() {
			continue
		}
		touched = append(touched, slot)
		var err error
		if _, wanted := u.wish[slot]; u.stale {
			err = errors.New("was changed for a stale parent")
		} else if wanted {
			err = u.judgeApply(slot, was, is)
		} else {
			err = u.judgeRemoval(was, is)
		}
		if err != nil {
			return nil, fmt.Errorf("%s %w", slot, err)
		}
	}
	next.noteReady()
	for _, slot := range touched {
		if err := u.judgeGate(slot); err != nil {
			return nil, err
		}
	}
	return next, m.judgeOrder(u, next)
}

func wasDeleted(was, is *thing) bool {
	return was != nil && (is == nil || is.live.GetUID() != was.live.GetUID() || terminating(is.live) && !terminating(was.live))
}

func (u turn) judgeApply(slot string, was, is *thing) error {
	f := u.wish[slot]
	switch {
	case was != nil && !was.open(u.party) && !was.remembered(u.party):
		return errors.New("was taken by surprise")
	case wasDeleted(was, is) && (!was.needsRecreating(f) || was.kept()):
		return errors.New("was deleted while it is desired")
	case is == nil:
		return nil
	case terminating(is.live):
		if wasDeleted(was, is) {
			// Whoever adopts an object by recreating it may wait for the old one as for a member.
			is.rememberedBy = append(slices.Clip(is.rememberedBy), u.party)
		}
		return nil
	case was != nil && formOf(was.live) == formOf(is.live) && maps.Equal(was.live.GetLabels(), is.live.GetLabels()) && maps.Equal(was.live.GetAnnotations(), is.live.GetAnnotations()):
		return nil // only its field managers were changed
	case formOf(is.live) != f || is.live.GetLabels()[partOfLabel] != u.id:
		return fmt.Errorf("was written as %v, and not as a member with %v", is.live.Object, f)
	}
	is.owner, is.former, is.applied, is.movedFrom = u.party, nil, f, nil
	return nil
}

func (u turn) judgeRemoval(was, is *thing) error {
	switch {
	case was == nil:
		return errors.New("was created, but is not desired")
	case was.owner != u.party && !was.remembered(u.party):
		return errors.New("is no member, but was changed or deleted")
	case wasDeleted(was, is) && was.kept():
		return errors.New("was deleted despite its keep marker")
	case is == nil:
	case is.live.GetLabels()[partOfLabel] == u.id:
		is.owner = u.party
	case was.kept() && is.live.GetLabels()[managedByLabel] == "":
		is.owner, is.former = nil, u.party
	default:
		return errors.New("has left the set, though nothing keeps it")
	}
	return nil
}

// judgeGate checks that a new form waited for the earlier waves, and a prune for all.
func (u turn) judgeGate(slot string) error {
	f, wanted := u.wish[slot]
	if wanted && u.applied[slotForm{slot, f}] || !wanted && u.pruneFirst {
		return nil
	}
	for other, g := range u.wish {
		if (!wanted || g.wave < f.wave) && !u.ready[slotForm{other, g}] {
			return fmt.Errorf("%s was changed before %s was ready", slot, other)
		}
	}
	if wanted {
		u.applied[slotForm{slot, f}] = true
	}
	return nil
}

// judgeOrder checks that each delete came after the last write to all that must go first, and that those are gone.
func (m model) judgeOrder(u turn, next model) error {
	for i, req := range u.writes {
		// A delete that rests on an old reading fails its precondition, and so breaks no order.
		took := req.Verb == "delete" && req.Code != http.StatusConflict && wasDeleted(m[req.Name], next[req.Name])
		if _, recreated := u.wish[req.Name]; !took || recreated {
			continue
		}
		for _, slot := range m.dropped(u.party, u.wish) {
			if slices.Min(append([]int{m[slot].rank()}, m[slot].movedFrom...)) <= m[req.Name].rank() {
				continue
			}
			later := slices.ContainsFunc(u.writes[i:], func(r clustertest.Request) bool { return r.Name == slot })
			if later || next[slot] != nil && next[slot].owner == u.party {
				return fmt.Errorf("%s was deleted before %s was gone", req.Name, slot)
			}
		}
	}
	return nil
}

// rest returns what p has yet to do about w. If there is nothing, blocked says that it must wait for others.
func (m model) rest(p *party, w wish) (blocked bool, todo error) {
	dropped := m.dropped(p, w)
	blocked = p.pruneFirst && len(dropped) > 0
	for wave := range waveCount {
		gated := blocked
		for slot, f := range w {
			switch t := m[slot]; {
			case f.wave != wave:
			case t != nil && (terminating(t.live) || t.refuses(p, f)):
				blocked = true
			case gated && (t == nil || t.owner != p || t.applied != f):
			case t == nil || t.owner != p || formOf(t.live) != f:
				return false, fmt.Errorf("%s is not a member with %v", slot, f)
			case t.unready():
				blocked = true
			}
		}
	}
	if len(dropped) == 0 || blocked && !p.pruneFirst {
		return blocked, nil
	}
	top := m[slices.MaxFunc(dropped, func(a, b string) int { return m[a].rank() - m[b].rank() })].rank()
	for _, slot := range dropped {
		if m[slot].rank() == top && !terminating(m[slot].live) {
			return false, fmt.Errorf("%s is still a member", slot)
		}
	}
	return true, nil
}
