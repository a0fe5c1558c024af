package clustertest

import (
	"context"
	"fmt"
)

// crashTrials injects one fault into every step of a run, which works because each step is checked before
// the next. The number of runs then depends on the writes of the longest step, and not of all steps.
func crashTrials(s *suite) []trial {
	most := 0
	for _, step := range s.baseline {
		most = max(most, min(step.writes, s.Samples))
	}
	var all []trial
	for n := range most {
		for _, fault := range []faultKind{failRequest, loseReply, crash} {
			all = append(all, trial{name: fmt.Sprintf("%s-%d", fault, n+1), play: faulting{fault, n, singly(len(s.steps))}.play})
		}
		for _, pairs := range pairings(len(s.steps)) {
			name := fmt.Sprintf("%s-%d%s", crashAndMoveOn, n+1, pairs.suffix)
			all = append(all, trial{name: name, play: faulting{crash, n, pairs.strides}.play, needsFresh: true})
		}
	}
	return all
}

// faulting injects a fault at the nth of each step's sampled writes. In a stride
// of two steps, the second is taken while the controller is down.
type faulting struct {
	fault   faultKind
	n       int
	strides []stride
}

// target returns how many of the stride's writes succeed before the fault, or -1 if it gets no fault.
func (f faulting) target(s *suite, at stride) int {
	movesOn := len(f.strides) < len(s.steps)
	writes := make([]int, s.baseline[at.first].writes)
	for i := range writes {
		writes[i] = i
	}
	if writes = sample(writes, s.Samples); f.n >= len(writes) || movesOn && at.first == at.last {
		return -1
	}
	return writes[f.n]
}

func (f faulting) play(ctx context.Context, p *play) error {
	triggered := false
	for _, at := range f.strides {
		spared := f.target(p.suite, at)
		if spared < 0 {
			for step := at.first; step <= at.last; step++ {
				if _, err := p.advance(ctx, step); err != nil {
					return err
				}
			}
			continue
		}
		wire := p.process.wire
		wire.arm(f.fault, spared)
		if err := p.begin(ctx, at.first); err != nil {
			return err
		}
		if _, err := p.settle(ctx, brisk); err != nil {
			return err
		}
		missed := wire.arm(noFault, 0)
		triggered = triggered || !missed
		if at.last > at.first {
			if err := p.takeEarly(ctx, at.last); err != nil {
				return err
			}
		}
		if f.fault == crash && !missed {
			if err := p.start(ctx); err != nil {
				return err
			}
		}
		if _, err := p.expectStep(ctx, at.last); err != nil {
			return err
		}
	}
	if !triggered {
		return notApplicable("the controller made too few writes to reach the fault")
	}
	return nil
}
