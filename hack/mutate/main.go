// Command mutate takes each safety rule out of the library in turn, and fails
// unless the test that is meant to guard the rule then fails. It leaves the
// checkout alone: the edited files go to go test as an overlay.
//
// Usage, from the module's root: go run ./hack/mutate [-search DURATION [-seed N]] [REGEXP]
//
// With -search, the random histories of test/search have to notice, in place of that test.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

var (
	search = flag.Duration("search", 0, "search this long for each mutant, and run no other test")
	seed   = flag.Uint64("seed", 0, "the first seed of the first search; each next one begins 1,000 later")
)

// mutant replaces the one occurrence of a text in a file.
type mutant struct {
	rule, file, from, to string
	// test is a pattern for tests in test/kit, or a package, a space and a pattern.
	test string
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	only, err := regexp.Compile(strings.Join(flag.Args(), "|"))
	if err != nil {
		return err
	}
	chosen := slices.DeleteFunc(slices.Clone(mutants), func(m mutant) bool { return !only.MatchString(m.rule) })
	dir, err := os.MkdirTemp("", "mutants")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	builds, err := plan(dir, chosen)
	if err != nil {
		return err
	}

	var caught atomic.Int64
	var runs errgroup.Group
	runs.SetLimit(2 * runtime.NumCPU()) // a run spends much of its time waiting
	if *search > 0 {
		runs.SetLimit(1) // a search takes all cores
	}
	for i, m := range chosen {
		runs.Go(func() error {
			if finding, err := m.try(builds[m.rule], *seed+1000*uint64(i)); err != nil {
				fmt.Printf("MISSED  %s: %v\n", m.rule, err)
			} else {
				caught.Add(1)
				fmt.Printf("caught  %s\n%s", m.rule, finding)
			}
			return nil
		})
	}
	_ = runs.Wait() // a miss is counted
	summary := fmt.Sprintf("%d of %d removed rules made a test fail", caught.Load(), len(chosen))
	if int(caught.Load()) < len(chosen) || len(chosen) == 0 {
		return errors.New(summary)
	}
	fmt.Println(summary)
	return nil
}

// These match what a failed test says first, and what a search has found.
var (
	firstFailure  = regexp.MustCompile(`(?m)^ +\w+\.go:\d+: .{0,150}|^panic: .{0,150}`)
	searchSummary = regexp.MustCompile(`(?m)^ +search_test.go:\d+: (\d+ histories|Seed \d+).*\n`)
	failedSeed    = regexp.MustCompile(`search_test.go:\d+: Seed (\d+)`)
)

// try returns what has failed, so that a reader can tell that it was this mutant.
func (m mutant) try(b *build, firstSeed uint64) (finding string, err error) {
	pkg, args := m.testArgs(firstSeed)
	binary, err := b.binary(pkg)
	if err != nil {
		return "", err
	}
	cmd := exec.Command(binary, append(args, "-test.failfast")...)
	cmd.Dir = pkg
	cmd.Env = append(cmd.Environ(), "RECONCILEKIT_PATIENCE=15s", chosenVariable+"="+m.rule)
	out, err := cmd.CombinedOutput()
	switch {
	case err == nil:
		return "", errors.New("the tests pass without it")
	case !bytes.Contains(out, []byte("--- FAIL")):
		return "", fmt.Errorf("no test ran:\n%s", out)
	case *search == 0:
		return fmt.Sprintf("        %s\n", bytes.TrimSpace(firstFailure.Find(out))), nil
	case !bytes.Contains(out, []byte("It is not so that")):
		return "", fmt.Errorf("the search failed, but by no invariant:\n%s", out)
	}
	return string(bytes.Join(searchSummary.FindAll(out, -1), nil)), replayWithoutMutants(out)
}

// replayWithoutMutants fails if the history that a search has found does, since that would then be a fault of the library.
func replayWithoutMutants(searchOutput []byte) error {
	found := failedSeed.FindSubmatch(searchOutput)
	if found == nil {
		return fmt.Errorf("the search names no seed:\n%s", searchOutput)
	}
	args := append([]string{"test", "-vet=off", "-count=1", "./test/search"}, searchArgs("1ns", string(found[1]))...)
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("seed %s fails without the mutant too:\n%s", found[1], out)
	}
	return nil
}

func searchArgs(duration, seed string) []string {
	return []string{"-test.run", "RandomHistories",
		"-search.for", duration, "-search.seed", seed, "-search.shrink=0", "-search.release=false"}
}

func (m mutant) testArgs(firstSeed uint64) (pkg string, args []string) {
	if *search > 0 {
		return "./test/search", searchArgs(search.String(), fmt.Sprint(firstSeed))
	}
	pkg, pattern, ok := strings.Cut(m.test, " ")
	if !ok {
		pkg, pattern = "./test/kit", m.test
	}
	return pkg, []string{"-test.parallel=8", "-test.timeout=10m", "-test.run", pattern}
}
