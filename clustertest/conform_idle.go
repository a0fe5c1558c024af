package clustertest

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

func idleTrials(*suite) []trial {
	return []trial{
		{name: "resync", play: func(ctx context.Context, p *play) error {
			return playIdle(ctx, p, func() error { p.process.wake(); return nil })
		}},
		{name: "restart", play: func(ctx context.Context, p *play) error {
			return playIdle(ctx, p, func() error { return p.start(ctx) })
		}},
	}
}

func playIdle(ctx context.Context, p *play, trigger func() error) error {
	last := len(p.steps) - 2
	for step := range last + 1 {
		if _, err := p.advance(ctx, step); err != nil {
			return err
		}
		if step == last {
			// A time that is stored to the second changes only in the next one.
			time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
		}
		before, err := p.settle(ctx, careful)
		if err != nil {
			return err
		}
		p.ledger.resetLog()
		if err := trigger(); err != nil {
			return err
		}
		_, err = p.judge(ctx, func(now state.Snapshot) []state.Difference { return idleWrites(p, before, now) })
		if err != nil {
			return err
		}
	}
	return nil
}

// idleWrites names each object that was written to, with its fields that changed.
// A write that changes nothing, or only stores a time, is a note.
func idleWrites(p *play, before, now state.Snapshot) []state.Difference {
	changed := append(new(state.Oracle).Diff(before, now), p.lost(before.Replicas, now)...)
	for i, d := range changed {
		changed[i].Note = state.Within(d.Field, "status") && p.oracle.Generated(d.ID, d.Field)
	}
	var all []state.Difference
	for _, w := range p.ledger.current().writes {
		kind := p.world.kindOf(resourceOf(w.Request))
		was, is := before.Lookup(kind, w.Namespace, w.Name), now.Lookup(kind, w.Namespace, w.Name)
		named := &unstructured.Unstructured{}
		named.SetKind(kind)
		named.SetNamespace(w.Namespace)
		named.SetName(w.Name)
		d := state.Difference{ID: p.id(cmp.Or(is, was, named)), Problem: "gets a needless " + w.Verb}
		d.Note = !w.changed || was == nil && is == nil || was != nil && is != nil && state.SameButForTimes(was, is)
		switch {
		case w.Code >= http.StatusMultipleChoices:
			d.Problem += ", which the server refuses"
		case !w.changed:
			d.Problem += ", which changes nothing"
		}
		if w.Subresource == "status" {
			d.Field = "status"
		}
		explained := slices.ContainsFunc(changed, func(c state.Difference) bool { return c.ID == d.ID })
		if !explained && !slices.Contains(all, d) {
			all = append(all, d)
		}
	}
	return append(changed, all...)
}
