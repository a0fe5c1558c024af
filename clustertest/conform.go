package clustertest

import (
	"context"
	"path"
	"slices"
	"sync"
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

	// Samples is how many of each step's writes, of the kinds and of the children
	// are disturbed, evenly spread. The default is 8. math.MaxInt tries them all.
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
	// Idle finds writes when nothing has changed, also after a restart.
	Idle Check = "Idle"
	// Drift finds a child that is edited or deleted, and not put back.
	Drift Check = "Drift"
	// Crash finds another end state after a failure, a lost reply or a restart at a write.
	Crash Check = "Crash"
	// StaleCache finds duplicates and wrong deletes when the cache lags behind the
	// controller's own writes, or shows a parent that has since been re-created.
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
}

func (e Exception) covers(check Check, d state.Difference) bool {
	named, _ := path.Match(e.Name, d.Name) // the pattern was validated
	return (e.Check == "" || e.Check == check) && (e.Kind == "" || e.Kind == d.Kind) &&
		(e.Name == "" || named) && (e.Field == "" || state.Within(d.Field, e.Field))
}

// Conform looks for bugs in any controller-runtime controller.
//
// It plays the parent's life cycle twice with no disturbance. That gives the
// state to expect after each step, and shows which values are generated. Each
// [Check] is then a subtest that plays it again, under disturbances of one sort.
// A failure names the object and field, the writes that led there, and the -run
// pattern that repeats it.
//
// The real manager, cache, watches and queue run. A step ends when the queues
// are empty, no request is open, each watch has delivered all there is, and the
// garbage collector is done. Delayed requeues are then run early, and workloads
// are marked ready as by [Cluster.MarkReady].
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
	for _, warning := range s.warnings {
		t.Log(warning)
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
	var reported sync.Map
	var group errgroup.Group
	group.SetLimit(s.parallel())
	for _, trial := range trials {
		group.Go(func() error {
			t.Run(trial.name, func(t *testing.T) {
				ran.Add(1)
				switch err := s.try(t.Context(), check, trial.play); {
				case isNotApplicable(err):
					skipped.Add(1)
					t.Skip(err)
				case err != nil:
					t.Error(explain(t.Name(), brief(err, trial.name, &reported)))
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
