package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"time"
)

// stepTimeout only keeps a contender that hangs from hanging the benchmark.
const stepTimeout = 20 * time.Minute

// measure times an action, and counts its requests until it has settled. With
// several passes, the time is their median and the rest their mean, rounded up.
func (b *bench) measure(ctx context.Context, k key, l *link, passes int, act, settle action) (s sample, err error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	runtime.GC() // the garbage of rendering and verifying is not the contender's
	endProfile, err := b.profile(k)
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, endProfile()) }()

	requests, writes, allocated := l.requests.Load(), l.writes.Load(), memStats().TotalAlloc
	times := make([]float64, passes)
	for i := range times {
		began := time.Now()
		if err := act(ctx); err != nil {
			return s, err
		}
		times[i] = time.Since(began).Seconds()
	}
	perPass := func(total int64) float64 { return math.Ceil(float64(total) / float64(passes)) }
	s.seconds, s.allocated = median(times), perPass(int64(memStats().TotalAlloc-allocated))
	err = settle(ctx)
	s.requests, s.writes = perPass(l.requests.Load()-requests), perPass(l.writes.Load()-writes)
	return s, err
}

func (b *bench) profile(k key) (end func() error, err error) {
	if b.profileDir == "" {
		return func() error { return nil }, nil
	}
	if err := os.MkdirAll(b.profileDir, 0o755); err != nil {
		return nil, err
	}
	b.profiles++
	name := fmt.Sprintf("%s-%s-%s-%d-%s-%d.pprof", k.part, k.who, k.step, k.size, k.delay, b.profiles)
	file, err := os.Create(filepath.Join(b.profileDir, name))
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() error { pprof.StopCPUProfile(); return file.Close() }, nil
}

func memStats() (stats runtime.MemStats) {
	runtime.ReadMemStats(&stats)
	return stats
}

// liveHeap collects more than once, as pools and finalizers let go a cycle late.
func liveHeap() float64 {
	for range 3 {
		runtime.GC()
	}
	return float64(memStats().HeapAlloc)
}

// goroutines takes the least of a few looks, to leave out those that come and go.
func goroutines() float64 {
	least := math.MaxInt
	for range 10 {
		least = min(least, runtime.NumGoroutine())
		time.Sleep(5 * time.Millisecond)
	}
	return float64(least)
}
