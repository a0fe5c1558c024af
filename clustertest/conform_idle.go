package clustertest

import (
	"context"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

func idleTrials(*suite) []trial {
	return []trial{
		{"resync", func(ctx context.Context, p *play) error {
			return playIdle(ctx, p, func() error { p.process.wake(); return nil })
		}},
		{"restart", func(ctx context.Context, p *play) error {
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
func idleWrites(p *play, before, now state.Snapshot) []state.Difference {
	changed := new(state.Oracle).Diff(before, now)
	var all []state.Difference
	for _, w := range p.ledger.current().writes {
		target := &unstructured.Unstructured{}
		target.SetKind(p.world.kindOf(resourceOf(w.Request)))
		target.SetNamespace(w.Namespace)
		target.SetName(w.Name)
		for _, obj := range slices.Concat(before.Objects, now.Objects) {
			if obj.GetKind() == target.GetKind() && obj.GetNamespace() == w.Namespace && obj.GetName() == w.Name {
				target = obj
			}
		}
		d := state.Difference{ID: p.id(target), Problem: "gets a needless " + w.Verb}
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
