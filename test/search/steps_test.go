package search

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// do takes one step. A step that does not fit the state does nothing, so any part of a history is a history too.
func (h *history) do(step string) {
	words := append(strings.Fields(step), "", "")
	verb, arg, main := words[0], words[1], h.parties[0]
	count, _ := strconv.Atoi(arg) // not every step has one
	h.calm = h.calm && slices.Contains([]string{"start", "pass", "run"}, verb)
	took := true
	switch verb {
	case "set": // keys of the spec. It makes the parent if that is missing
		h.setSpec(main, main.spec.with(strings.Fields(step)[1:]...))
	case "start": // a new process of the operator
		h.switchTo(arg)
	case "pass", "fail", "lose", "crash", "undo":
		// One pass. Its Nth request fails; its Nth write loses its reply, or is the process's last; or after its Nth apply,
		// the last change of the spec is taken back.
		if main.live != nil && (verb != "undo" || main.earlier != nil && h.way != "small") {
			h.pass(main, main.live, verb, count)
		}
		took = false // it counts only if the fault strikes
	case "named": // it counts for the whole history
	case "preview":
		if took = main.live != nil && h.way != "small"; took {
			h.recent.Insert(verb)
			h.pass(main, main.live, verb, 0)
		}
	case "stale": // one pass with the parent as it was N versions ago
		if took = len(main.copies) > count && h.way != "small"; took {
			h.recent.Insert(verb)
			h.pass(main, main.copies[len(main.copies)-1-count], "", 0)
		}
	case "run": // a few passes, with the disturbances in place
		for range 3 {
			h.round()
			time.Sleep(50 * time.Millisecond)
		}
	case "settle":
		h.settle()
	case "end":
		h.end()
	case "delete", "replace", "restore", "clone", "rival", "dismiss":
		took = h.onParent(verb, arg)
	case "silence":
		h.streams.silence(true)
		h.lagging = true
	case "cut":
		h.streams.cut()
		h.lagging = true
	case "forbid": // a verb on a resource
		if took = h.way != "small" || arg != "list"; took { // a manager's cache would wait for ever
			h.forbidden, h.lagging = arg+" "+words[2], true
		}
	case "close": // the window of BeforeChange and BeforeDelete
		h.closed = true
	case "deny": // changes to a slot, with a reason
		h.rules.denied, h.rules.reason = arg, metav1.StatusReason(words[2])
	case "rewrite": // what is created, from now on
		for _, t := range h.replaced {
			t.meetsNewRule = t.meetsNewRule || !h.rules.rewrite
		}
		h.rules.rewrite = true
	default:
		took = h.byHand(verb, arg, words[2])
	}
	rulesByNamespace.Store(h.ns, h.rules)
	if took && verb != "set" && verb != "start" {
		h.recent.Insert(featuresOf(step)...)
	}
}

// switchTo starts with the small way or not at all, as the Kit's finalizer would need the Kit.
func (h *history) switchTo(way string) {
	h.stop()
	if h.ways[way] == nil || way == "small" && h.way != "small" && h.passes > 0 || way == "release" && h.way == "small" {
		return
	}
	if h.way == "small" && way != "small" {
		for _, p := range h.parties {
			h.loosen(p)
			p.spec = p.spec.with("takeover=ConfigMap Secret Service Store.test.reconcilekit.io Deployment.apps StatefulSet.apps")
			if p.live != nil {
				h.setSpec(p, p.spec)
				p.earlier = nil
			}
		}
	}
	h.way = way
}

func (h *history) heal() {
	if h.way == "release" {
		h.switchTo("kit")
	}
	h.streams.silence(false)
	h.forbidden, h.closed, h.rules.denied = "", false, ""
	rulesByNamespace.Store(h.ns, h.rules)
	for _, t := range h.things {
		if slices.Contains(t.live.GetFinalizers(), rig.HoldFinalizer) {
			h.lagging = true
			h.update(t.live, func(live *object) {
				live.SetFinalizers(slices.DeleteFunc(live.GetFinalizers(), func(name string) bool { return name == rig.HoldFinalizer }))
			})
		}
	}
}

func (h *history) end() {
	for _, p := range h.parties {
		if p.live != nil && p.spec.has("paused") {
			h.setSpec(p, p.spec.with("paused="))
		}
	}
	h.settle()
	h.calm = false
	for _, p := range h.parties {
		h.deleteParent(p, metav1.DeletePropagationBackground)
	}
	h.settle()
}

// update returns the object as it was stored, or nil if it is gone.
func (h *history) update(obj *object, change func(*object)) (live *object) {
	backoff := retry.DefaultRetry
	backoff.Steps = 50
	must(client.IgnoreNotFound(retry.RetryOnConflict(backoff, func() error {
		if live = h.get(obj.GroupVersionKind(), obj.GetName()); live == nil {
			return nil
		}
		change(live)
		return h.client.Update(h.ctx, live)
	})))
	return live
}

func (h *history) setSpec(p *party, s spec) {
	if h.way == "small" {
		s = s.with(kitOnly...)
	}
	defer func() { p.spec, p.earlier = s, p.spec }()
	write := func(parent *object) {
		values := map[string]any{}
		for key, value := range s {
			values[key] = value
		}
		parent.Object["spec"] = values
	}
	if p.live != nil {
		if live := h.update(p.live, write); live != nil {
			p.see(live)
			return
		}
	}
	h.awaitCollector(p)
	h.checkLeft(p)
	h.outlive(p)
	parent := rig.In(h.ns, rig.App(p.name))
	parent.SetLabels(parentLabels())
	write(parent)
	must(h.client.Create(h.ctx, parent))
	p.see(parent)
}

// awaitCollector keeps a new parent from racing with the garbage collector for what the old one has left.
func (h *history) awaitCollector(p *party) {
	h.await("the garbage collector", func() bool {
		h.look()
		return !slices.ContainsFunc(slices.Collect(maps.Values(h.thingsOf(p))), func(t *thing) bool {
			return len(t.live.GetOwnerReferences()) > 0 && !terminating(t.live)
		})
	})
}

// loosen notes that nothing may tie the members to their parent until the operator has put that right.
func (h *history) loosen(p *party) {
	for _, t := range h.thingsOf(p) {
		t.mayStay, t.grows, t.takesAlong = true, false, nil
		clear(t.owed)
		if h.way == "small" && t.standing == member {
			t.standing = unsure
		}
	}
}

func (h *history) deleteParent(p *party, policy metav1.DeletionPropagation) bool {
	if p.live == nil || terminating(p.live) {
		return false
	}
	p.orphaning, h.lagging = policy == metav1.DeletePropagationOrphan, true
	for name, t := range h.things {
		if ownedBy(t.live, p.live.GetUID()) && !p.orphaning {
			h.letGo(name)
		}
	}
	must(h.client.Delete(h.ctx, p.live.DeepCopy(), client.PropagationPolicy(policy)))
	// The collector's finalizer is gone within moments. The operator is not to depend on having seen it.
	h.await("the orphan finalizer to go", func() bool {
		live := h.get(appKind, p.name)
		return live == nil || !slices.Contains(live.GetFinalizers(), metav1.FinalizerOrphanDependents)
	})
	h.look()
	return true
}

func (h *history) onParent(verb, arg string) bool {
	main, clone, rival := h.parties[0], h.parties[1], h.parties[2]
	switch {
	case verb == "dismiss": // the clone and the rival
		cloneWent := h.deleteParent(clone, metav1.DeletePropagationBackground)
		return h.deleteParent(rival, metav1.DeletePropagationBackground) || cloneWent
	case verb == "rival": // a parent that wants two of the same objects
		h.setSpec(rival, spec{"prefix": "main", "notes": "c", "claim": "on", "adopt": arg}.with())
		return true
	case main.live == nil || terminating(main.live):
		return false
	case verb == "delete":
		return h.deleteParent(main, metav1.DeletionPropagation(arg))
	case verb == "replace": // as kubectl replace does
		h.loosen(main)
		if main.restored && !strings.Contains(fmt.Sprint(rig.Field(main.live, "metadata.managedFields")), string(main.live.GetUID())) {
			h.outlive(main) // as below, in the other order
		}
		main.erased = true
		delete(main.once, "password")
		main.see(h.update(main.live, func(live *object) {
			live.SetLabels(parentLabels())
			live.SetAnnotations(nil)
			live.SetFinalizers(nil)
			live.SetManagedFields(nil)
		}))
	case verb == "restore": // from a backup, while the operator is down
		backup := main.live
		h.stop()
		h.loosen(main)
		h.deleteParent(main, metav1.DeletePropagationOrphan)
		h.update(backup, func(live *object) { live.SetFinalizers(nil) })
		main.orphaning, main.restored = false, h.way != "small"
		if !hasRecord(backup) {
			h.outlive(main)    // with a new UID and without its record, it is a new parent
			main.erased = true // though its members may make it doubt that
		}
		h.createCopy(main, backup, main.spec)
	case clone.live == nil:
		h.awaitCollector(clone)
		h.checkLeft(clone)
		h.outlive(clone)
		h.createCopy(clone, main.live, main.spec.with("prefix=clone", "paused="))
		h.loosen(clone)
	}
	return true
}

func (h *history) createCopy(p *party, of *object, s spec) {
	parent := rig.Set(of, "spec.prefix", s["prefix"])
	if !s.has("paused") {
		delete(parent.Object["spec"].(map[string]any), "paused")
	}
	parent.SetName(p.name)
	parent.SetUID("")
	parent.SetResourceVersion("")
	must(h.client.Create(h.ctx, parent))
	p.spec = s
	p.see(parent)
}

// edits have a person's changes, by the step.
var edits = map[string]string{
	"edit notes": `data: {key: edited}`, "edit settings": `data: {key: edited}`, "edit token": `stringData: {key: edited}`,
	"edit role": `metadata: {labels: {key: edited}}`, "edit store": `spec: {mode: edited}`,
	"edit service":   `spec: {ports: [{port: 81}]}`,
	"edit sealed":    `metadata: {labels: {key: edited}}`,
	"edit password":  `stringData: {spare: edited}`,
	"empty password": `data: {password: ""}`,
	"lock store":     `spec: {protected: true}`,
	"scale web":      `spec: {replicas: 2}`,
	"tune web":       `spec: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 7}}}`,
}

// byHand does something to the first parent's object in a slot.
func (h *history) byHand(verb, slot, arg string) bool {
	main := h.parties[0]
	name := main.spec.name(h.ns, slot)
	t := h.things[name]
	if verb == "squat" {
		return t == nil && h.squat(slot, arg == "labels")
	}
	if t == nil || terminating(t.live) || t.mayGo {
		return false
	}
	h.lagging, t.edited = true, t.edited || verb == "edit" || verb == "scale" || verb == "tune"
	defer h.look()
	switch verb {
	case "remove":
		main.lostPassword = main.lostPassword || slot == "password"
		h.forestalled[name] = slot == "db" && main.live != nil && recordsReplacement(main.live)
		h.letGo(name)
		must(client.IgnoreNotFound(h.client.Delete(h.ctx, t.live.DeepCopy(), client.PropagationPolicy(metav1.DeletePropagationBackground))))
	case "evict": // its first Pod
		if i := slices.IndexFunc(h.pods, func(pod *object) bool { return isPodOf(pod, name) }); i >= 0 {
			delete(h.steady, h.pods[i].GetUID())
			must(client.IgnoreNotFound(h.client.Delete(h.ctx, h.pods[i].DeepCopy())))
		}
	case "hold":
		h.update(t.live, func(live *object) {
			if !terminating(live) && !slices.Contains(live.GetFinalizers(), rig.HoldFinalizer) {
				live.SetFinalizers(append(live.GetFinalizers(), rig.HoldFinalizer))
			}
		})
	case "mark": // with another tool's keep marker
		t.mayStay = true
		h.patch(t.live, `metadata: {annotations: {%s: %s}}`, theirKeeps[arg][0], theirKeeps[arg][1])
	case "debug", "roll": // with a command, or as kubectl rollout restart does
		h.unsteady(name)
		clear(t.owed)
		h.update(t.live, func(live *object) {
			if verb == "debug" {
				rig.Field(live, "spec.template.spec.containers").([]any)[0].(map[string]any)["command"] = []any{"sleep"}
				return
			}
			at := []string{"spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"}
			must(unstructured.SetNestedField(live.Object, strconv.Itoa(h.steps), at...))
		})
	case "label":
		h.patch(t.live, `metadata: {labels: {theirs: "yes"}}`)
	case "strip": // its labels or its annotations
		t.standing, t.mayStay = max(t.standing, unsure), true
		h.patch(t.live, `metadata: {%s: null}`, arg)
	default:
		patch, known := edits[verb+" "+slot]
		if !known {
			must(fmt.Errorf("there is no step %q", verb+" "+slot))
		}
		h.unsteady(name)
		h.patch(t.live, "%s", patch)
	}
	return true
}

// squat puts somebody else's object in an empty slot, with a member's marks if there is one to copy.
func (h *history) squat(slot string, onlyLabels bool) bool {
	main := h.parties[0]
	obj := main.spec.with(slot+"=c", slot+".keep=").render(h.ns, slot, nil)
	members := h.thingsOf(main)
	if names := slices.Sorted(maps.Keys(members)); len(names) > 0 {
		ours := func(from map[string]string) map[string]string {
			from = maps.Clone(from)
			maps.DeleteFunc(from, func(key, _ string) bool { return !slices.Contains(copiedMarks, key) })
			return from
		}
		obj.SetLabels(ours(members[names[0]].live.GetLabels()))
		if !onlyLabels {
			obj.SetAnnotations(ours(members[names[0]].live.GetAnnotations()))
		}
	}
	must(h.client.Create(h.ctx, obj))
	h.add(obj, nil).edited = true
	h.lagging = true
	h.written[obj.GetName()+"=c"], h.wasReady[obj.GetName()+"=c"] = true, true
	return true
}

var copiedMarks = []string{partOfLabel, "reconcilekit.io/managed-by", "reconcilekit.io/member", "reconcilekit.io/applied"}
