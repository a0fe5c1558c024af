package watch

import (
	"sync"
	"time"
)

// echoDelay is how long after the last event of a burst a set is woken once more.
//
// Our watch is often ahead of the manager's cache. A Reconcile that it has woken may read the member from
// that cache and get the old version, and without Owns nothing would wake it when the cache catches up.
const echoDelay = time.Second

// echoes has a timer for each set that had an event within the last echoDelay. The zero value is ready.
type echoes struct {
	mu     sync.Mutex
	timers map[string]*time.Timer
}

// schedule calls wake after echoDelay, unless it is called for the same set again before then.
func (e *echoes) schedule(set string, wake func(set string)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if pending := e.timers[set]; pending != nil && pending.Stop() {
		pending.Reset(echoDelay)
		return
	}
	if e.timers == nil {
		e.timers = map[string]*time.Timer{}
	}
	var timer *time.Timer
	timer = time.AfterFunc(echoDelay, func() {
		e.mu.Lock()
		if e.timers[set] == timer {
			delete(e.timers, set)
		}
		e.mu.Unlock()
		wake(set)
	})
	e.timers[set] = timer
}
