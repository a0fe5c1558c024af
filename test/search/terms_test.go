package search

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// This file defines the words that the invariants use, as the manual does.

// kept reports whether a marker, an option or its kind spares the object at a "prune" or a "teardown".
func kept(obj *object, s spec, at string) bool {
	for _, marker := range theirKeeps {
		if obj.GetAnnotations()[marker[0]] == marker[1] {
			return true
		}
	}
	policy, own := obj.GetAnnotations()[ourKeep]
	if !own {
		policy = s["keep"]
	}
	byKind := obj.GetKind() == "PersistentVolumeClaim" && !s.has("deletepvcs")
	return policy == "always" || policy == at || at == "teardown" && s.has("orphan") || byKind
}

// mayBeKept errs on the side of yes. Whether a password stays depends on volumes that it may never have met.
func mayBeKept(obj *object, s spec) bool {
	return kept(obj, s, "prune") || kept(obj, s, "teardown") || s.has(slotOf(obj.GetName())+".keep") || slotOf(obj.GetName()) == "password"
}

// leaked is for a thing whose parent is gone.
func leaked(t *thing) bool {
	return t.standing == member && !t.mayStay && !kept(t.live, t.owner.spec, "teardown") && !t.owner.orphaning
}

// isScratch reports whether a StatefulSet's claims are deleted with it.
func isScratch(obj *object) bool { return rig.Field(obj, retentionPath) == "Delete" }

func (s spec) hasLastingVolumes() bool {
	return s.has("db") && !s.has("scratch") || s.has("claim") && !s.has("deletepvcs")
}

// waveOf puts stages before waves.
func waveOf(obj *object) int {
	stage := 1 + slices.Index(stageNames, obj.GetAnnotations()[ourStage])
	return 10*stage + spec{".wave": obj.GetAnnotations()[ourWave]}.wave("")
}

func locked(obj *object) bool { return rig.Field(obj, "spec.protected") != nil }

// needsReplacing reports whether the spec changes what Kubernetes does not let an update change.
func needsReplacing(live *object, s spec) bool {
	f := content(live)
	switch slot := slotOf(live.GetName()); slot {
	case "sealed", "job":
		return valueOf(live) != s[slot]
	case "db":
		return f[sizePath] != s.size() || f["spec.selector.matchLabels.app"] != s.app("db")
	}
	return false
}

// mayReplace reports whether the options allow a delete of a desired object.
func mayReplace(live *object, s spec, orphan bool) bool {
	spared := kept(live, s, "prune") || live.GetAnnotations()[ourKeep] != "" || isScratch(live) && !orphan
	resize := orphan && s.has("grow") && content(live)[sizePath] != s.size()
	return needsReplacing(live, s) && !s.frozen(slotOf(live.GetName())) && (resize || !spared && (s.has("recreate") || slotOf(live.GetName()) == "job"))
}

// theirFields are those that a person has added, or that the spec leaves to others.
func theirFields(obj *object, s spec) fields {
	f := content(obj)
	return f.filter(func(path string) bool {
		isMarker := strings.HasSuffix(path, theirKeeps["helm"][0]) || strings.HasSuffix(path, theirKeeps["kapp"][0])
		isIgnored := s.has("ignore") && slices.Contains(ignored[obj.GroupVersionKind().GroupKind()], path)
		inTemplate := path == rolledPath || path == commandPath && !s.has("exact")
		isAdded := strings.HasSuffix(path, ".theirs") || path == "spec.protected" || path == surgePath && f[path] == "7"
		return isMarker || isIgnored || inTemplate || isAdded
	})
}

// unlikeFresh says how a member differs from one that is simply created, other than in what is meant to last.
func (h *history) unlikeFresh(live *object, s spec) string {
	slot := slotOf(live.GetName())
	if s.frozen(slot) {
		return ""
	}
	have, want := content(live), h.fresh(s, slot)
	lasting := []string{stampPath, injectedPath, "spec.clusterIP", "data.password"}
	for path := range theirFields(live, s) {
		lasting = append(lasting, path)
	}
	if s.has("ignore") {
		lasting = append(lasting, ignored[live.GroupVersionKind().GroupKind()]...)
	}
	if slot == "sealed" {
		have["data.key"] = valueOf(live)
	}
	if slot == "db" && h.mayPutOff(live, s) {
		lasting = append(lasting, sizePath)
	}
	return have.without(lasting...).diff(want.without(lasting...))
}

// mayPutOff reports whether a StatefulSet can be Ready though it has yet to be replaced.
func (h *history) mayPutOff(db *object, s spec) bool {
	return (s.has("grow") || s["recreate"] == "orphan") && (s.has("canary") || h.rules.rewrite || !h.rolledOut(db) || !h.settling)
}

// obstacles names what may keep a parent from being Ready for good, until a person does something.
func (h *history) obstacles(p *party) (names []string) {
	s := p.spec
	if s.has("paused") {
		return []string{"paused"}
	}
	for _, slot := range slots {
		if name := s.name(h.ns, slot); s.has(slot) && h.obstructed(p, slot, h.things[name]) {
			names = append(names, name)
		}
	}
	dropped := h.thingsOf(p)
	maps.DeleteFunc(dropped, func(name string, _ *thing) bool { return s.wants(h.ns, name) })
	if s.has("cap") && len(dropped) > 1 {
		names = append(names, "MaxDeletes")
	}
	// A Service waits for the StatefulSet that it is to select.
	if s.has("service") && (slices.Contains(names, s.name(h.ns, "db")) || s.frozen("db") && h.selectsOthers(s)) {
		names = append(names, s.name(h.ns, "service"))
	}
	return names
}

// selectsOthers reports whether the StatefulSet that runs has another selector than the desired one.
func (h *history) selectsOthers(s spec) bool {
	db := h.things[s.name(h.ns, "db")]
	return s.has("db") && db != nil && content(db.live)["spec.selector.matchLabels.app"] != s.app("db")
}

func (h *history) obstructed(p *party, slot string, t *thing) bool {
	s, name := p.spec, p.spec.name(h.ns, slot)
	hangs := slices.ContainsFunc(h.pods, func(pod *object) bool { return isPodOf(pod, name) && valueOf(pod) == broken })
	shrinks := slices.ContainsFunc(h.volumesOf(name), func(claim *object) bool {
		return smaller(s.size(), content(claim)["spec.resources.requests.storage"])
	})
	switch {
	case s[slot] == broken || hangs, slot == "role" && (s.has("collect") || h.way == "small"), slot == "job" && p.erased:
		return true
	case t == nil:
		return slot == "password"
	case isWorkload(name) && s.has("restart") && h.lacksLaterInput(s, t.live):
		return true
	case t.owner != p && !(s.has("adopt") && h.isFree(t)), t.standing == unsure && !s.has("adopt") && t.live.GetLabels()[partOfLabel] == "":
		return true
	case s.has("noforce") && t.edited:
		return true
	case slot == "password":
		return content(t.live)["data.password"] == "" || p.lostPassword && s[slot] == "2" && content(t.live)["data.password2"] == ""
	case slot == "web":
		// Kubernetes never ends a rollout during which a Deployment is scaled and gets the strategy Recreate.
		return s.has("strategy") && h.runsTemplates(name) > 1
	case s.frozen(slot):
		return false
	case slot == "store":
		return locked(t.live) && valueOf(t.live) > s[slot]
	case !needsReplacing(t.live, s):
		return false
	case slot != "db":
		return !mayReplace(t.live, s, false) || h.way == "small"
	}
	reselects := h.selectsOthers(s)
	if resizes := content(t.live)[sizePath] != s.size(); resizes && s.has("grow") {
		held := slices.Contains(t.live.GetFinalizers(), rig.HoldFinalizer) // to replace it would set that off
		return reselects || shrinks || held || smaller(s.size(), content(t.live)[sizePath]) || mayBeKept(t.live, s)
	}
	return !mayReplace(t.live, s, s["recreate"] == "orphan") || s["recreate"] == "orphan" && (reselects || s.has("canary") || h.rules.rewrite)
}

// lacksLaterInput reports whether a workload's new Pods need something that is missing, and that waits for the workload's wave.
func (h *history) lacksLaterInput(s spec, workload *object) bool {
	return slices.ContainsFunc(inputsOf(workload), func(name string) bool {
		return h.things[name] == nil && s.wave(slotOf(name)) > s.wave(slotOf(workload.GetName()))
	})
}

// runsTemplates counts the Pod templates of which a Deployment has Pods.
func (h *history) runsTemplates(name string) int {
	hashes := sets.New[string]()
	for _, pod := range h.pods {
		if isPodOf(pod, name) {
			hashes.Insert(pod.GetLabels()["pod-template-hash"])
		}
	}
	return hashes.Len()
}

// isFree reports whether Adopt has to take an object. A copy of another set's marks may keep it from that.
func (h *history) isFree(t *thing) bool {
	unmarked := t.live.GetLabels()[partOfLabel] == "" && len(t.live.GetOwnerReferences()) == 0 && !namesOwner(t.live, t.owner)
	// The label is a hash. Without the annotation, nothing tells whose set it is, or that its parent is gone.
	nameless := t.live.GetLabels()[partOfLabel] != "" && t.live.GetAnnotations()["reconcilekit.io/member"] == ""
	return t.owner != nil && t.owner.live == nil && !nameless || unmarked
}

// namesOwner reports whether the small way has left that party's name on obj.
func namesOwner(obj *object, p *party) bool {
	return p != nil && strings.HasSuffix(obj.GetAnnotations()["reconcilekit.io/applied"], "/"+p.name)
}

// undisturbed reports whether a pass had a current parent and a server that let it do its work.
func (h *history) undisturbed(u *turn) bool {
	return !u.stale && !u.struck && h.forbidden == "" && !u.spec.has("paused") && h.way != "release"
}

// informed reports whether the operator must know the cluster as it is.
func (h *history) informed() bool { return h.way == "unwatched" || h.way == "kit" && !h.lagging }
