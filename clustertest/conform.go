package clustertest

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

// Operator is what [Conform] tests: some controllers, and the life cycle of one
// parent. Only Setup and Parent are required.
type Operator struct {
	// Setup adds the controllers to mgr, as a new process would. It is called
	// many times. All clients must come from mgr or from its config, and all
	// memory must be made anew. Webhooks are not served.
	Setup func(mgr manager.Manager) error

	// Options, if set, returns the manager's options. The default scheme is that
	// of [Cluster.Client]. Leader election and all listeners are turned off.
	Options func() manager.Options

	// Parent is created, changed and deleted in each run, in a new namespace.
	Parent client.Object

	// Given are other objects that a user would create. They come before the
	// parent, in the run's namespace unless they name another.
	Given []client.Object

	// Changes are made in order, between the parent's creation and its deletion.
	Changes []Change

	// External, if set, returns what the controller keeps outside the cluster for
	// the run that has the namespace. Each entry is compared as an object of the
	// kind "External", and must be gone in the end.
	External func(ctx context.Context, namespace string) (map[string]string, error)

	// Skip turns checks off, and Ignore accepts some of what they find.
	Skip   []Check
	Ignore []Exception

	// Strict makes notes fail. A note is a finding that does no known harm, such as
	// a write that changes nothing. Without Strict it is only logged.
	Strict bool

	// Samples is how many of each step's writes, of the kinds, of the children and of the
	// parent's versions are tried, evenly spread. The default is 8. math.MaxInt tries them all.
	Samples int

	// Timeout is how long the controller has to become quiet, each time. The
	// default is a minute.
	Timeout time.Duration
}

// Change is one step in a parent's life. It has either Patch or Do. It must also
// work when the controller has not yet acted on the step before.
type Change struct {
	// Name appears in reports.
	Name string

	// Patch is a JSON merge patch for the parent, in YAML or JSON.
	Patch string

	// Do makes any other change. It must write through c. If it returns NotFound
	// because a step was left half done, that run is skipped.
	Do func(ctx context.Context, c client.Client, namespace string) error
}

// Check is one of the subtests of [Conform].
type Check string

const (
	// Errors finds a panic, and an error that never ends. A spec that is refused
	// openly, in the status or with a terminal error, is no finding.
	Errors Check = "Errors"
	// Updates finds a parent that ends, after a change, unlike a fresh one with the same spec.
	Updates Check = "Updates"
	// Reverts takes each change back, and compares as Updates does.
	Reverts Check = "Reverts"
	// Idle finds writes when nothing has changed, also after a restart.
	Idle Check = "Idle"
	// Drift finds a child that is edited or deleted, and not put back.
	Drift Check = "Drift"
	// Crash finds another end state after a failure, a lost reply or a restart at a write.
	Crash Check = "Crash"
	// StaleCache finds duplicates and wrong deletes when the cache lags behind the
	// controller's own writes, or shows a parent that has since been re-created. It
	// finds lost data when the cache shows an earlier version of the parent.
	StaleCache Check = "StaleCache"
	// MissedEvents finds another end state when changes are merged, or made while
	// the controller is down.
	MissedEvents Check = "MissedEvents"
	// Leaks finds what is left after the parent's deletion, a parent that never
	// goes, and a bystander that is changed or deleted.
	Leaks Check = "Leaks"
)

// Exception describes findings that are meant, such as a PersistentVolumeClaim
// that outlives its parent. An empty field matches anything.
type Exception struct {
	Check Check
	Kind  string
	// Name is the name as a report gives it, or a pattern for [path.Match].
	Name string
	// Field is a path as a report gives it, and covers all that lies below.
	Field string
	// Problem is a part of what a report says about the field, such as "want 2". Without
	// a Field it covers only what is said about the whole object, such as "is missing".
	Problem string
}

func (e Exception) covers(check Check, d state.Difference) bool {
	named, _ := path.Match(e.Name, d.Name) // the pattern was validated
	checked := e.Check == "" || e.Check == check || e.Check == Errors && d.Kind == reconcileKind
	within := state.Within(d.Field, e.Field)
	if e.Field == "" {
		within = e.Problem == "" || d.Field == ""
	}
	return checked && (e.Kind == "" || e.Kind == d.Kind) && (e.Name == "" || named) && within && strings.Contains(d.Problem, e.Problem)
}

// Conform looks for common kinds of bug in a controller-runtime controller.
//
// It plays the parent's life cycle twice with no disturbance. That gives the
// state to expect after each step, and shows which values are generated. Each
// [Check] is then a subtest that plays it again, under disturbances of one sort or
// beside a fresh parent. A failure names the object and field, the writes that led
// there, and the -run pattern that repeats it. A trial that finds the same again is skipped.
//
// The real manager, cache, watches and queue run. A step ends when the queues
// are empty, no request is open, each watch has delivered all there is, and the
// garbage collector is done. Delayed requeues are then run early, and workloads
// are marked ready as by [Cluster.MarkReady]. StatefulSets get Pods and claims.
//
// A status refuses a spec with a condition such as Ready=False or Degraded=True, or with a
// word such as "failed" or "invalid". Events and Leases are not compared. An error that lasts
// only because the test's cluster lacks something counts as endless: ignore it by its Problem.
//
// Each run has a namespace of its own, and does not see into the others from
// [Cluster.Namespace]. Runs overlap, unless they write outside their namespace.
// The usual mistake is to leave another copy of the controller running on the
// same cluster, which repairs what the one under test gets wrong.
func Conform(t *testing.T, cluster *Cluster, op Operator) {
	t.Helper()
	s, err := newSuite(cluster, op)
	if err != nil {
		t.Fatalf("Conform: %v", err)
	}
	// Not a subtest, which a -run pattern for one trial would leave out.
	if err := s.learn(t.Context()); err != nil {
		t.Fatal(explain(t.Name(), err))
	}
	untouched, err := s.untouchedFields(t.Context())
	if err != nil {
		t.Fatalf("Conform: %v", err)
	}
	if untouched != "" {
		t.Log(untouched)
	}
	for _, check := range checks {
		t.Run(string(check.name), func(t *testing.T) {
			if slices.Contains(op.Skip, check.name) {
				t.Skip("turned off by Operator.Skip")
			}
			runTrials(t, s, check.name, check.trials(s))
		})
	}
}

func runTrials(t *testing.T, s *suite, check Check, trials []trial) {
	var ran, skipped atomic.Int64
	var group errgroup.Group
	group.SetLimit(s.parallel())
	for _, trial := range trials {
		group.Go(func() error {
			t.Run(trial.name, func(t *testing.T) {
				ran.Add(1)
				said, err := s.try(t.Context(), check, trial)
				s.log(t, said)
				if isNotApplicable(err) {
					skipped.Add(1)
					t.Skip(err)
				}
				if first := s.reported.repeats(err, t.Name()); first != "" {
					t.Skip("this finds what " + first + " has reported")
				}
				if err != nil {
					t.Error(explain(t.Name(), err))
				}
			})
			return nil
		})
	}
	_ = group.Wait() // failures go to t
	if ran.Load() == skipped.Load() {
		t.Skip("the life cycle gives this check nothing to disturb")
	}
}

// log prints each note the first time that it is met.
func (s *suite) log(t *testing.T, said remarks) {
	t.Helper()
	for _, line := range said.logs {
		t.Log(line)
	}
	for _, note := range said.notes {
		if s.noted.claim(t.Name(), []string{causeOf(note)}) == "" {
			t.Log("note: " + note.String())
		}
	}
}
