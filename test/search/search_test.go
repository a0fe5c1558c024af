// Package search plays random histories against a real control plane, and holds the library to the promises in invariants_test.go.
package search

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

var (
	searchFor = flag.Duration("search.for", 0, "start histories for this long, in place of the sample")
	firstSeed = flag.Uint64("search.seed", 0, "the seed of the first history; the others count up from it")
	shrinkFor = flag.Duration("search.shrink", 2*time.Minute, "how long a failure is shrunk")
	failures  = flag.Int("search.failures", 1, "stop after this many failed histories")
	release   = flag.Bool("search.release", true, "build the earlier release for a search with a duration")
)

// sideBySide is how many histories run at once. Each spends much of its time waiting for a controller.
const sideBySide = 8

// sampleSteps is how much the sample plays of one history for each theme.
const sampleSteps = 24

func TestMain(m *testing.M) {
	rig.MainWith(m, func() (*clustertest.Cluster, error) {
		ctx := context.Background()
		c, err := clustertest.Start(ctx, clustertest.Options{CRDs: []string{"testdata/crds.yaml"},
			Controllers: []string{"deployment-controller", "replicaset-controller", "statefulset-controller", "job-controller"}})
		if err != nil {
			return nil, err
		}
		class := rig.YAML(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: elastic},
  provisioner: example.com/none, allowVolumeExpansion: true}`)
		if err := errors.Join(c.Client().Create(ctx, class), installWebhook(ctx, c.Client())); err != nil {
			return nil, errors.Join(err, c.Stop())
		}
		return c, nil
	})
}

// currentWays are the operators that need no other build.
func currentWays() map[string]starter {
	options := func(s spec) reconcilekit.Options {
		opts := kitOptions(s)
		opts.Apply.ExactPodTemplates = s.has("exact")
		return opts
	}
	return map[string]starter{"kit": startKit(true, options), "unwatched": startKit(false, options), "small": startSmall}
}

// replay plays the steps that a search has printed.
func replay(t *testing.T, steps ...string) {
	t.Helper()
	t.Parallel()
	ways := currentWays()
	if strings.Contains(strings.Join(steps, "\n"), "start release") {
		ways["release"] = buildRelease(t)
	}
	if r := play(t.Context(), ways, steps); r.failure != nil {
		t.Errorf("%s\n%s", r.failure, strings.Join(r.log, "\n"))
	}
}

func TestRandomHistoriesKeepTheInvariants(t *testing.T) {
	s := &search{ways: currentWays(), draw: draw, next: *firstSeed, met: sets.New[pair](), failed: map[uint64]result{}, logf: t.Logf}
	duration := *searchFor
	if duration == 0 && rig.Soak() {
		duration = 20 * time.Minute
	}
	if duration == 0 {
		s.draw = func(seed uint64) []string { return draw(seed)[:min(sampleSteps, len(draw(seed)))] }
	} else if *release {
		s.ways["release"] = buildRelease(t)
	}
	rig.Cluster()
	began := time.Now()
	s.run(t.Context(), func(started int) bool {
		if duration == 0 {
			return started < len(themes)
		}
		return started == 0 || time.Since(began) < duration
	})
	all := allPairs()
	t.Logf("%d histories from seed %d, with %d steps and %d passes, in %v. %d of %d pairs of features met in a pass",
		s.histories, *firstSeed, s.steps, s.passes, time.Since(began).Round(time.Second), all.Intersection(s.met).Len(), all.Len())
	if lines := unmet(s.met); duration > 0 && len(lines) > 0 && len(s.failed) == 0 {
		t.Logf("These did not:\n%s", strings.Join(lines, "\n"))
	}
	for _, seed := range sets.List(sets.KeySet(s.failed)) {
		steps, r := s.shrunk(t.Context(), seed)
		t.Errorf("Seed %d. %s\n%s\n\n%s", seed, r.failure, strings.Join(r.log, "\n"), asTest(seed, steps))
	}
}

type search struct {
	ways map[string]starter
	draw func(seed uint64) []string
	logf func(format string, args ...any)

	mu                       sync.Mutex
	next                     uint64
	histories, steps, passes int
	met                      sets.Set[pair]
	failed                   map[uint64]result
}

// run plays histories for as long as more says, or until enough have failed.
func (s *search) run(ctx context.Context, more func(started int) bool) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var players sync.WaitGroup
	for range sideBySide {
		players.Go(func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			for ctx.Err() == nil && more(int(s.next-*firstSeed)) {
				seed := s.next
				s.next++
				s.mu.Unlock()
				r := play(ctx, s.ways, s.draw(seed))
				s.mu.Lock()
				if ctx.Err() != nil {
					return
				}
				s.histories, s.steps, s.passes, s.met = s.histories+1, s.steps+r.steps, s.passes+r.passes, s.met.Union(r.met)
				if r.failure != nil {
					s.failed[seed] = r
				}
				if r.failure != nil && *failures > 1 { // the end of such a search may be far off
					s.logf("Found, by seed %d: %s\n%s", seed, r.failure, strings.Join(r.log, "\n"))
				}
				if len(s.failed) >= *failures {
					stop()
				}
			}
		})
	}
	players.Wait()
}

// shrunk returns a short history that breaks the same invariant as the seed's, with its result.
func (s *search) shrunk(ctx context.Context, seed uint64) ([]string, result) {
	ctx, cancel := context.WithTimeout(ctx, *shrinkFor)
	defer cancel()
	first, steps := s.failed[seed], s.draw(seed)
	steps = steps[:min(first.steps, len(steps))]
	results := map[string]result{fmt.Sprint(steps): first}
	steps = shrink(ctx, steps, func(ctx context.Context, steps []string) bool {
		r := play(ctx, s.ways, steps)
		if r.failure == nil || r.failure.invariant != first.failure.invariant || ctx.Err() != nil {
			return false
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		results[fmt.Sprint(steps)] = r
		return true
	})
	return steps, results[fmt.Sprint(steps)]
}
