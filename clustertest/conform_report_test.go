package clustertest

import (
	"testing"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

func TestTheOfferedExceptionIsAsNarrowAsTheFinding(t *testing.T) {
	named := func(name, field, problem string) state.Difference {
		return state.Difference{ID: state.ID{Kind: "A", Name: name}, Field: field, Problem: problem}
	}
	all := []state.Difference{
		named("a", "", "is missing"), named("a", "", "exists 2 times, want 1"), named("a", "data.x", "is missing"),
		named("a", "data.y", "is 1, want 2"), named("a-*", "", "is missing"), named("a-b", "", "is missing"),
	}
	for _, d := range all {
		e := exceptionFor(Drift, d)
		for _, other := range all {
			if got := e.covers(Drift, other); got != (other == d) {
				t.Errorf("%s covers %q: %t", e.source(), other, got)
			}
		}
		if e.covers(Crash, d) {
			t.Errorf("%s covers another check", e.source())
		}
	}
}

func TestOneCauseIsReportedOnce(t *testing.T) {
	extra := func(name string) state.Difference {
		return state.Difference{ID: state.ID{Kind: "A", Name: name}, Problem: "exists, and should not", Shape: state.Extra}
	}
	field := func(path string) state.Difference { return state.Difference{ID: state.ID{Kind: "A"}, Field: path} }
	stuck := findings{{ID: state.ID{Kind: reconcileKind}, Problem: keepsFailing + "no luck"}}
	var reported causes
	for _, c := range []struct {
		test           string
		found, failing findings
		want           string
	}{
		{"first", findings{extra("a")}, nil, ""},
		{"another child", findings{extra("b")}, nil, "first"},
		{"a field", findings{field("x")}, nil, ""},
		{"the error", stuck, stuck, ""},
		{"what the error holds up", findings{field("y")}, stuck, "the error"},
		{"that field with no error", findings{field("y")}, nil, ""},
	} {
		if got := reported.repeats(&bugReport{cause: c.found, failing: c.failing}, c.test); got != c.want {
			t.Errorf("%s repeats %q, want %q", c.test, got, c.want)
		}
	}
}
