package parallel

import (
	"slices"
	"sync"
	"testing"
)

func TestEachItemIsDoneOnce(t *testing.T) {
	for _, c := range []struct{ limit, items int }{{4, 0}, {4, 1}, {0, 3}, {1, 3}, {4, 100}, {100, 4}} {
		times := make([]int, c.items)
		var all []*int
		for i := range times {
			all = append(all, &times[i])
		}
		Each(c.limit, all, func(n *int) { *n++ })
		if !slices.Equal(times, slices.Repeat([]int{1}, c.items)) {
			t.Errorf("%+v: the items were done %v times", c, times)
		}
	}
}

func TestAsManyRunAtOnceAsTheLimitAllows(t *testing.T) {
	const limit = 3
	var mu sync.Mutex
	running, most := 0, 0
	full := make(chan struct{})
	release := sync.OnceFunc(func() { close(full) })
	Each(limit, make([]int, 50), func(int) {
		mu.Lock()
		running++
		most = max(most, running)
		if running == limit {
			release()
		}
		mu.Unlock()
		<-full
		mu.Lock()
		running--
		mu.Unlock()
	})
	if most != limit {
		t.Fatalf("%d ran at once, want %d", most, limit)
	}
}
