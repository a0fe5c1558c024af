package cache

import (
	"testing"
	"time"

	"github.com/reconcilekit/reconcilekit/report"
)

func TestAFightGetsFewerThanThirtyWritesAMinute(t *testing.T) {
	var streak Streak
	began := time.Unix(0, 0)
	for streak.Last = began; streak.Last.Sub(began) < time.Minute; streak.Last = streak.NotBefore() {
		if streak.Writes++; streak.Writes >= 30 {
			t.Fatalf("30 writes in %v", streak.Last.Sub(began))
		}
	}
	if streak.Writes = 1000; streak.NotBefore().Sub(streak.Last) != maxDelay {
		t.Fatalf("a long fight waits for %v", streak.NotBefore().Sub(streak.Last))
	}
}

func TestWhichPassesEndAStreak(t *testing.T) {
	type pass struct {
		hash, cause uint64
		incomplete  bool
		after       time.Duration
	}
	same, other := pass{hash: 1, cause: 1}, pass{hash: 2, cause: 1}
	sameStage := pass{hash: 1, cause: 1, incomplete: true}
	for name, c := range map[string]struct {
		midRender bool
		passes    []pass
		goesOn    bool
	}{
		"drift":                          {passes: []pass{same, same}, goesOn: true},
		"drift, whatever else changes":   {passes: []pass{{hash: 1, cause: 2}}, goesOn: true},
		"a render that always differs":   {passes: []pass{other}, goesOn: true},
		"a change with a cause":          {passes: []pass{{hash: 2, cause: 2}}},
		"a change of a steady render":    {passes: []pass{same, other}},
		"just short of quiet":            {passes: []pass{{hash: 1, cause: 1, after: quiet}}, goesOn: true},
		"quiet":                          {passes: []pass{{hash: 1, cause: 1, after: quiet + 1}}},
		"dropped, and desired again":     {passes: []pass{{cause: 1}, same}},
		"in a later stage":               {passes: []pass{{cause: 2, incomplete: true}, same}, goesOn: true},
		"later stages repeat one render": {midRender: true, passes: []pass{sameStage, same, other}, goesOn: true},
		"the next render repeats it too": {midRender: true, passes: []pass{same, sameStage, other}},
	} {
		var s Set
		ref, began := report.Ref{Name: "a"}, time.Unix(0, 0)
		s.PutStreak(ref, Streak{Writes: 3, Last: began, Desired: 1, Cause: 1, MidRender: c.midRender})
		var got map[report.Ref]Streak
		for _, p := range c.passes {
			got = s.Streaks(began.Add(p.after), Render{
				HashOf: func(report.Ref) uint64 { return p.hash }, Cause: func() uint64 { return p.cause }, Incomplete: p.incomplete,
			})
		}
		if streak, goesOn := got[ref]; goesOn != c.goesOn || goesOn && streak.Writes != 3 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
