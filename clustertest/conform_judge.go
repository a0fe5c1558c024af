package clustertest

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

// retryFor is how long an error is retried, beyond the longest wait, before it counts as endless.
const retryFor = 3 * time.Second

// verdict says what is wrong with a state.
type verdict func(now state.Snapshot) []state.Difference

// judge asks for a verdict once the controller is quiet. After a bad verdict it waits
// longer and asks again, in case the controller was merely slow.
func (p *play) judge(ctx context.Context, v verdict) (state.Snapshot, error) {
	return p.judgeAfter(ctx, v, brisk, careful, certain)
}

// rest is judge for a verdict that a controller would pass by doing nothing yet.
func (p *play) rest(ctx context.Context, v verdict) error {
	_, err := p.judgeAfter(ctx, v, careful, certain)
	return err
}

func (p *play) judgeAfter(ctx context.Context, v verdict, waits ...patience) (state.Snapshot, error) {
	var retryUntil time.Time
	for i := 0; ; i++ {
		patience := careful
		if i < len(waits) {
			patience, retryUntil = waits[i], time.Time{}
		}
		now, err := p.settle(ctx, patience)
		if err != nil {
			return now, err
		}
		failures, notes := p.weigh(append(p.notIgnored(p.check, v(now)), p.newErrors(now)...))
		if len(failures) == 0 && (len(notes) == 0 || patience != brisk) {
			p.judged, p.notes = now, append(p.notes, notes...)
			return now, nil
		}
		if retryUntil.IsZero() {
			retryUntil = time.Now().Add(retryFor)
		}
		retrying := slices.ContainsFunc(failures, isEndless) && time.Now().Before(retryUntil)
		if i >= len(waits)-1 && !retrying {
			return now, failures
		}
	}
}

func isEndless(d state.Difference) bool {
	return d.Kind == reconcileKind && strings.HasPrefix(d.Problem, keepsFailing)
}

// weigh puts the parent's findings after the others, from which its status follows.
func (p *play) weigh(all findings) (failures, notes findings) {
	var ofParent findings
	for _, d := range all {
		switch {
		case d.Note && !p.Strict:
			notes = append(notes, d)
		case d.ID == p.parentID():
			ofParent = append(ofParent, d)
		default:
			failures = append(failures, d)
		}
	}
	return append(failures, ofParent...), notes
}

// expect wants a state, whatever happened on the way.
func (p *play) expect(ctx context.Context, want state.Snapshot) (state.Snapshot, error) {
	return p.judge(ctx, func(now state.Snapshot) []state.Difference { return p.diff(want, now) })
}

func (p *play) diff(want, now state.Snapshot) []state.Difference {
	all := p.oracle.Diff(want, now)
	for i, d := range all {
		all[i].Note = state.IsExtraRestart(d)
	}
	return all
}

// expectStep wants the state of the undisturbed run after the step, with nothing lost on the way that it kept.
func (p *play) expectStep(ctx context.Context, step int, more ...verdict) (state.Snapshot, error) {
	single := step == p.judgedStep+1
	p.skipped = p.skipped || !single
	want := state.Span{After: p.baseline[step].state}
	if p.judgedStep >= 0 {
		want.Before = p.baseline[p.judgedStep].state
	}
	before := p.judged
	now, err := p.judge(ctx, func(now state.Snapshot) []state.Difference {
		got := state.Span{Before: before, After: now}
		all := p.diff(want.After, now)
		if p.skipped {
			all = p.despiteSkipping(step, all)
		} else {
			all = append(all, p.oracle.UngrownClaims(want, got)...)
		}
		if p.baseline[step].deletedClaims && step > 0 {
			all = append(all, p.oracle.UndeletedClaims(state.Span{Before: p.baseline[step-1].state, After: want.After}, now)...)
		}
		if p.baseline[step].refusal == "" || !p.skipped {
			all = append(p.oracle.Harm(want, got), all...)
		}
		for _, v := range more {
			all = append(all, v(now)...)
		}
		return all
	})
	p.judgedStep = step
	return now, err
}

// despiteSkipping keeps the differences that a controller which never saw some of the specs must not have either.
func (p *play) despiteSkipping(step int, all []state.Difference) []state.Difference {
	if p.baseline[step].refusal != "" {
		return nil // it stays at the last spec that it accepted, whichever that was
	}
	dependsOnPast := p.dependsOnPast(step)
	return slices.DeleteFunc(all, func(d state.Difference) bool {
		// The way from one version to the next but one may have a Job of its own.
		isOwnJob := d.Kind == "Job" && d.Field == "" && d.Shape == state.Extra && !p.everCreates(d.ID)
		return dependsOnPast(d) || isOwnJob
	})
}

func (s *suite) everCreates(id state.ID) bool {
	return slices.ContainsFunc(s.creations(), func(c creation) bool { return s.oracle.ID(s.baseline[0].state.Namespace, c.object) == id })
}
