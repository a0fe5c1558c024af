package applyset

// Remembered counts the parents that t remembers, and its running watches.
func (t *Tracker) Remembered() (parents, watches int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watches.mu.Lock()
	defer t.watches.mu.Unlock()
	return len(t.memories), len(t.watches.running)
}
