package applyset

import "github.com/reconcilekit/reconcilekit/applyset/internal/watch"

// Remembered counts the parents that t has cached, and its running watches.
func (t *Tracker) Remembered() (parents, watches int) { return t.sets.Len(), t.watches.Len() }

// WatchLimits can be changed before the source starts.
func (t *Tracker) WatchLimits() *watch.Limits { return &t.watches.Limits }
