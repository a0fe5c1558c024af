package cache

import (
	"maps"
	"time"

	"github.com/reconcilekit/reconcilekit/report"
)

const (
	// freeWrites is how many writes in a row a member gets with no delay.
	freeWrites = 10
	maxDelay   = 30 * time.Second
	// quiet ends a streak: no write was needed for this long, though one was allowed.
	quiet = 10 * time.Second
)

// Streak is the writes in a row to one member that no change of the desired state explains.
type Streak struct {
	Writes int
	Last   time.Time
	// Desired is the hash that was last written, and Generation the parent's at that time.
	Desired    uint64
	Generation int64
	// Steady means that a later pass had the same hash, so that another one is a real change.
	Steady bool
	// Fight is what was found to differ since the last write, or nil.
	Fight *report.Fight
}

// NotBefore returns when the next write may be sent.
func (s Streak) NotBefore() time.Time {
	if s.Writes < freeWrites {
		return s.Last
	}
	return s.Last.Add(min(time.Second<<min(s.Writes-freeWrites, 10), maxDelay))
}

// Streaks returns those that go on in this pass, and forgets the others. hashOf
// gives 0 for an object that is not desired.
func (s *Set) Streaks(now time.Time, generation int64, hashOf func(report.Ref) uint64) map[report.Ref]Streak {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ref, streak := range s.streaks {
		switch hash := hashOf(ref); {
		case now.Sub(streak.NotBefore()) > quiet, hash != streak.Desired && (hash == 0 || streak.Steady || generation != streak.Generation):
			delete(s.streaks, ref)
		case hash == streak.Desired:
			streak.Steady = true
			s.streaks[ref] = streak
		}
	}
	if len(s.streaks) == 0 {
		s.streaks = nil
	}
	return maps.Clone(s.streaks)
}

// PutStreak stores a member's streak.
func (s *Set) PutStreak(ref report.Ref, streak Streak) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.streaks == nil {
		s.streaks = map[report.Ref]Streak{}
	}
	s.streaks[ref] = streak
}
