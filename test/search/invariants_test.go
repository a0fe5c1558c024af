package search

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// invariant is a promise. None of the checks calls the library: they go by the ledger, and by what the server has stored.
type invariant string

const (
	nothingLost  invariant = "nothing is lost that is desired, kept, in use or somebody else's"
	fieldsStay   invariant = "nobody else's field goes, unless that is reported"
	caused       invariant = "no Pod template changes, no Pod is replaced and no Job runs without a cause"
	allowed      invariant = "no change is written that is not allowed"
	ordered      invariant = "changes go wave by wave, and deletes in reverse"
	readyIsTrue  invariant = "Ready means that the members are as desired, and as a fresh parent's"
	quiet        invariant = "it becomes quiet: Ready, or naming the cause"
	onlyKeptLeft invariant = "a teardown leaves just what was to be kept"
)

func (h *history) never(broken invariant, happened bool, format string, args ...any) {
	if happened {
		h.fail(broken, format, args...)
	}
}

// checkWrite sees each write to a member that the server has stored.
func (h *history) checkWrite(w write) {
	t, s, wanted := h.things[w.name], w.spec, w.spec.wants(h.ns, w.name) && !w.teardown()
	changes := w.updates() && content(w.before).without("spec.ttl", "data.password").diff(content(w.after).without("spec.ttl", "data.password")) != ""
	resumes := w.creates() && h.replaced[w.name] != nil
	returns := resumes || w.creates() && h.forestalled[w.name]
	if w.deletes() || w.creates() || changes {
		h.never(allowed, w.stale && h.way != "small" && !resumes, "%s was written for a stale parent", w.name)
		h.never(allowed, s.has("paused"), "%s was written during a pause", w.name)
	}
	if w.before != nil && !isVolume(w.name) && t.owner != w.party {
		taken := t.owner != nil && t.owner.live != nil && (t.standing == member || namesOwner(w.before, t.owner) && h.way != "release")
		h.never(nothingLost, taken || !wanted || !s.has("adopt"), "%s is not %s's, which wrote to it", w.name, w.party.name)
	}
	h.never(allowed, w.creates() && !wanted && !returns, "%s was created, and is not desired", w.name)
	h.never(allowed, changes && s.frozen(slotOf(w.name)) && !isVolume(w.name), "%s was updated, and is not to be", w.name)
	if changes && !isVolume(w.name) || w.deletes() && wanted && !w.orphan {
		w.changed = append(w.changed, w.name)
	}
	if w.deletes() && !(w.orphan && s.has("grow")) { // a resize loses nothing
		w.deleted = append(w.deleted, w.name)
	}
	if w.updates() {
		for path, value := range theirFields(w.before, s) {
			if content(w.after)[path] != value {
				h.never(fieldsStay, path != surgePath, "%s lost %s=%s", w.name, path, value)
				w.removed = append(w.removed, "rollingUpdate")
			}
		}
		password := content(w.before)["data.password"]
		h.never(nothingLost, password != "" && content(w.after)["data.password"] != password, "%s has another password", w.name)
	}
	switch slot := slotOf(w.name); {
	case w.deletes():
		h.checkDelete(w, t, wanted)
	case w.creates() && (slot == "job" || slot == "password"):
		h.never(caused, w.party.once[slot] == s[slot], "%s was made a second time for %s", w.name, s[slot])
	case isWorkload(w.name) && resumes:
		h.checkTemplate(w, h.replaced[w.name], h.replaced[w.name].live)
	case isWorkload(w.name) && w.updates():
		h.checkTemplate(w, t, w.before)
	case slot == "service" && changes:
		h.checkSelector(w)
	}
	// No digest of a Secret's values is stored, so nothing tells the repair of an edit from a change.
	repairsSecret := changes && slotOf(w.name) == "token" && valueOf(w.before) == "edited"
	if wanted && !returns && !repairsSecret && (w.creates() || changes) && !h.written[w.name+"="+valueOf(w.after)] {
		h.checkEarlierWaves(w)
	}
}

func (h *history) checkDelete(w write, t *thing, wanted bool) {
	s, at := w.spec, map[bool]string{false: "prune", true: "teardown"}[w.teardown()]
	if wanted {
		h.never(nothingLost, !mayReplace(w.before, s, w.orphan), "%s was deleted while it is desired", w.name)
		canary := number(w.before, "spec.updateStrategy.rollingUpdate.partition") > 0 &&
			rig.Field(w.before, "status.currentRevision") != rig.Field(w.before, "status.updateRevision")
		h.never(caused, w.orphan && canary, "%s was replaced in a canary, so its old Pods would come back new", w.name)
		return
	}
	h.never(nothingLost, !w.teardown() && w.party.spec.wants(h.ns, w.name), "%s was pruned, and is desired again", w.name)
	h.never(nothingLost, kept(w.before, s, at) || w.party.orphaning, "%s was deleted, and is to be kept", w.name)
	h.never(nothingLost, t.standing == released, "%s was deleted after it had been let go", w.name)
	w.pruned++
	h.never(allowed, s.has("cap") && !w.teardown() && w.pruned > 1, "%s was one delete too many", w.name)
	h.never(nothingLost, t.guardsVolumes, "%s was deleted, and its volumes stay", w.name)
	for _, pod := range h.list(podKind) {
		for _, slot := range []string{"web", "db"} {
			waited := !s.has("prune") && !s.has("nowait") || slot == "db" && s.has("canary") && s["prune"] != "first"
			if user := h.things[s.name(h.ns, slot)]; user != nil && s.frozen(slot) && slices.Contains(inputsOf(user.live), w.name) {
				waited = true
			}
			uses := s.has(slot) && isPodOf(pod, s.name(h.ns, slot)) && !terminating(pod) && slices.Contains(inputsOf(pod), w.name)
			h.never(nothingLost, uses && waited && !w.teardown(), "%s was pruned while Pod %s uses it", w.name, pod.GetName())
		}
	}
	if h.way == "small" {
		return // prune.Owned deletes all at once
	}
	for name, other := range h.thingsOf(w.party) {
		dropped := w.teardown() || !s.wants(h.ns, name)
		mayBeInUse := (s.has("db") || s.frozen("web")) && !w.teardown() && (other.live.GetKind() == "ConfigMap" || other.live.GetKind() == "Secret")
		if dropped && !mayBeInUse && other.standing == member && !mayBeKept(other.live, s) && waveOf(other.live) > waveOf(w.before) {
			h.never(ordered, h.get(other.live.GroupVersionKind(), name) != nil, "%s was deleted before %s was gone", w.name, name)
		}
	}
	if !w.teardown() && s["prune"] != "first" {
		h.checkEarlierWaves(w)
	}
}

// checkEarlierWaves holds a new form to the waves before it, and a prune to all. A watch may show any state that there ever was.
func (h *history) checkEarlierWaves(w write) {
	s := w.spec
	for _, slot := range []string{"notes", "settings", "sealed", "token", "store", "web"} {
		name := s.name(h.ns, slot)
		if !s.has(slot) || s.frozen(slot) || !w.deletes() && s.wave(slot) >= s.wave(slotOf(w.name)) {
			continue
		}
		t, form := h.things[name], name+"="+s[slot]
		// A Store without a status is waited for until it is 10 seconds old.
		overdue := slot == "store" && (t == nil || time.Since(t.live.GetCreationTimestamp().Time) > 9*time.Second || h.way == "small")
		unawaited := s.has("nowait") || w.deletes() && s["prune"] == "applied" || overdue
		h.never(ordered, !h.wasReady[form] && !(unawaited && h.written[form]), "%s was written before %s was ready", w.name, form)
	}
}

func (h *history) checkTemplate(w write, t *thing, before *object) {
	change := template(before).diff(template(w.after))
	if t.meetsNewRule {
		change = template(before).diff(template(w.after).without(injectedPath))
	}
	if change == "" {
		return
	}
	others := append(slices.Collect(maps.Keys(theirFields(before, w.spec))), stampPath, injectedPath)
	rendered := func(obj *object) fields { return template(obj).without(others...) }
	want := h.fresh(w.spec, slotOf(w.name)).under("spec.template.")
	asked := rendered(before).diff(want) != "" && rendered(w.after).diff(want) == ""
	onlyStamp := template(before).without(stampPath).diff(template(w.after).without(stampPath)) == ""
	restarted := w.spec.has("restart") && (t.newData || h.usesEditedData(before))
	h.never(caused, !asked && !(onlyStamp && restarted), "the template of %s changed: %s", w.name, change)
}

func (h *history) checkSelector(w write) {
	db := h.things[w.spec.name(h.ns, "db")]
	if db == nil || !w.spec.has("db") || w.spec.has("recreate") || w.spec.has("stages") || !h.undisturbed(w.turn) || h.way == "small" {
		return
	}
	app := content(db.live)["spec.selector.matchLabels.app"]
	left := content(w.before)["spec.selector.app"] == app && content(w.after)["spec.selector.app"] != app
	h.never(nothingLost, left && db.standing == member && !db.mayGo && h.rules.denied != "db", "%s no longer selects the Pods that run", w.name)
}

// checkStillThere and checkPods see what the garbage collector and the workload controllers have done.
func (h *history) checkStillThere(t *thing, now *object) {
	gone := now == nil || terminating(now) || now.GetUID() != t.live.GetUID()
	h.never(nothingLost, gone && !t.mayGo && rig.Field(t.live, "spec.ttlSecondsAfterFinished") == nil, "%s was collected", t.live.GetName())
}

func (h *history) checkPods() {
	for uid, name := range h.steady {
		h.never(caused, !slices.ContainsFunc(h.pods, func(pod *object) bool { return pod.GetUID() == uid }), "Pod %s was deleted", name)
	}
}

// checkLeft sees what a parent has left, before another of its name comes.
func (h *history) checkLeft(p *party) {
	for name, t := range h.thingsOf(p) {
		h.never(onlyKeptLeft, leaked(t) && !terminating(t.live), "%s has outlived its parent", name)
	}
}

// checkPass sees what the operator says at the end of a pass.
func (h *history) checkPass(u *turn) {
	for _, name := range u.changed {
		h.never(allowed, u.spec.has("ask") && h.way != "small" && !slices.Contains(u.Allowed, name), "%s changed without BeforeChange", name)
	}
	for _, name := range u.deleted {
		h.never(allowed, u.spec.has("drain") && h.way != "small" && !slices.Contains(u.Drained, name), "%s went without BeforeDelete", name)
	}
	if !h.undisturbed(u) || u.teardown() {
		return
	}
	for _, field := range u.removed {
		h.never(fieldsStay, !strings.Contains(u.Reported, field), "%s was removed in silence", field)
	}
	h.never(quiet, strings.HasPrefix(u.Message, gaveUp) && len(h.obstacles(u.party)) == 0 && h.informed(), "it gave up %s", u.Message)
	if !h.informed() {
		return
	}
	// The parent can be deleted at any time, so what is to be kept has to be safe after each pass.
	for name, t := range h.thingsOf(u.party) {
		if t.standing != member || t.mayGo || u.Partial || !u.spec.wants(h.ns, name) {
			continue
		}
		desired := u.spec.render(h.ns, slotOf(name), nil)
		for _, at := range []string{"prune", "teardown"} {
			h.never(nothingLost, u.spec[slotOf(name)+".keep"] != "" && kept(desired, nil, at) && !kept(t.live, nil, at), "%s lacks its keep marker", name)
		}
		stays := kept(desired, u.spec, "teardown") && kept(t.live, u.spec, "teardown") || t.guardsVolumes
		h.never(nothingLost, stays && ownedBy(t.live, u.parent.GetUID()), "%s is to be kept, and has an ownerRef", name)
	}
	if unmet := h.unready(u); u.Done && unmet != "" {
		h.fail(readyIsTrue, "%s", unmet)
	}
}

// unready says why the parent must not be Ready.
func (h *history) unready(u *turn) string {
	s := u.spec
	for _, slot := range slots {
		name := s.name(h.ns, slot)
		switch t := h.things[name]; {
		case !s.has(slot):
		case slot == "job" && t == nil && h.staleReceipts[name]:
		case slot == "job" && (h.lastJob[name] != s[slot] || s[slot] == broken && !s.has("nowait")):
			return name + " has not run to its end"
		case slot == "job":
		case t == nil || terminating(t.live) && !s.has("nowait"):
			return name + " is missing"
		case h.unlikeFresh(t.live, s) != "":
			return name + " is not as desired: " + h.unlikeFresh(t.live, s)
		case slot == "web" && valueOf(t.live) == broken && !s.has("nowait"):
			return name + " has no Pod that works"
		case slot == "password" && content(t.live)["data.password"] == "":
			return name + " is empty"
		case len(h.dueRestarts(t)) > 0:
			return fmt.Sprint(name, " was not restarted for ", h.dueRestarts(t))
		case t.grows && slot == "db":
			for i := range number(t.live, "spec.replicas") {
				claim := h.things[fmt.Sprint("data-", name, "-", i)]
				if claim != nil && h.settling && smaller(content(claim.live)["spec.resources.requests.storage"], s.size()) {
					return claim.live.GetName() + " is too small"
				}
			}
		}
	}
	for name, t := range h.thingsOf(u.party) {
		keepsOldPods := s.has("canary") || s.frozen("web") || s.frozen("db") || h.way == "small" && s.has("nowait")
		inUse := keepsOldPods && strings.Contains(u.Message, "kept while in use")
		if !s.wants(h.ns, name) && t.standing == member && !t.mayGo && !inUse && !(h.way == "small" && t.mayStay) {
			return name + " is not desired, and still a member"
		}
	}
	return ""
}

// checkQuiet returns what does not hold yet after a round of passes without disturbances.
func (h *history) checkQuiet(turns []*turn) *failure {
	h.settling = true
	defer func() { h.settling = false }()
	for _, u := range turns {
		named := slices.ContainsFunc(h.obstacles(u.party), func(name string) bool { return strings.Contains(u.Message, name) })
		switch {
		case u.teardown() && !u.spec.has("paused"):
			return &failure{quiet, u.party.name + " is still there: " + u.Message}
		case !u.Done && !named:
			return &failure{quiet, fmt.Sprintf("%s is held by %v, and says: %s", u.party.name, h.obstacles(u.party), u.Message)}
		case u.Done && h.unready(u) != "":
			return &failure{readyIsTrue, h.unready(u)}
		case u.Done && h.way == "kit" && !h.backsOff && len(u.requests) > 0:
			return &failure{quiet, fmt.Sprintf("%s is Ready, and still sends %v", u.party.name, u.requests)}
		}
	}
	for name, t := range h.things {
		if t.owner != nil && t.owner.live == nil && (leaked(t) || terminating(t.live) || len(t.live.GetOwnerReferences()) > 0) {
			return &failure{onlyKeptLeft, name + " has outlived its parent"}
		}
		for _, claim := range h.volumesOf(name) {
			if slices.Contains(t.takesAlong, claim.GetUID()) && !t.mayGo && !ownedBy(claim, t.live.GetUID()) {
				return &failure{onlyKeptLeft, claim.GetName() + " would outlive its StatefulSet"}
			}
		}
	}
	allDone := !slices.ContainsFunc(turns, func(u *turn) bool { return !u.Done })
	for _, pod := range h.pods {
		if len(pod.GetOwnerReferences()) == 0 && allDone {
			return &failure{onlyKeptLeft, "Pod " + pod.GetName() + " runs without a workload"}
		}
	}
	return nil
}
