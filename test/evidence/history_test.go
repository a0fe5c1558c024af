package evidence_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

// A failure prints its history, and the -rapid.seed that draws it again.
func TestRandomHistoriesFollowTheModel(t *testing.T) {
	defaults := map[string]string{
		"rapid.seed":       sized("1", "0"), // 0 is random
		"rapid.checks":     sized("15", "1000"),
		"rapid.steps":      "40",
		"rapid.nofailfile": "true",
	}
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, value := range defaults {
		rig.Must(t, flag.Set(name, value))
	}
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		h := newHistory(t, rt)
		rt.Repeat(h.actions())
		h.finish()
	})
}

// shrinkable sends the rig's failures to rapid.
type shrinkable struct {
	testing.TB
	rt *rapid.T
}

func (s shrinkable) Context() context.Context          { return s.rt.Context() }
func (s shrinkable) Fatal(args ...any)                 { s.rt.Fatal(args...) }
func (s shrinkable) Fatalf(format string, args ...any) { s.rt.Fatalf(format, args...) }

// The slots are few, so that parents and hands keep meeting.
var slotNames = []string{"sealed", "map", "widget", "far-map", "far-widget", "role"}

// history drives one Kit, two parents and a pair of hands.
type history struct {
	*kitrig.Case
	rt      *rapid.T
	tap     tap
	slots   map[string]*rig.Object
	model   model
	parents []*parent
}

type parent struct {
	party
	// copies are the states that a cache could still hold. The last is the current one.
	copies []parentCopy
	// unsure is set once a reply was lost, after which only a watch can tell of a member.
	unsure bool
}

type parentCopy struct {
	obj  *rig.Object
	wish wish
}

func newHistory(t *testing.T, rt *rapid.T) *history {
	h := &history{rt: rt, model: model{}}
	h.Case = kitrig.NewSerial(shrinkable{t, rt}, func(c *kitrig.Case) {
		c.REST, c.Unwatched = h.tap.wrap(c.REST), rapid.Bool().Draw(rt, "unwatched")
	})
	far := h.Cluster.Namespace(h.T)
	h.slots = map[string]*rig.Object{
		"sealed": rig.In(h.NS, rig.Set(rig.ConfigMap("sealed"), "immutable", true)),
		"map":    rig.In(h.NS, rig.ConfigMap("one")), "far-map": rig.In(far, rig.ConfigMap("one")),
		"widget": rig.In(h.NS, rig.Widget("one")), "far-widget": rig.In(far, rig.Widget("two")),
		"role": rig.ClusterRole(h.NS),
	}
	for _, name := range []string{"first", "rival"} {
		id, err := h.Kit.ID(h.Placed(rig.App(name)))
		rig.Must(h.T, err)
		p := &parent{party: party{name: name, applied: map[slotForm]bool{}, ready: map[slotForm]bool{},
			adopt: rapid.Bool().Draw(rt, "adopt"), pruneFirst: rapid.Bool().Draw(rt, "pruneFirst"),
			id: id}}
		h.parents = append(h.parents, p)
	}
	h.desire(h.parents[0], rapid.MapOfN(rapid.SampledFrom(slotNames), forms, 2, -1).Draw(rt, "wish"))
	h.settle(h.parents[0])
	return h
}

var forms = rapid.Custom(func(t *rapid.T) form {
	return form{rapid.SampledFrom([]string{"x", "y", "z"}).Draw(t, "value"), rapid.IntRange(0, waveCount-1).Draw(t, "wave")}
})

// actions has some under several names, to make them likelier.
func (h *history) actions() map[string]func(*rapid.T) {
	actions := map[string]func(*rapid.T){
		"settle":        func(*rapid.T) { h.settle(h.someParent()) },
		"stale pass":    h.stalePass,
		"delete parent": func(*rapid.T) { h.deleteParent(h.someParent()) },
		"restart":       func(*rapid.T) { h.restart() },
		"watches":       h.disturbWatches,
		"copy labels":   h.copyLabels,
	}
	for i := range 3 {
		actions[fmt.Sprint("desire ", i)] = h.changeWish
		actions[fmt.Sprint("pass ", i)] = func(*rapid.T) { h.faultyPass(h.someParent()) }
		actions[fmt.Sprint("hands ", i)] = h.meddle
	}
	return actions
}

func (h *history) someParent() *parent {
	p := h.parents[rapid.SampledFrom([]int{0, 0, 1}).Draw(h.rt, "parent")]
	return p
}

func (p *parent) current() parentCopy {
	if len(p.copies) == 0 {
		return parentCopy{}
	}
	return p.copies[len(p.copies)-1]
}

// reread notes the parent as it is now, which may be gone.
func (h *history) reread(p *parent, w wish) {
	live, last := h.Find(rig.App(p.name)), p.current().obj
	if live == nil || terminating(live) {
		w = nil
	}
	if left := h.model.dropped(&p.party, nil); live == nil && len(left) > 0 {
		h.rt.Fatalf("%s is gone, and has leaked %v", p.name, left)
	}
	if live == nil || last == nil || live.GetResourceVersion() != last.GetResourceVersion() {
		p.copies = append(p.copies, parentCopy{live, w})
	}
}

// desire gives the parent a new generation, and creates it if need be.
func (h *history) desire(p *parent, w wish) {
	if p.current().obj == nil {
		h.Create(rig.App(p.name))
	}
	h.Patch(rig.App(p.name), `spec: {revision: %d}`, len(p.copies))
	h.reread(p, w)
}

// changeWish is followed by a pass, as a change of spec is.
func (h *history) changeWish(rt *rapid.T) {
	p := h.someParent()
	w := wish{}
	maps.Copy(w, p.current().wish)
	for _, slot := range rapid.SliceOfNDistinct(rapid.SampledFrom(slotNames), 1, 4, rapid.ID).Draw(rt, "slots") {
		if _, wanted := w[slot]; wanted && rapid.Bool().Draw(rt, "drop") {
			delete(w, slot)
		} else {
			w[slot] = forms.Draw(rt, "form")
		}
	}
	h.desire(p, w)
	h.faultyPass(p)
}

func (h *history) deleteParent(p *parent) {
	if p.current().obj != nil {
		h.Delete(rig.App(p.name))
		h.reread(p, nil)
	}
}

func (h *history) restart() {
	h.Restart()
	for _, p := range h.parents {
		p.unsure = false
	}
	for _, t := range h.model {
		t.movedFrom = nil
	}
}

func (h *history) disturbWatches(rt *rapid.T) {
	switch how := rapid.SampledFrom([]fate{"freeze", "freeze", "thaw", resumed, refused, expired}).Draw(rt, "how"); how {
	case "freeze":
		h.tap.freeze()
	case "thaw":
		h.tap.thaw()
	default:
		h.tap.cut(how)
	}
}

func (h *history) someThing(fits func(*thing) bool) string {
	slots := slices.DeleteFunc(slices.Clone(slotNames), func(slot string) bool { return !fits(h.model[slot]) })
	if len(slots) == 0 {
		h.rt.Skip("no slot fits")
	}
	return rapid.SampledFrom(slots).Draw(h.rt, "slot")
}

// copyLabels puts a bystander with a member's labels and annotations in an empty slot.
func (h *history) copyLabels(*rapid.T) {
	from := h.someThing(func(t *thing) bool { return t != nil && t.owner != nil })
	to := h.someThing(func(t *thing) bool { return t == nil })
	h.model[to] = &thing{live: h.Create(lookalike(h.slots[to], h.model[from].live))}
}

// meddle changes one object by hand.
func (h *history) meddle(rt *rapid.T) {
	slot := h.someThing(func(t *thing) bool { return t != nil })
	t, obj := h.model[slot], h.slots[slot]
	switch how := rapid.SampledFrom([]string{"hold", "keep", "readiness", "edit", "delete", "move", "unlabel", "strip"}).Draw(rt, "how"); {
	case len(t.live.GetFinalizers()) > 0 && (how == "hold" || terminating(t.live)):
		h.Unhold(obj)
	case how == "hold":
		h.Hold(obj)
	case how == "keep" && t.kept():
		h.Patch(obj, `metadata: {annotations: {%s: null, helm.sh/resource-policy: null}}`, keepAnnotation)
	case how == "keep":
		h.Patch(obj, `metadata: {annotations: {%s}}`, rapid.SampledFrom([]string{keepAnnotation + ": always", "helm.sh/resource-policy: keep"}).Draw(rt, "marker"))
	case how == "readiness" && t.unready():
		h.PatchStatus(obj, `status: {conditions: null}`)
	case how == "readiness" && obj.GetKind() == "Widget":
		h.PatchStatus(obj, `status: {conditions: [{type: Ready, status: "False"}]}`)
	case how == "edit" && slot != "sealed":
		h.Edit(obj, func(live *rig.Object) { *live = *rig.Set(live, valuePath[obj.GetKind()], "drift") })
	case how == "delete":
		h.Delete(obj)
	case how == "unlabel" && t.owner != nil:
		h.Patch(obj, `metadata: {labels: {%s: null}}`, partOfLabel)
		t.owner, t.former = nil, t.owner
	case how == "strip" && t.owner != nil:
		h.Patch(obj, `metadata: {labels: null, annotations: null}`)
		t.owner, t.rememberedBy = nil, append(t.rememberedBy, t.owner)
	default:
		if !h.Unwatched {
			t.movedFrom = append(t.movedFrom, t.rank())
		}
		h.Patch(obj, `metadata: {annotations: {%s: "%d"}}`, waveAnnotation, rapid.IntRange(0, waveCount-1).Draw(rt, "wave"))
	}
	h.refresh(slot)
}

func (h *history) refresh(slot string) {
	if h.model[slot].live = h.Find(h.slots[slot]); h.model[slot].live == nil {
		delete(h.model, slot)
	}
	h.model.noteReady()
}

// faultyPass may fail one request, or lose the reply to one write.
func (h *history) faultyPass(p *parent) {
	if p.current().obj == nil {
		return
	}
	how := rapid.SampledFrom([]string{"none", "lose a reply", "none", "fail a request"}).Draw(h.rt, "fault")
	var countdown atomic.Int64
	if how != "none" {
		countdown.Store(rapid.Int64Range(1, 8).Draw(h.rt, "at"))
	}
	p.unsure = p.unsure || how == "lose a reply"
	h.Inject(func(req clustertest.Request, send func() error) error {
		lose := how == "lose a reply"
		if lose && !req.IsWrite() || countdown.Add(-1) != 0 {
			return nil
		}
		if lose {
			_ = send() // the client hears of a failure either way
		}
		return errors.New("injected")
	})
	defer h.Inject(nil)
	h.pass(p, p.current(), how != "none")
}

func (h *history) stalePass(rt *rapid.T) {
	p := h.someParent()
	if len(p.copies) < 2 {
		rt.Skip("there is no earlier copy")
	}
	if c := p.copies[len(p.copies)-1-rapid.IntRange(1, len(p.copies)-1).Draw(rt, "age")]; c.obj != nil {
		h.pass(p, c, false)
	}
}

// pass calls the Kit once and holds all that it did against the model. It reports whether the Kit is done.
func (h *history) pass(p *parent, c parentCopy, faulty bool) bool {
	now := p.current()
	u := turn{party: &p.party, wish: c.wish, after: map[string]*rig.Object{},
		stale: now.obj == nil || now.obj.GetUID() != c.obj.GetUID() || now.obj.GetGeneration() != c.obj.GetGeneration()}
	h.Recorder.Reset()
	res, failure := h.call(p, c)
	for _, req := range h.Recorder.Writes() {
		for slot, obj := range h.slots {
			if placeOf(obj) == (place{req.Resource, req.Namespace, req.Name}) {
				req.Name = slot
				u.writes = append(u.writes, req)
				break
			}
		}
	}
	h.rt.Logf("%s wants %v, writes %v: %s", p.name, c.wish, u.writes, res.Condition().Message)
	for slot, obj := range h.slots {
		if live := h.Find(obj); live != nil {
			u.after[slot] = live
		}
	}
	excused := faulty
	for slot, f := range c.wish {
		excused = excused || h.model[slot] != nil && h.model[slot].refuses(&p.party, f)
	}
	if failure != nil && !excused {
		h.rt.Fatalf("the pass failed for no reason: %v", failure)
	}
	var err error
	h.model, err = h.model.advance(u)
	rig.Must(h.T, err)
	h.reread(p, now.wish)
	if res.Done() && c.obj == now.obj {
		h.wantDone(p, c.wish)
	}
	return res.Done()
}

func (h *history) call(p *parent, c parentCopy) (reconcilekit.Result, error) {
	opts := reconcilekit.Options{Recreate: true, PruneFirst: p.pruneFirst}
	opts.Apply.Adopt, opts.Prune.AllowEmpty = p.adopt, true
	if terminating(c.obj) {
		return h.Kit.Teardown(h.T.Context(), c.obj.DeepCopy(), opts)
	}
	var desired []client.Object
	for _, slot := range slices.Sorted(maps.Keys(c.wish)) {
		obj, f := h.slots[slot], c.wish[slot]
		desired = append(desired, rig.With(rig.Set(obj, valuePath[obj.GetKind()], f.value), "wave="+strconv.Itoa(f.wave)))
	}
	return h.Kit.Sync(h.T.Context(), c.obj.DeepCopy(), desired, opts)
}

// wantDone checks a pass that said it was done. With watches, it may not have heard yet of what others did.
func (h *history) wantDone(p *parent, w wish) {
	if h.Unwatched || w == nil {
		if blocked, todo := h.model.rest(&p.party, w); blocked || todo != nil {
			h.rt.Fatalf("the Kit is done, but the model is not: blocked %v, to do %v, dropped %v", blocked, todo, h.model.dropped(&p.party, w))
		}
	}
	for _, slot := range h.model.dropped(&p.party, w) {
		if !p.unsure && !terminating(h.model[slot].live) {
			h.rt.Fatalf("the Kit is done, and has leaked %s", slot)
		}
	}
}

// settle repeats passes, with working watches, until the Kit has done all that the model says it can.
func (h *history) settle(p *parent) {
	h.tap.thaw()
	rig.Eventually(h.T, func() error {
		c := p.current()
		if c.obj == nil {
			return nil
		}
		done := h.pass(p, c, false)
		switch blocked, todo := h.model.rest(&p.party, c.wish); {
		case todo != nil:
			return todo
		case done == blocked:
			return fmt.Errorf("the Kit says done: %v, and the model says blocked: %v", done, blocked)
		case done && c.wish == nil && p.current().obj != nil:
			return errors.New("the parent is still there")
		}
		return nil
	})
}

// finish lifts the holds and deletes the parents, which must then go with all their members.
func (h *history) finish() {
	h.rt.Log("finishing")
	for slot, t := range h.model {
		if len(t.live.GetFinalizers()) > 0 {
			h.Unhold(h.slots[slot])
			h.refresh(slot)
		}
	}
	for _, p := range h.parents {
		h.settle(p)
		h.deleteParent(p)
		h.settle(p)
		h.Want(rig.Gone, rig.App(p.name))
	}
}
