// Package parallel runs a function on many items, a bounded number at a time.
package parallel

import (
	"sync"
	"sync/atomic"
)

// Each returns when do has run on all items. The caller takes part, and each worker starts the next only
// if an item is left for it. So work that needs no request is mostly done with a single other goroutine.
func Each[T any](limit int, all []T, do func(T)) {
	var next atomic.Int64
	var helpers sync.WaitGroup
	var work func(workers int)
	work = func(workers int) {
		i := next.Add(1) - 1
		if workers < limit && i+1 < int64(len(all)) {
			helpers.Go(func() { work(workers + 1) })
		}
		for ; i < int64(len(all)); i = next.Add(1) - 1 {
			do(all[i])
		}
	}
	work(1)
	helpers.Wait()
}
