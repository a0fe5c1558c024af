// Package parallel runs a function on many items, a bounded number at a time.
package parallel

import (
	"sync"
	"sync/atomic"
)

// Each returns when do has run on all items. The caller takes part, so work that
// needs no request is mostly done before another goroutine has started.
func Each[T any](limit int, all []T, do func(T)) {
	var next atomic.Int64
	work := func() {
		for i := next.Add(1) - 1; i < int64(len(all)); i = next.Add(1) - 1 {
			do(all[i])
		}
	}
	var helpers sync.WaitGroup
	for range min(len(all), limit) - 1 {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
}
