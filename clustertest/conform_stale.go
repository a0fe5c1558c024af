package clustertest

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

func staleTrials(s *suite) []trial {
	all := []trial{
		{name: "old-parent", needsFresh: true, play: func(ctx context.Context, p *play) error {
			return playOldParent(ctx, p, false)
		}},
		{name: "old-parent-terminating", needsFresh: true, play: func(ctx context.Context, p *play) error {
			return playOldParent(ctx, p, true)
		}},
		{name: "earlier-version", play: playEarlierVersions},
		{name: "earlier-version-taken-back", play: playVersionsTakenBack},
	}
	for _, resource := range sample(s.laggable, s.Samples) {
		name := "lag-" + resource.Resource
		all = append(all, trial{name: name, play: lagging{resource, singly(len(s.steps))}.play})
		if resource != s.parentResource { // else the controller would not see the next step either
			for _, pairs := range pairings(len(s.steps)) {
				play := lagging{resource, pairs.strides}.play
				all = append(all, trial{name: name + "-and-move-on" + pairs.suffix, play: play, needsFresh: true})
			}
		}
	}
	return all
}

// lagging keeps the controller's writes to one resource from its cache, for a stride at a time.
type lagging struct {
	resource schema.GroupResource
	strides  []stride
}

func (l lagging) play(ctx context.Context, p *play) error {
	for _, at := range l.strides {
		watches := p.process.watches
		watches.lagAfterWrite(l.resource)
		p.ledger.resetLog()
		for step := at.first; step <= at.last; step++ {
			if err := p.takeEarly(ctx, step); err != nil {
				return err
			}
			if _, err := p.settle(ctx, brisk); err != nil {
				return err
			}
			if watches.lag.isShut() {
				p.process.wake()
				if _, err := p.settle(ctx, brisk); err != nil {
					return err
				}
			}
		}
		watches.catchUp()
		_, err := p.expectStep(ctx, at.last, func(now state.Snapshot) []state.Difference { return extraCreations(p, at, now) })
		if err != nil {
			return err
		}
	}
	return nil
}

// extraCreations finds the duplicates and wrong deletes that the controller has since
// made good: each shows as one creation more than in the undisturbed run.
func extraCreations(p *play, at stride, now state.Snapshot) []state.Difference {
	want, got := map[state.ID]int{}, map[state.ID]int{}
	for _, step := range p.baseline[at.first : at.last+1] {
		for _, b := range step.creations {
			want[p.oracle.ID(step.state.Namespace, b.object)]++
		}
	}
	for _, b := range p.ledger.current().creations {
		got[p.id(b.object)]++
	}
	var all []state.Difference
	for _, obj := range now.Objects {
		if id := p.id(obj); got[id] > want[id] {
			problem := fmt.Sprintf("was created %d times, want %d", got[id], want[id])
			all = append(all, state.Difference{ID: id, Problem: problem, Note: true})
			delete(got, id)
		}
	}
	return all
}

// playOldParent replaces the parent, and then restarts the controller with a cache that shows the old one.
func playOldParent(ctx context.Context, p *play, terminating bool) error {
	var now state.Snapshot
	var err error
	deletion := len(p.steps) - 1
	for step := range deletion {
		if now, err = p.advance(ctx, step); err != nil {
			return err
		}
	}
	old := p.liveParent(now)
	if old == nil || terminating && len(old.GetFinalizers()) == 0 {
		return notApplicable("the parent is never seen terminating")
	}
	if terminating {
		p.process.stop()
	}
	if err := p.begin(ctx, deletion); err != nil {
		return err
	}
	if terminating {
		old = old.DeepCopy()
		if err := p.user.Get(ctx, client.ObjectKeyFromObject(old), old); apierrors.IsNotFound(err) {
			return notApplicable("the parent is never seen terminating")
		} else if err != nil {
			return err
		}
		if err := p.start(ctx); err != nil {
			return err
		}
	}
	if now, err = p.expectStep(ctx, deletion); err != nil {
		return err
	}
	if p.liveParent(now) != nil {
		return notApplicable("the parent never goes")
	}
	if err := p.begin(ctx, 0); err != nil {
		return err
	}
	before, err := p.settle(ctx, careful)
	if err != nil {
		return err
	}
	return showOldParent(ctx, p, old, before)
}

func showOldParent(ctx context.Context, p *play, old *unstructured.Unstructured, before state.Snapshot) error {
	p.ledger.resetLog()
	p.ledger.remark("the parent was deleted and created again, but the next cache starts with the old one")
	if err := p.showVersion(ctx, old.GetResourceVersion()); err != nil {
		return err
	}
	dependsOnPast := p.dependsOnPast(len(p.steps))
	_, err := p.judge(ctx, func(now state.Snapshot) []state.Difference {
		healed := p.lost(before.Objects, now)
		for i := range healed {
			healed[i].Note = true
		}
		// The controller has seen two specs, and a Job that has run need not be there.
		lasting := slices.DeleteFunc(p.diff(before, now), func(d state.Difference) bool { return d.Kind == "Job" || dependsOnPast(d) })
		return slices.Concat(p.oracle.LostData(state.Span{Before: before, After: now}), healed, lasting)
	})
	return err
}

// showVersion restarts the controller with a cache that shows the parent at a resourceVersion, and then catches up.
func (p *play) showVersion(ctx context.Context, version string) error {
	watches := newWatchTap(p.ledger)
	watches.rewind(p.parentResource, version)
	if err := p.startWith(ctx, watches); err != nil {
		return err
	}
	_, err := p.settle(ctx, brisk)
	watches.catchUp()
	return err
}
