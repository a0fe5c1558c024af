package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// The steps of a trial.
const (
	first    = "first"
	idle     = "idle"
	change   = "change"
	restart  = "restart"
	teardown = "teardown"
)

var steps = []string{first, idle, change, restart, teardown}

// trial is one run of one contender, from its start to its stop.
type trial struct {
	*bench
	contender
	setting setting
	// id is the key of the samples, but for the step.
	id   key
	work workload

	process process
	// seen is the cluster after the last step.
	seen versions
}

// run takes the first apply and then the chosen steps. It leaves no connection open.
func (t *trial) run(ctx context.Context, chosen ...string) (err error) {
	t.setting.name, t.setting.propagation = "bench", t.propagation
	if t.setting.link, err = newLink(t.setting.plane.Config(), t.id.delay); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.stop()) }()
	if err := t.warmUp(ctx); err != nil {
		return fmt.Errorf("%s, warming up: %w", t.title, err)
	}
	do := map[string]action{first: t.first, idle: t.idle, change: t.change, restart: t.restart, teardown: t.teardown}
	for _, step := range steps {
		t.id.step = step
		if step == first || slices.Contains(chosen, step) {
			if err := do[step](ctx); err != nil {
				return fmt.Errorf("%s, step %s: %w", t.title, step, err)
			}
		}
	}
	return nil
}

func (t *trial) stop() (err error) {
	if t.process != nil {
		err = t.process.stop()
	}
	t.process = nil
	t.setting.link.cut()
	return err
}

// warmUp has the contender apply a small set of the same kinds elsewhere, so
// that its connection, discovery and watches are up before the first apply.
func (t *trial) warmUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	namespace, err := t.setting.plane.newNamespace(ctx)
	if err != nil {
		return err
	}
	small := newWorkload(namespace, "warm-up", 5)
	if t.operator {
		err = each(ctx, []workload{small, t.work}, func(ctx context.Context, w workload) error {
			return t.setting.plane.Client().Create(ctx, parentOf(w))
		})
		if err != nil {
			return fmt.Errorf("create the parents: %w", err)
		}
	}
	if err := t.launch(ctx); err != nil {
		return err
	}
	return t.applyUntimed(ctx, small)
}

// launch starts a process that lives until stop.
func (t *trial) launch(ctx context.Context) error {
	process, err := t.start(context.WithoutCancel(ctx), t.setting)
	if err == nil {
		t.process = process
	}
	return err
}

func (t *trial) applyUntimed(ctx context.Context, w workload) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	act, err := t.process.apply(w)
	if err == nil {
		err = act(ctx)
	}
	if err != nil {
		return err
	}
	return t.process.settle(ctx)
}

func (t *trial) measureApply(ctx context.Context, passes int) (sample, error) {
	act, err := t.process.apply(t.work)
	if err != nil {
		return sample{}, err
	}
	return t.measure(ctx, t.id, t.setting.link, passes, act, t.process.settle)
}

// accept records a sample if the cluster is as desired, and just so many members were changed.
func (t *trial) accept(ctx context.Context, s sample, changed int) error {
	now, err := t.setting.plane.verify(ctx, t.work)
	if err == nil {
		err = expectCount("members changed", now.changedSince(t.seen), changed)
	}
	if err == nil {
		t.seen, t.samples[t.id] = now, append(t.samples[t.id], s)
	}
	return err
}

func (t *trial) first(ctx context.Context) error {
	before := liveHeap()
	s, err := t.measureApply(ctx, 1)
	if err == nil && !t.setting.noWait {
		err = t.rollOut(ctx)
	}
	if err != nil {
		return err
	}
	s.retained = (liveHeap() - before) / float64(t.work.members)
	s.watches, s.goroutines = float64(t.setting.link.openWatches.Load()), goroutines()
	return t.accept(ctx, s, t.work.members)
}

// rollOut makes the Deployments ready, and lets an operator take that in.
func (t *trial) rollOut(ctx context.Context) error {
	if err := t.setting.plane.markReady(ctx, t.work); err != nil || !t.operator {
		return err
	}
	if err := t.process.settle(ctx); err != nil {
		return err
	}
	return t.applyUntimed(ctx, t.work)
}

func (t *trial) idle(ctx context.Context) error {
	passes := 1
	if t.operator {
		passes = t.idlePasses // one is too short to time
	}
	s, err := t.measureApply(ctx, passes)
	if err != nil {
		return err
	}
	if k, ok := t.process.(*kubectl); ok {
		s.resident = k.peak
	}
	return t.accept(ctx, s, 0)
}

func (t *trial) change(ctx context.Context) error {
	t.work.revision++
	s, err := t.measureApply(ctx, 1)
	if err != nil {
		return err
	}
	return t.accept(ctx, s, 1)
}

// restart times a new process, from its start to the end of its first pass.
// Rendering comes in between. It is left out, unless the process is an operator,
// which goes on starting in the meantime.
func (t *trial) restart(ctx context.Context) error {
	if err := t.stop(); err != nil {
		return err
	}
	var rendering time.Duration
	s, err := t.measure(ctx, t.id, t.setting.link, 1, func(ctx context.Context) error {
		if err := t.launch(ctx); err != nil {
			return err
		}
		began := time.Now()
		act, err := t.process.apply(t.work)
		if err != nil {
			return err
		}
		rendering = time.Since(began)
		return act(ctx)
	}, func(ctx context.Context) error { return t.process.settle(ctx) })
	if err != nil {
		return err
	}
	if !t.operator {
		s.seconds -= rendering.Seconds()
	}
	return t.accept(ctx, s, 0)
}

func (t *trial) teardown(ctx context.Context) error {
	if t.noTeardown {
		return nil
	}
	act, err := t.process.teardown(t.work)
	if err != nil {
		return err
	}
	grace := stepTimeout
	if !t.noDeleteWait {
		grace = 0
	}
	s, err := t.measure(ctx, t.id, t.setting.link, 1, act, func(ctx context.Context) error {
		return errors.Join(t.setting.plane.verifyGone(ctx, t.work, grace), t.process.settle(ctx))
	})
	if err == nil {
		t.samples[t.id] = append(t.samples[t.id], s)
	}
	return err
}
