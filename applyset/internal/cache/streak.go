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
	// Desired is the hash that was last written, and Cause the hash of what it was rendered from.
	Desired, Cause uint64
	// Steady means that a later render gave the same hash, so that another one is a real change.
	Steady bool
	// MidRender is set from a write in an incomplete pass until the next complete one. Those passes are
	// stages of one render, so the same hash in them does not show that the render is steady.
	MidRender bool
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

// Render is the desired objects of one pass.
type Render struct {
	// HashOf gives 0 for an object that is not among them.
	HashOf func(report.Ref) uint64
	// Cause is the hash of what they were made from.
	Cause func() uint64
	// Incomplete means that more are to come.
	Incomplete bool
}

// Streaks returns those that go on in this pass, and forgets the others.
func (s *Set) Streaks(now time.Time, r Render) map[report.Ref]Streak {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ref, streak := range s.streaks {
		if streak.goesOn(now, r.HashOf(ref), r) {
			s.streaks[ref] = streak
		} else {
			delete(s.streaks, ref)
		}
	}
	if len(s.streaks) == 0 {
		s.streaks = nil
	}
	return maps.Clone(s.streaks)
}

// goesOn takes in the member's hash in a new pass.
func (s *Streak) goesOn(now time.Time, hash uint64, r Render) bool {
	switch {
	case now.Sub(s.NotBefore()) > quiet:
		return false
	case hash == 0:
		return r.Incomplete
	case hash != s.Desired:
		return !s.Steady && r.Cause() == s.Cause
	}
	s.Steady = s.Steady || !s.MidRender
	s.MidRender = s.MidRender && r.Incomplete
	return true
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
