package applyset

// Remembered counts the parents that t has cached, and its running watches.
func (t *Tracker) Remembered() (parents, watches int) { return t.sets.Len(), t.watches.Len() }
