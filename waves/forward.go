package waves

import (
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Func applies or deletes some objects, and returns one entry for each, in the
// same order; Ref and Wave are filled in for it. One object's failure goes in its
// entry's Err. The error returned counts only if no entry has one, and ends the walk.
type Func func(ctx context.Context, objs []client.Object) (report.Entries, error)

// Forward applies as much of the plan as can be applied now. An entry from
// apply that waits or has failed holds back all later waves and the objects that
// depend on it, but not the rest of its own wave. A provisional entry waits only if
// there is a later wave, or an object that depends on it.
//
// Objects that are held back go to repair, which may mend drift but must roll
// out no change. If repair is nil, they are only reported.
//
// Prefer [Plan.Apply], which also judges readiness, unless you write several objects at once.
func (p Plan) Forward(ctx context.Context, apply, repair Func) (report.Entries, error) {
	size := 0
	for _, step := range p.steps {
		size += len(step.nodes)
	}
	w := walk{plan: p, entries: make(report.Entries, 0, size), unready: map[*node]bool{}}
	var blockedBy string // the first wave that is not ready
	for _, step := range p.steps {
		free, held := w.split(step, blockedBy)
		if err := w.run(ctx, step.wave, free, apply); err != nil {
			return w.entries, err
		}
		if err := w.run(ctx, step.wave, held, repair); err != nil {
			return w.entries, err
		}
		if blockedBy == "" && w.blocked {
			blockedBy = step.wave
		}
	}
	return w.entries, w.entries.Err()
}

type walk struct {
	plan    Plan
	entries report.Entries
	// unready has the nodes that are not ready themselves, or wait for one that is not.
	unready map[*node]bool
	blocked bool
}

// batch is the part of a step that goes to one function.
type batch struct {
	nodes []*node
	// waitsFor is nil if the nodes' turn has come, else it names what each one waits for.
	waitsFor []string
}

func (w *walk) split(step step, blockedBy string) (free, held batch) {
	if !w.blocked {
		return batch{nodes: step.nodes}, batch{}
	}
	for _, n := range step.nodes {
		if blockedBy != "" && blockedBy != step.wave {
			held.nodes, held.waitsFor = append(held.nodes, n), append(held.waitsFor, blockedBy)
		} else if dep := w.awaited(n); dep != nil {
			held.nodes, held.waitsFor = append(held.nodes, n), append(held.waitsFor, dep.ref.String())
		} else {
			free.nodes = append(free.nodes, n)
		}
	}
	return free, held
}

// awaited returns an object of n's wave that n has to wait for, or nil.
func (w *walk) awaited(n *node) *node {
	for _, edges := range [...][]*node{n.deps, n.needs} {
		for _, before := range edges {
			if w.unready[before] {
				return before
			}
		}
	}
	return nil
}

func (w *walk) run(ctx context.Context, wave string, b batch, fn Func) error {
	if len(b.nodes) == 0 {
		return nil
	}
	var entries report.Entries
	if fn == nil {
		for _, n := range b.nodes {
			entries = append(entries, report.Entry{Ref: n.ref, Action: report.Held, Waiting: true})
		}
	} else {
		var err error
		if entries, err = call(ctx, fn, b.nodes); err != nil {
			return err
		}
	}
	start := len(w.entries)
	w.entries = append(w.entries, entries...)
	for i, n := range b.nodes {
		entry := &w.entries[start+i]
		entry.Ref, entry.Wave = n.ref, wave
		if entry.Action == report.Held && entry.Message == "" && b.waitsFor != nil {
			entry.Message = "waits for " + b.waitsFor[i]
		}
		if n.noWait && object.Written(entry.Action) && object.GroupKind(n.ref) != object.CRD {
			entry.Waiting, entry.Message, entry.Err, entry.Provisional = false, "", nil, 0
		}
		if entry.Provisional > 0 && w.plan.continuesAfter(n, wave) {
			object.AwaitStatus(entry)
		}
		onlyRepairWaits := entry.Fight != nil && entry.Fight.Ready
		if entry.Waiting && !onlyRepairWaits || entry.Err != nil || b.waitsFor != nil {
			w.unready[n], w.blocked = true, true
		}
	}
	return nil
}

// continuesAfter reports whether the plan has a later wave than n's, or an object that depends on n.
func (p Plan) continuesAfter(n *node, wave string) bool {
	return n.hasDependents || p.steps[len(p.steps)-1].wave != wave
}

// call runs fn, and checks that it returns one entry for each object. It drops fn's error if an entry has one.
func call(ctx context.Context, fn Func, nodes []*node) (report.Entries, error) {
	entries, err := fn(ctx, objects(nodes))
	if err != nil && entries.Err() == nil {
		return nil, err
	}
	if len(entries) != len(nodes) {
		return nil, errors.Join(err, fmt.Errorf("waves: the function returned %d entries for %d objects", len(entries), len(nodes)))
	}
	return entries, nil
}
