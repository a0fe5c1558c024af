package clustertest

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

// playEarlierVersions makes the changes, perhaps takes them all back, and then shows the controller the parent as it once was.
func playEarlierVersions(ctx context.Context, p *play, takeBack bool) error {
	if takeBack && len(p.Changes) == 0 {
		return notApplicable("there is no change to take back")
	}
	if _, err := p.advance(ctx, 0); err != nil {
		return err
	}
	parent := p.liveParent(p.judged)
	if parent == nil {
		return notApplicable("the parent does not last")
	}
	// stepEnds has the parent's last version in each step, with the step's name.
	stepEnds := map[string]string{}
	endStep := func() { stepEnds[p.ledger.origin(parent).resourceVersion] = p.stepName }
	endStep()
	var reversals []reversal
	for step := 1; step <= len(p.Changes); step++ {
		back, err := p.advanceReversibly(ctx, step)
		if err != nil {
			return err
		}
		reversals = append(reversals, back)
		endStep()
	}
	if takeBack {
		if err := p.takeAllBack(ctx, reversals); err != nil {
			return err
		}
	}
	before, err := p.settle(ctx, careful)
	if err != nil {
		return err
	}
	earlier := p.ledger.origin(parent).versions
	earlier = earlier[:len(earlier)-1]
	// Each spec is shown, and some of the versions in between.
	shown := sets.KeySet(stepEnds).Insert(sample(earlier, p.Samples)...)
	for i, version := range earlier {
		if !shown.Has(version) {
			continue
		}
		during := "take back"
		if end := slices.IndexFunc(earlier[i:], func(v string) bool { return stepEnds[v] != "" }); end >= 0 {
			during = stepEnds[earlier[i+end]]
		} else if !takeBack {
			during = p.stepName
		}
		if err := p.showEarlierVersion(ctx, version, during, before); err != nil {
			return err
		}
	}
	return nil
}

// takeAllBack passes over the changes that cannot be taken back.
func (p *play) takeAllBack(ctx context.Context, reversals []reversal) error {
	for _, back := range slices.Backward(reversals) {
		if err := p.takeBack(ctx, back); err != nil && !isNotApplicable(err) {
			return err
		}
		if _, err := p.settle(ctx, brisk); err != nil {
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
