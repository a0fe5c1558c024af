package applyset

import "github.com/reconcilekit/reconcilekit/applyset/internal/watch"

// Remembered counts the parents that t has cached, and its running watches.
func (t *Tracker) Remembered() (parents, watches int) {
	return t.memory.Sets.Len(), t.memory.Watches.Len()
}

// WatchLimits can be changed before the source starts.
func (t *Tracker) WatchLimits() *watch.Limits { return &t.memory.Watches.Limits }
