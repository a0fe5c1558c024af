// Command mutate takes each safety rule out of the library in turn, and fails
// unless the test that is meant to guard the rule then fails. It leaves the
// checkout alone: the edited file goes to go test as an overlay.
//
// Usage, from the module's root: go run ./hack/mutate [-search DURATION [-seed N]] [REGEXP]
//
// With -search, the random histories of test/search have to notice, in place of that test.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

var (
	search = flag.Duration("search", 0, "search this long for each mutant, and run no other test")
	seed   = flag.Uint64("seed", 0, "the first seed of each search")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	only, err := regexp.Compile(strings.Join(flag.Args(), "|"))
	if err != nil {
		log.Fatal(err)
	}
	var tried, caught atomic.Int64
	var runs errgroup.Group
	runs.SetLimit(runtime.NumCPU() + 1) // a run spends much of its time waiting
	if *search > 0 {
		runs.SetLimit(1) // a search takes all cores
	}
	for _, m := range mutants {
		if !only.MatchString(m.rule) {
			continue
		}
		tried.Add(1)
		runs.Go(func() error {
			if finding, err := m.try(); err != nil {
				fmt.Printf("MISSED  %s: %v\n", m.rule, err)
			} else {
				caught.Add(1)
				fmt.Printf("caught  %s\n%s", m.rule, finding)
			}
			return nil
		})
	}
	_ = runs.Wait() // a miss is counted
	fmt.Printf("%d of %d removed rules made a test fail\n", caught.Load(), tried.Load())
	if caught.Load() < tried.Load() || tried.Load() == 0 {
		os.Exit(1)
	}
}

// mutant replaces the one occurrence of a text in a file.
type mutant struct {
	rule, file, from, to string
	// test is a pattern for tests in test/kit, or a package, a space and a pattern.
	test string
}

// try returns what a search has found, so that a reader can tell that it was this mutant.
func (m mutant) try() (finding string, err error) {
	source, err := os.ReadFile(m.file)
	if err != nil {
		return "", err
	}
	if n := bytes.Count(source, []byte(m.from)); n != 1 {
		return "", fmt.Errorf("%s has the text %d times, so this mutant is out of date", m.file, n)
	}
	dir, err := os.MkdirTemp("", "mutant")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	edited, overlay := filepath.Join(dir, "edited.go"), filepath.Join(dir, "overlay.json")
	mapping, err := json.Marshal(map[string]map[string]string{"Replace": {m.file: edited}})
	if err := errors.Join(err, os.WriteFile(overlay, mapping, 0o600),
		os.WriteFile(edited, bytes.Replace(source, []byte(m.from), []byte(m.to), 1), 0o600)); err != nil {
		return "", err
	}

	cmd := exec.Command("go", append([]string{"test", "-vet=off", "-count=1", "-failfast", "-overlay", overlay}, m.testArgs()...)...)
	cmd.Env = append(os.Environ(), "RECONCILEKIT_PATIENCE=15s")
	out, err := cmd.CombinedOutput()
	switch {
	case err == nil:
		return "", errors.New("the tests pass without it")
	case !bytes.Contains(out, []byte("--- FAIL")):
		return "", fmt.Errorf("no test ran:\n%s", out)
	case *search > 0 && !bytes.Contains(out, []byte("It is not so that")):
		return "", fmt.Errorf("the search failed, but by no invariant:\n%s", out)
	}
	return string(bytes.Join(searchSummary.FindAll(out, -1), nil)), nil
}

var searchSummary = regexp.MustCompile(`(?m)^ +search_test.go:\d+: (\d+ histories|Seed \d+).*\n`)

func (m mutant) testArgs() []string {
	if *search > 0 {
		return []string{"-timeout=0", "-run", "RandomHistories", "./test/search",
			"-search.for", search.String(), "-search.seed", fmt.Sprint(*seed), "-search.shrink=0", "-search.release=false"}
	}
	pkg, pattern, ok := strings.Cut(m.test, " ")
	if !ok {
		pkg, pattern = "./test/kit", m.test
	}
	return []string{"-parallel=8", "-run", pattern, pkg}
}
