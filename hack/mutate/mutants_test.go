package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

// A whole run takes long, and so would show late that a change has left a mutant behind.
func TestEachMutantStillApplies(t *testing.T) {
	for _, m := range mutants {
		source, err := os.ReadFile(filepath.Join("../..", m.file))
		if n := bytes.Count(source, []byte(m.from)); err != nil || n != 1 {
			t.Errorf("%s: %s has %q %d times (%v)", m.rule, m.file, m.from, n, err)
		}
	}
}

func TestEachRuleHasOneMutant(t *testing.T) {
	seen := map[string]bool{}
	for _, m := range mutants {
		if seen[m.rule] {
			t.Errorf("%q is there twice, and the environment could choose only one", m.rule)
		}
		seen[m.rule] = true
	}
}
