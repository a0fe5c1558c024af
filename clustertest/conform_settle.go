package clustertest

import (
	"context"
	"fmt"
	"time"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

// patience is how long to wait for the one thing that we cannot observe: an event that a watch has
// delivered, but whose handler has yet to add it to the queue. It is counted in short sleeps and
// not by the clock, so the wait gets longer on a busy machine.
type patience struct {
	turns int
	// horizon is the longest requeue delay that is really waited for. Running a requeue
	// early is not enough for a controller that looks at the clock.
	horizon time.Duration
}

const turn = 4 * time.Millisecond

var (
	// brisk is for a state that is then compared with the right one.
	brisk = patience{turns: 2}
	// careful is for a state that others are compared with.
	careful = patience{turns: 40, horizon: 3 * time.Second}
	// certain is the last and longest wait before a failure is reported.
	certain = patience{turns: 200, horizon: 15 * time.Second}
)

// neverQuiet is a controller that does not stop changing objects.
type neverQuiet struct{ objects, mostChanges int }

// beyond reports whether there were too many changes. It allows for a parent whose status changes with each child.
func (r neverQuiet) beyond(margin, objects int) bool {
	return r.objects > margin+objects || r.mostChanges > margin+2*r.objects
}

func (r neverQuiet) Error() string {
	return fmt.Sprintf("the controller never becomes quiet: it has changed %d objects, one of them %d times", r.objects, r.mostChanges)
}

// settling is one wait for the controller and the cluster to be quiet.
type settling struct {
	play     *play
	patience patience
	deadline time.Time
	// ranRequeuesAt and awaitedRequeuesAt are the states in which requeues were last run early, and waited for.
	ranRequeuesAt, awaitedRequeuesAt *state.Snapshot
}

// settle returns the state in which nothing more happens by itself. While the
// cache is held back a controller may rightly spin or block, which also ends the wait.
func (p *play) settle(ctx context.Context, patience patience) (state.Snapshot, error) {
	if _, untapped := p.process.tapped(); untapped && patience == brisk {
		patience = careful
	}
	s := &settling{play: p, patience: patience, deadline: time.Now().Add(p.Timeout)}
	for {
		if gaveUp, err := s.awaitProcess(ctx); gaveUp || err != nil {
			return state.Snapshot{}, err
		}
		now, waitingFor, err := s.look(ctx)
		if err != nil || waitingFor == "" {
			return now, err
		}
		if err := s.pause(ctx, waitingFor); err != nil {
			return now, err
		}
	}
}

func (s *settling) pause(ctx context.Context, waitingFor string) error {
	if time.Now().After(s.deadline) {
		return fmt.Errorf("not quiet after %v: %s", s.play.Timeout, waitingFor)
	}
	time.Sleep(turn)
	return ctx.Err()
}

// awaitProcess waits, at no cost to the server, until the process has been idle for a whole turn.
func (s *settling) awaitProcess(ctx context.Context) (gaveUp bool, err error) {
	p := s.play
	for mark, still := int64(-1), 0; ; still++ {
		doing, err := p.process.busy()
		if err != nil {
			return false, err
		}
		if now := p.ledger.activity.Load(); now != mark {
			mark, still = now, 0
		} else if doing == "" {
			return false, nil
		}
		objects, most := p.ledger.churn()
		churn := neverQuiet{objects, most}
		if p.process.watches.lag.isShut() && (churn.beyond(10, p.size) || doing == reconciling && still > 2*certain.turns) {
			return true, nil
		}
		if churn.beyond(50, 4*p.size) && !p.process.down() {
			return false, churn
		}
		if doing == "" {
			doing = "the controller keeps working"
		}
		if err := s.pause(ctx, doing); err != nil {
			return false, err
		}
	}
}

// look reads the cluster, and says what is still to come, or returns "".
func (s *settling) look(ctx context.Context) (now state.Snapshot, waitingFor string, err error) {
	p := s.play
	mark := p.ledger.activity.Load()
	sawActivity := func() bool { return p.ledger.activity.Load() != mark }
	// await saves asking the server again while it is known what to wait for.
	await := func(turns int, done func() bool) {
		for i := 0; i < turns && !done() && !sawActivity(); i++ {
			time.Sleep(turn)
		}
	}
	never := func() bool { return false }

	live, err := p.world.survey(ctx)
	if err != nil || sawActivity() {
		return now, "the controller keeps working", err
	}
	if resource := p.process.watches.behind(live); resource != "" && !p.process.down() {
		await(50, never)
		return now, "a watch has not delivered the latest " + resource, nil
	}
	if now, err = p.world.snapshot(ctx, live); err != nil {
		return now, "", err
	}
	if found, err := p.world.ready(ctx, live); found || err != nil {
		if p.cluster.runsStatefulSets {
			await(5, never)
		}
		return now, "workloads keep changing, or a StatefulSet does not get its Pods", err
	}
	if s.differs(s.ranRequeuesAt, now) && p.process.runRequeuesNow() {
		s.ranRequeuesAt = &now
		return now, "each requeue changes something", nil
	}
	collecting := p.world.collecting(live, p.process.heldBack())
	if collecting == "" {
		await(s.patience.turns, never)
	}
	if doing, err := p.process.busy(); doing != "" || sawActivity() || err != nil {
		return now, "the controller keeps working", err
	}
	if collecting != "" {
		await(5, never)
		return now, "the garbage collector has not dealt with " + collecting, nil
	}
	if due := p.process.lastTimer(s.patience.horizon); time.Now().Before(due) && s.differs(s.awaitedRequeuesAt, now) {
		s.awaitedRequeuesAt = &now
		await(int(s.patience.horizon/turn), func() bool { return time.Now().After(due) })
		return now, "each requeue changes something", nil
	}
	return now, "", nil
}

func (s *settling) differs(before *state.Snapshot, now state.Snapshot) bool {
	return before == nil || len(s.play.notIgnored(Idle, new(state.Oracle).Diff(*before, now))) > 0
}
