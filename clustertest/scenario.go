package clustertest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// Scenario is one object's life cycle, for [CrashEverywhere].
type Scenario struct {
	// Reconciler builds the reconciler, as a new process would. All its clients
	// must come from cfg, which carries the faults. ctx ends when this instance
	// crashes or the run is over. It is called again if it fails on a fault.
	Reconciler func(ctx context.Context, cfg *rest.Config) (reconcile.Reconciler, error)

	// Request is passed to every Reconcile.
	Request reconcile.Request

	// Steps are taken in order.
	Steps []Step

	// Invariant, if set, must return nil after every Reconcile, even one that
	// failed or crashed.
	Invariant func(ctx context.Context) error
}

// Step is a change, and the state that must follow from it. Its functions should
// use a client without faults, such as [Cluster.Client].
type Step struct {
	// Name appears in the names of subtests.
	Name string

	// Change, if set, makes the change. It must also work when the step before
	// was left half done.
	Change func(ctx context.Context) error

	// Converged says what is still wrong, or returns nil. It is asked after each
	// Reconcile that returns no error, and should look for what must be gone as
	// well as for what must exist.
	Converged func(ctx context.Context) error
}

func (s Scenario) validate() error {
	if s.Reconciler == nil || len(s.Steps) == 0 {
		return errors.New("a Scenario needs a Reconciler and at least one Step")
	}
	for i, step := range s.Steps {
		if step.Converged == nil {
			return fmt.Errorf("step %q has no Converged function", s.stepName(i))
		}
	}
	return nil
}

func (s Scenario) stepName(i int) string {
	if name := s.Steps[i].Name; name != "" {
		return name
	}
	return fmt.Sprintf("step%d", i+1)
}

// run is one pass through a scenario.
type run struct {
	Scenario
	config   *rest.Config
	timeout  time.Duration
	injector *injector

	instance   *instance
	reconciler reconcile.Reconciler // nil until the instance has built it
}

func (r *run) play(ctx context.Context) error {
	if err := r.validate(); err != nil {
		return err
	}
	r.instance = newInstance(ctx, r.config, r.injector)
	defer func() { r.instance.crash() }()
	for i, step := range r.Steps {
		r.injector.beginStep()
		if err := r.take(ctx, step, r.injector.abandons(i)); err != nil {
			return fmt.Errorf("step %q: %w", r.stepName(i), err)
		}
	}
	return nil
}

// take reconciles until the step converges or, if abandon is set, until a crash.
func (r *run) take(runCtx context.Context, step Step, abandon bool) error {
	deadline := time.Now().Add(r.timeout)
	if step.Change != nil {
		if err := step.Change(runCtx); err != nil {
			return fmt.Errorf("make the change: %w", err)
		}
	}
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		if r.instance.crashed() {
			r.instance, r.reconciler = newInstance(runCtx, r.config, r.injector), nil
		}
		problem := r.reconcile(deadline)
		if r.Invariant != nil {
			if err := r.Invariant(runCtx); err != nil {
				return fmt.Errorf("the invariant is broken: %w", err)
			}
		}
		switch crashed := r.instance.crashed(); {
		case crashed && abandon:
			return nil
		case crashed:
			continue
		case problem == nil:
			if problem = step.Converged(runCtx); problem == nil {
				return nil
			}
		}
		// Stop while the problem is still the real one, and not the deadline.
		if time.Until(deadline) < 2*pause {
			return fmt.Errorf("not converged after %v: %w", r.timeout, problem)
		}
		time.Sleep(pause)
	}
}

func (r *run) reconcile(deadline time.Time) error {
	if r.reconciler == nil {
		built, err := r.Reconciler(r.instance.ctx, rest.CopyConfig(r.instance.config))
		if err != nil {
			return fmt.Errorf("build the reconciler: %w", err)
		}
		r.reconciler = built
	}
	ctx, cancel := context.WithDeadline(r.instance.ctx, deadline)
	defer cancel()
	if _, err := r.reconciler.Reconcile(ctx, r.Request); err != nil {
		return fmt.Errorf("reconcile: %w", err)
	}
	return nil
}
