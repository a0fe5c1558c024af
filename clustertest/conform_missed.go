package clustertest

import "context"

func missedTrials(s *suite) []trial {
	n := len(s.steps)
	all := []trial{{name: "down", play: missing{down: true, strides: singly(n)}.play}}
	for _, way := range []struct {
		name string
		down bool
	}{{"merged", false}, {"down-merged", true}} {
		for _, pairs := range pairings(n) {
			all = append(all, trial{name: way.name + pairs.suffix, play: missing{way.down, pairs.strides}.play, needsFresh: true})
		}
		if len(s.Changes) > 2 {
			strides := []stride{{0, 0}, {1, n - 2}, {n - 1, n - 1}}
			all = append(all, trial{name: way.name + "-all", play: missing{way.down, strides}.play, needsFresh: true})
		}
		all = append(all, trial{name: way.name + "-recreate", play: missing{down: way.down}.recreate})
	}
	return all
}

// missing takes each stride while the controller is down, or else while its
// workers are held, so that it gets every event and reconciles only the last.
type missing struct {
	down    bool
	strides []stride
}

func (m missing) play(ctx context.Context, p *play) error {
	for _, at := range m.strides {
		err := m.unseen(ctx, p, func() error {
			for step := at.first; step <= at.last; step++ {
				if err := p.takeEarly(ctx, step); err != nil {
					return err
				}
			}
			return nil
		})
		if err == nil {
			_, err = p.expectStep(ctx, at.last)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// recreate replaces the parent with another of the same name.
func (m missing) recreate(ctx context.Context, p *play) error {
	now, err := p.advance(ctx, 0)
	if err != nil {
		return err
	}
	if parent := p.liveParent(now); parent != nil && len(parent.GetFinalizers()) > 0 {
		return notApplicable("a finalizer keeps the parent from going unseen")
	}
	err = m.unseen(ctx, p, func() error {
		if err := p.take(ctx, len(p.steps)-1); err != nil {
			return err
		}
		return p.take(ctx, 0)
	})
	if err == nil {
		_, err = p.expect(ctx, p.baseline[0].state)
	}
	return err
}

func (m missing) unseen(ctx context.Context, p *play, change func() error) error {
	p.ledger.resetLog()
	if m.down {
		p.process.stop()
		p.ledger.remark("the controller is down")
	} else {
		p.process.workers.shut()
		p.ledger.remark("the controller's workers are busy elsewhere")
	}
	if err := change(); err != nil {
		return err
	}
	if _, err := p.settle(ctx, brisk); err != nil {
		return err
	}
	if m.down {
		return p.start(ctx)
	}
	p.ledger.remark("the workers carry on")
	p.process.workers.open()
	return nil
}
