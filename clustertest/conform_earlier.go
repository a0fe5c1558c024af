package clustertest

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

// stepEnd is the parent's last resourceVersion in a step.
type stepEnd struct{ version, step string }

// past follows the parent through a run.
type past struct {
	parent *unstructured.Unstructured
	ends   []stepEnd
}

func (p *play) createForPast(ctx context.Context) (*past, error) {
	now, err := p.advance(ctx, 0)
	if err != nil {
		return nil, err
	}
	h := &past{parent: p.liveParent(now)}
	if h.parent == nil {
		return nil, notApplicable("the parent does not last")
	}
	h.endStep(p)
	return h, nil
}

func (h *past) endStep(p *play) {
	h.ends = append(h.ends, stepEnd{p.ledger.origin(h.parent).resourceVersion, p.stepName})
}

// playEarlierVersions shows the controller the parent as it once was. It does so after each change
// too, since a later one may make the controller refuse all earlier specs.
func playEarlierVersions(ctx context.Context, p *play) error {
	h, err := p.createForPast(ctx)
	if err != nil {
		return err
	}
	for step := 1; step <= len(p.Changes); step++ {
		if err := p.begin(ctx, step); err != nil {
			return err
		}
		now, err := p.settle(ctx, careful)
		if err != nil {
			return err
		}
		h.endStep(p)
		if step < len(p.Changes) {
			previous := h.ends[step-1]
			if err := p.showEarlierVersion(ctx, previous.version, previous.step, now); err != nil {
				return err
			}
		}
	}
	return h.show(ctx, p)
}

// playVersionsTakenBack first takes back all the changes that it can, so that a scale-down is followed by a scale-up.
func playVersionsTakenBack(ctx context.Context, p *play) error {
	if len(p.Changes) == 0 {
		return notApplicable("there is no change to take back")
	}
	h, err := p.createForPast(ctx)
	if err != nil {
		return err
	}
	var reversals []reversal
	for step := 1; step <= len(p.Changes); step++ {
		back, err := p.advanceReversibly(ctx, step)
		if err != nil {
			return err
		}
		reversals = append(reversals, back)
		h.endStep(p)
	}
	for _, back := range slices.Backward(reversals) {
		if err := p.takeBack(ctx, back); err != nil && !isNotApplicable(err) {
			return err
		}
		if _, err := p.settle(ctx, brisk); err != nil {
			return err
		}
	}
	return h.show(ctx, p)
}

// show takes the version at the end of each step, and some of those in between.
func (h *past) show(ctx context.Context, p *play) error {
	before, err := p.settle(ctx, careful)
	if err != nil {
		return err
	}
	earlier := p.ledger.origin(h.parent).versions
	earlier = earlier[:len(earlier)-1]
	sampled := sample(earlier, p.Samples)
	for _, version := range earlier {
		during := stepEnd{step: "take back"}
		if i := slices.IndexFunc(h.ends, func(end stepEnd) bool { return revision(end.version) >= revision(version) }); i >= 0 {
			during = h.ends[i]
		}
		if during.version != version && !slices.Contains(sampled, version) {
			continue
		}
		if err := p.showEarlierVersion(ctx, version, during.step, before); err != nil {
			return err
		}
	}
	return nil
}

// showEarlierVersion reports only lost data, as a controller that follows its cache rightly undoes later changes for a while.
func (p *play) showEarlierVersion(ctx context.Context, version, step string, before state.Snapshot) error {
	p.ledger.resetLog()
	p.ledger.remark("the next cache starts with the parent as it was in the step %q", step)
	if err := p.showVersion(ctx, version); err != nil {
		return err
	}
	var lost findings
	for _, patience := range []patience{brisk, certain} {
		now, err := p.settle(ctx, patience)
		if err != nil {
			return err
		}
		if lost = p.notIgnored(StaleCache, p.oracle.LostData(state.Span{Before: before, After: now})); len(lost) == 0 {
			return nil
		}
	}
	return lost
}
