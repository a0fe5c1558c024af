package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// build is a set of edited files, and the test binaries that are made with them.
type build struct {
	dir string
	// files has the edited sources, by the paths that they replace.
	files map[string]string

	mu       sync.Mutex
	binaries map[string]func() (string, error)
}

// plan returns the build for each rule. To compile and link takes longer than most tests do, so the
// mutants share one build, in which the environment chooses among them. One that lies in no function gets its own.
func plan(dir string, chosen []mutant) (map[string]*build, error) {
	shared := &build{dir: filepath.Join(dir, "shared"), files: map[string]string{}}
	builds, sources := map[string]*build{}, map[string]*source{}
	for i, m := range chosen {
		if sources[m.file] == nil {
			parsed, err := parse(m.file)
			if err != nil {
				return nil, err
			}
			sources[m.file] = parsed
		}
		s := sources[m.file]
		if n := strings.Count(s.text, m.from); n != 1 {
			return nil, fmt.Errorf("%s: %s has the text %d times, so this mutant is out of date", m.rule, m.file, n)
		}
		if s.addBranch(m) {
			builds[m.rule] = shared
			shared.files[m.file] = s.withBranches()
			shared.files[filepath.Join(filepath.Dir(m.file), "chosen_mutant.go")] = s.chooser()
			continue
		}
		edited := map[string]string{m.file: strings.Replace(s.text, m.from, m.to, 1)}
		builds[m.rule] = &build{dir: filepath.Join(dir, fmt.Sprint(i)), files: edited}
	}
	return builds, nil
}

// binary returns the path of the package's tests, and builds them the first time.
func (b *build) binary(pkg string) (string, error) {
	b.mu.Lock()
	if b.binaries == nil {
		b.binaries = map[string]func() (string, error){}
	}
	if b.binaries[pkg] == nil {
		dir := filepath.Join(b.dir, fmt.Sprint(len(b.binaries)))
		b.binaries[pkg] = sync.OnceValues(func() (string, error) { return b.compile(dir, pkg) })
	}
	once := b.binaries[pkg]
	b.mu.Unlock()
	return once()
}

func (b *build) compile(dir, pkg string) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	replace := map[string]string{}
	for path, text := range b.files {
		replace[path] = filepath.Join(dir, strings.ReplaceAll(path, "/", "-"))
		if err := os.WriteFile(replace[path], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	mapping, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	if err != nil {
		return "", err
	}
	overlay, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "tests")
	if err := os.WriteFile(overlay, mapping, 0o600); err != nil {
		return "", err
	}
	out, err := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", overlay, "-o", binary, pkg).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	return binary, nil
}
