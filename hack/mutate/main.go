// Command mutate takes each safety rule out of the library in turn, and fails
// unless the test that is meant to guard the rule then fails. It leaves the
// checkout alone: the edited file goes to go test as an overlay.
//
// Usage, from the module's root: go run ./hack/mutate [REGEXP]
package main

import (
	"bytes"
	"encoding/json"
	"errors"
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

func main() {
	log.SetFlags(0)
	only, err := regexp.Compile(strings.Join(os.Args[1:], "|"))
	if err != nil {
		log.Fatal(err)
	}
	var tried, caught atomic.Int64
	var runs errgroup.Group
	runs.SetLimit(runtime.NumCPU() + 1) // a run spends much of its time waiting
	for _, m := range mutants {
		if !only.MatchString(m.rule) {
			continue
		}
		tried.Add(1)
		runs.Go(func() error {
			if err := m.try(); err != nil {
				fmt.Printf("MISSED  %s: %v\n", m.rule, err)
			} else {
				caught.Add(1)
				fmt.Printf("caught  %s\n", m.rule)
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

func (m mutant) try() (err error) {
	source, err := os.ReadFile(m.file)
	if err != nil {
		return err
	}
	if n := bytes.Count(source, []byte(m.from)); n != 1 {
		return fmt.Errorf("%s has the text %d times, so this mutant is out of date", m.file, n)
	}
	dir, err := os.MkdirTemp("", "mutant")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	edited, overlay := filepath.Join(dir, "edited.go"), filepath.Join(dir, "overlay.json")
	mapping, err := json.Marshal(map[string]map[string]string{"Replace": {m.file: edited}})
	if err := errors.Join(err, os.WriteFile(overlay, mapping, 0o600),
		os.WriteFile(edited, bytes.Replace(source, []byte(m.from), []byte(m.to), 1), 0o600)); err != nil {
		return err
	}

	pkg, pattern, ok := strings.Cut(m.test, " ")
	if !ok {
		pkg, pattern = "./test/kit", m.test
	}
	cmd := exec.Command("go", "test", "-vet=off", "-count=1", "-failfast", "-parallel=8", "-overlay", overlay, "-run", pattern, pkg)
	cmd.Env = append(os.Environ(), "RECONCILEKIT_PATIENCE=15s")
	out, err := cmd.CombinedOutput()
	switch {
	case err == nil:
		return errors.New("the tests pass without it")
	case !bytes.Contains(out, []byte("--- FAIL")):
		return fmt.Errorf("no test ran:\n%s", out)
	}
	return nil
}
