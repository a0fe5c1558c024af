package clustertest

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
)

// CrashOptions configures [CrashEverywhere]. The zero value tries every request.
type CrashOptions struct {
	// MaxRequests, if above zero, samples that many of the requests, evenly
	// spread. Each costs up to four runs.
	MaxRequests int

	// Parallel is the number of runs at a time. The default is 4.
	Parallel int

	// Timeout is how long each step has to converge. The default is a minute.
	Timeout time.Duration
}

// CrashEverywhere checks that a reconciler survives a fault at any request.
//
// It plays the scenario once without faults to count the reconciler's requests.
// For each of them it plays the scenario again in up to four subtests:
//
//   - fail: the request gets a 503 and never reaches the server.
//   - lose-reply: the request takes effect, and the client gets an error.
//   - crash: this request and all later ones fail, and a newly built reconciler
//     carries on.
//   - crash-and-move-on: the same, but the next step's change is made first.
//     The last step has no such subtest.
//
// setup is called for every run, from several goroutines at once. It must give
// each run objects of its own, as [Cluster.Namespace] does, and must not call
// t.Parallel. cfg is usually [Cluster.Config].
//
// Reconcile is called over and over, whatever its result asks for, so a missing
// requeue or watch goes unnoticed. A run that makes too few requests to reach
// its fault is skipped; the test fails if that is so of every run.
func CrashEverywhere(t *testing.T, cfg *rest.Config, opts CrashOptions, setup func(t *testing.T) Scenario) {
	t.Helper()
	if opts.MaxRequests < 0 || opts.Parallel < 0 || opts.Timeout < 0 {
		t.Fatalf("CrashOptions has a negative field: %+v", opts)
	}
	newRun := func(t *testing.T, in *injector) *run {
		return &run{Scenario: setup(t), config: cfg, timeout: cmp.Or(opts.Timeout, time.Minute), injector: in}
	}

	// Not a subtest, which a -run pattern for one fault would leave out.
	clean := newRun(t, &injector{})
	if err := clean.play(t.Context()); err != nil {
		t.Fatalf("without any fault: %v", err)
	}
	requests, _ := clean.injector.outcome()
	if len(requests) == 0 {
		t.Fatal("no fault can be injected: the reconciler made no request with the config that it was given")
	}

	var ran, injected atomic.Int64
	var runs errgroup.Group
	runs.SetLimit(cmp.Or(opts.Parallel, 4))
	sampled := sample(requests, opts.MaxRequests)
	for _, at := range sampled {
		for _, kind := range []faultKind{failRequest, loseReply, crash, crashAndMoveOn} {
			if kind == crashAndMoveOn && at.step == len(clean.Steps)-1 {
				continue
			}
			runs.Go(func() error {
				t.Run(fmt.Sprintf("%s-%d-%s", clean.stepName(at.step), at.request+1, kind), func(t *testing.T) {
					ran.Add(1)
					in := &injector{kind: kind, at: at}
					err := newRun(t, in).play(t.Context())
					_, hit := in.outcome()
					if hit != nil {
						injected.Add(1)
						t.Logf("%s at: %s", kind, hit)
					}
					if err != nil {
						t.Fatal(err)
					}
					if hit == nil {
						t.Skip("the step made fewer requests this time")
					}
				})
				return nil
			})
		}
	}
	_ = runs.Wait() // failures go to t

	t.Logf("injected %d faults in %d runs, at %d of %d requests", injected.Load(), ran.Load(), len(sampled), len(requests))
	if ran.Load() > 0 && injected.Load() == 0 {
		t.Error("no fault was injected: does each run build its clients from the config that it is given?")
	}
}

// sample picks the middle one from each of n equal stretches.
func sample[T any](all []T, n int) []T {
	if n == 0 || n >= len(all) {
		return all
	}
	picked := make([]T, n)
	for i := range picked {
		picked[i] = all[(2*i+1)*len(all)/(2*n)]
	}
	return picked
}
