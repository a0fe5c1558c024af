package search

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// ledger is what the invariants go by. It knows whose an object is from who made it, and never asks the library.
type ledger struct {
	parties []*party
	// things are the objects that exist, by name, other than the parents and the Pods.
	things map[string]*thing
	pods   []*object
	// kinds are those that a thing has ever had.
	kinds sets.Set[schema.GroupVersionKind]
	// steady names the Pods that nothing has given a reason to go.
	steady map[types.UID]string
	// replaced has the workloads that were deleted with their Pods left running, until their successors come.
	replaced map[string]*thing
	// forestalled has those that a person deleted when they were about to be replaced. The operator cannot tell that from its own delete.
	forestalled map[string]bool
	// written and wasReady have each "name=value" that ever was so. lastJob has the image that each Job was last made with.
	written, wasReady map[string]bool
	lastJob           map[string]string
	// staleReceipts has the Jobs that the earlier release has made last. It leaves the receipt of the one before.
	staleReceipts map[string]bool
	// calm means that all was Ready and quiet, and only the operator's process has changed since.
	calm bool
}

// party is a parent, through all its deletions and re-creations.
type party struct {
	name string
	// live is nil while it does not exist. copies are what a cache could still hold.
	live          *object
	copies        []*object
	spec, earlier spec
	// orphaning means that it was deleted with the orphan policy, and erased that it lost its metadata at some time.
	orphaning, erased bool
	// restored means that it has had another UID at some time, under the Kit.
	restored bool
	// lostPassword means that a person has deleted its generated Secret at some time.
	lostPassword bool
	// once has the values for which the Job has run and the password was made.
	once map[string]string
}

type standing int

const (
	member   standing = iota
	unsure            // it was one, and the operator may or may not be able to tell
	released          // it was kept, or has outlived its parent
)

type thing struct {
	live *object
	// owner is nil for somebody else's.
	owner    *party
	standing standing
	// mayGo means that it was deleted, or that the garbage collector may take it. mayStay excuses it from a teardown.
	mayGo, mayStay bool
	// guardsVolumes is set on a password that a volume has been used with.
	guardsVolumes bool
	// data is what the operator last gave an input.
	data string
	// newData means that a workload's inputs have changed since its template did. owed has the old data of those
	// for which it has to restart, and had that of all.
	newData   bool
	owed, had map[string]string
	// grows means that a StatefulSet was created or resized under GrowVolumes.
	grows bool
	// takesAlong has the claims that are to go with a StatefulSet.
	takesAlong []types.UID
	// edited means that a person has come to own one of the fields that are desired.
	edited bool
	// meetsNewRule means that admission began to rewrite after the workload's delete, when its successor had to come.
	meetsNewRule bool
}

// write is one that the server has stored. before or after is nil if the object did not exist then.
type write struct {
	*turn
	request
	before, after *object
}

func (w write) deletes() bool { return w.verb == "delete" && w.before != nil && !terminating(w.before) }

func (w write) creates() bool { return w.verb == "write" && w.before == nil && w.after != nil }

func (w write) updates() bool { return w.verb == "write" && w.before != nil && w.after != nil }

func isWorkload(name string) bool { return slotOf(name) == "web" || slotOf(name) == "db" }

// isVolume reports whether it names a claim that the StatefulSet controller has made.
func isVolume(name string) bool { return strings.HasPrefix(name, "data-") }

func newLedger() ledger {
	l := ledger{things: map[string]*thing{}, kinds: sets.New[schema.GroupVersionKind](), steady: map[types.UID]string{},
		replaced: map[string]*thing{}, written: map[string]bool{}, wasReady: map[string]bool{}, lastJob: map[string]string{},
		staleReceipts: map[string]bool{}, forestalled: map[string]bool{}}
	for _, name := range []string{"main", "clone", "rival"} {
		l.parties = append(l.parties, &party{name: name, spec: spec{"prefix": name}, once: map[string]string{}})
	}
	return l
}

func (l *ledger) add(obj *object, owner *party) *thing {
	l.things[obj.GetName()] = &thing{live: obj, owner: owner, owed: map[string]string{}, had: map[string]string{}}
	l.kinds.Insert(obj.GroupVersionKind())
	if obj.GetKind() == "StatefulSet" {
		l.kinds.Insert(kindOf["persistentvolumeclaims"])
	}
	return l.things[obj.GetName()]
}

func (l *ledger) thingsOf(p *party) map[string]*thing {
	own := maps.Clone(l.things)
	maps.DeleteFunc(own, func(_ string, t *thing) bool { return t.owner != p })
	return own
}

// volumesOf returns the claims that a StatefulSet of that name has made.
func (l *ledger) volumesOf(name string) (all []*object) {
	for claim, t := range l.things {
		if strings.HasPrefix(claim, "data-"+name+"-") {
			all = append(all, t.live)
		}
	}
	return all
}

// letGo notes that an object is deleted with all that it owns.
func (l *ledger) letGo(name string) {
	l.things[name].mayGo = true
	l.unsteady(name)
	for _, claim := range l.volumesOf(name) {
		volume := l.things[claim.GetName()]
		volume.mayGo = volume.mayGo || isScratch(l.things[name].live) || len(claim.GetOwnerReferences()) > 0
	}
}

func (l *ledger) unsteady(workload string) {
	maps.DeleteFunc(l.steady, func(_ types.UID, pod string) bool { return strings.HasPrefix(pod, workload+"-") })
}

// look reads the whole namespace, and checks what has gone by other hands than the operator's.
func (h *history) look() {
	parents := h.list(appKind)
	for _, p := range h.parties {
		i := slices.IndexFunc(parents, func(obj *object) bool { return obj.GetName() == p.name })
		if i < 0 {
			p.live = nil
		} else {
			p.see(parents[i])
		}
	}
	now := map[string]*object{}
	for kind := range h.kinds {
		if kind.Kind != "ClusterRole" {
			for _, obj := range h.list(kind) {
				now[obj.GetName()] = obj
			}
		}
	}
	for name, t := range h.things {
		if t.live.GetKind() == "ClusterRole" {
			now[name] = h.get(t.live.GroupVersionKind(), name)
		}
		h.checkStillThere(t, now[name])
		if now[name] == nil {
			delete(h.things, name)
		} else {
			t.live = now[name]
		}
	}
	for name, obj := range now {
		if isVolume(name) && h.things[name] == nil {
			h.add(obj, nil)
		}
	}
	if h.kinds.HasAny(kindOf["deployments"], kindOf["statefulsets"], kindOf["jobs"]) {
		h.pods = h.list(podKind)
		h.checkPods()
	}
}

func (p *party) see(live *object) {
	if p.live == nil || p.live.GetResourceVersion() != live.GetResourceVersion() {
		p.copies = append(p.copies, live)
	}
	p.live = live
}

// wrote checks one write, and then takes it into account.
func (h *history) wrote(w write) {
	h.logf("        %s", w)
	if isVolume(w.name) && w.before != nil && h.things[w.name] == nil {
		h.add(w.before, nil)
	}
	// The earlier release has faults that are mended since. It is held only to changing nothing by itself.
	if h.way != "release" || h.calm {
		h.checkWrite(w)
	}
	t := h.things[w.name]
	switch {
	case w.deletes():
		t.mayGo = true
		if w.orphan {
			h.replaced[w.name], t.meetsNewRule = t, h.way == "release" // that one does not ask admission first
		} else {
			h.letGo(w.name)
		}
	case w.creates():
		t = h.add(w.after, w.party)
		// The earlier release does not grow the claims that it finds, and an upgrade alone is not to.
		// What is not updated is as if the option were off.
		t.grows = w.spec.has("grow") && h.way != "release" && !w.spec.frozen(slotOf(w.name))
		t.mayStay = mayBeKept(w.after, w.spec)
		if old := h.replaced[w.name]; old != nil {
			t.newData, t.owed, t.had, t.grows, w.before = old.newData, old.owed, old.had, old.grows, old.live
			t.takesAlong, t.edited = old.takesAlong, old.edited
			t.mayStay = true // its ownerRef may be the next write
		}
		delete(h.replaced, w.name)
		delete(h.forestalled, w.name)
		if slotOf(w.name) == "job" {
			h.lastJob[w.name] = valueOf(w.after)
			h.staleReceipts[w.name] = h.way == "release"
		}
	}
	if t == nil || w.after == nil {
		return
	}
	t.live = w.after
	if w.verb == "write" && !isVolume(w.name) {
		h.noteStanding(w, t)
		h.noteContent(w, t)
	}
}

func (w write) String() string {
	switch {
	case w.creates():
		return "created " + w.name
	case w.updates():
		marks := func(obj *object) fields {
			f := content(obj)
			f.add("metadata.annotations", rig.Field(obj, "metadata.annotations"))
			f.add("metadata.labels", rig.Field(obj, "metadata.labels"))
			f["owners"] = fmt.Sprint(len(obj.GetOwnerReferences()))
			return f.without("metadata.annotations.reconcilekit.io/applied")
		}
		return fmt.Sprintf("changed %s: %.400s", w.name, marks(w.before).diff(marks(w.after)))
	}
	return fmt.Sprintf("%s %s, orphan %v", w.verb, w.name, w.orphan)
}

func (h *history) noteStanding(w write, t *thing) {
	marked := w.after.GetLabels()[partOfLabel] != "" || ownedBy(w.after, w.parent.GetUID())
	// What is not updated is adopted without an apply.
	joins := w.spec.frozen(slotOf(w.name)) && w.updates() && !maps.Equal(w.before.GetLabels(), w.after.GetLabels())
	switch wanted := w.spec.wants(h.ns, w.name) && !w.teardown(); {
	case wanted && marked && (w.apply || joins || t.owner == w.party):
		t.owner, t.standing = w.party, member
	case wanted && w.apply:
		t.owner, t.standing = w.party, unsure
	case !marked:
		t.standing = released
	}
}

func (h *history) noteContent(w write, t *thing) {
	form := w.name + "=" + valueOf(w.after)
	h.written[form] = true
	h.wasReady[form] = h.wasReady[form] || valueOf(w.after) != broken && w.after.GetKind() != "Store"
	if isWorkload(w.name) {
		if w.before != nil && template(w.before).diff(template(w.after)) != "" {
			t.newData, t.owed, t.had = false, map[string]string{}, map[string]string{}
		}
		if w.before == nil || content(w.before).under("spec.").without(sizePath).diff(content(w.after).under("spec.").without(sizePath)) != "" {
			h.unsteady(w.name)
		}
		t.newData = t.newData || h.usesEditedData(w.after)
		return
	}
	old, now := t.data, dataOf(w.after)
	if w.before != nil && dataOf(w.before) == now && old != "" || old == now {
		return
	}
	t.data = now
	for name, user := range h.users(w.name) {
		user.newData, user.had[w.name] = true, cmp.Or(user.had[w.name], old)
		tracked := w.spec.has("restart") && w.spec.wants(h.ns, name) && user.standing == member && h.way != "release" && h.way != "small"
		tracked = tracked && !w.spec.frozen(slotOf(name))
		switch first, owes := user.owed[w.name]; {
		case owes && first == now:
			delete(user.owed, w.name)
		case !owes && tracked && w.before != nil && dataOf(w.before) == old && user.owner == w.party:
			user.owed[w.name] = old
		}
	}
}

// dueRestarts names the inputs that a workload has to restart for. Data that its Pods run with anyway needs no restart.
func (l *ledger) dueRestarts(workload *thing) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(workload.owed)), func(input string) bool {
		return l.things[input] != nil && l.things[input].data == workload.had[input]
	})
}

func dataOf(obj *object) string { return fmt.Sprint(content(obj).under("data.")) }

func (l *ledger) users(input string) map[string]*thing {
	all := maps.Clone(l.things)
	maps.Copy(all, l.replaced)
	maps.DeleteFunc(all, func(name string, t *thing) bool {
		return !isWorkload(name) || !slices.Contains(inputsOf(t.live), input)
	})
	return all
}

// usesEditedData reports whether a person has changed one of a workload's inputs, and that has not been undone.
func (l *ledger) usesEditedData(workload *object) bool {
	return slices.ContainsFunc(inputsOf(workload), func(name string) bool {
		return l.things[name] != nil && l.things[name].data != dataOf(l.things[name].live)
	})
}

// notePass takes in what a pass is asked to do, which ends some promises and begins others.
func (h *history) notePass(u *turn) {
	if u.stale {
		return
	}
	old := h.way == "release" && !h.calm
	maps.DeleteFunc(u.party.once, func(slot, value string) bool { return u.spec[slot] != value || old })
	for name, t := range h.thingsOf(u.party) {
		wanted := u.spec.wants(h.ns, name) && !u.teardown()
		if wanted && t.standing == released || old {
			t.standing = unsure
		}
		t.mayStay = t.mayStay || mayBeKept(t.live, u.spec)
		t.guardsVolumes = t.guardsVolumes && h.way != "release" && !u.spec.has("scratch") && !u.spec.has("deletepvcs")
		if !u.spec.has("scratch") || h.way == "release" {
			t.takesAlong = nil
		}
		wanted = wanted && !u.spec.frozen(slotOf(name))
		if !u.spec.has("restart") || !wanted || h.way == "release" {
			clear(t.owed)
		}
		resized := slotOf(name) == "db" && content(t.live)[sizePath] != u.spec.size()
		t.grows = (t.grows || resized) && wanted && u.spec.has("grow") && h.way != "release"
	}
}

func (h *history) noteOutcome(u *turn) {
	p := u.party
	if !u.Done || u.stale || u.struck || u.teardown() || h.way == "release" {
		return
	}
	for _, slot := range []string{"job", "password"} {
		if u.spec.has(slot) && !u.spec.has("nowait") && !u.spec.frozen(slot) && h.way != "small" {
			p.once[slot] = u.spec[slot]
		}
	}
	if t := h.things[u.spec.name(h.ns, "password")]; t != nil && u.spec.has("password") && u.spec.hasLastingVolumes() {
		t.guardsVolumes = true
	}
}

// noteQuiet raises what is expected from now on.
func (h *history) noteQuiet(turns []*turn) {
	h.calm = true
	h.lagging = h.lagging && slices.ContainsFunc(turns, func(u *turn) bool { return !u.Done })
	for _, u := range turns {
		// The changelog warns that the earlier release goes ahead with what is held back.
		holdsBack := strings.Contains(u.Message, "kept while in use") || strings.Contains(u.Message, "replacement put off")
		h.calm = h.calm && u.Done && !u.spec.has("nowait") && !holdsBack
		for name, t := range h.thingsOf(u.party) {
			if !u.Done || !u.spec.wants(h.ns, name) {
				continue
			}
			t.mayStay, t.takesAlong = mayBeKept(t.live, u.spec), nil
			for _, claim := range h.volumesOf(name) {
				if u.spec.has("scratch") && isScratch(t.live) && ownedBy(claim, t.live.GetUID()) {
					t.takesAlong = append(t.takesAlong, claim.GetUID())
				}
			}
			for _, pod := range h.pods {
				if isWorkload(name) && isPodOf(pod, name) && h.rolledOut(t.live) {
					h.steady[pod.GetUID()] = pod.GetName()
				}
			}
		}
	}
}

// outlive notes that what is left of a parent which is gone is no longer its member.
func (h *history) outlive(p *party) {
	marksLeft := false
	for _, t := range h.thingsOf(p) {
		t.standing, t.guardsVolumes, t.grows = released, false, false
		clear(t.owed)
		marksLeft = marksLeft || t.live.GetLabels()[partOfLabel] != ""
	}
	// What a parent without its finalizer has left makes the next one doubt that it is new.
	p.orphaning, p.erased = false, p.erased && marksLeft
	clear(p.once)
}
