package cache

import (
	"testing"
	"time"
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
