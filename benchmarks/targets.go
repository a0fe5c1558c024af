package main

import (
	"fmt"
	"math"
)

// target is a bound on a measured value.
type target struct {
	what    string
	value   float64
	atLeast bool
	bound   float64
	format  func(float64) string
}

func (t target) met() bool {
	if t.atLeast {
		return t.value >= t.bound
	}
	return t.value >= 0 && t.value <= t.bound // below zero is noise, and shows nothing
}

func (b *bench) targets() []target {
	var targets []target
	atMost := func(bound, value float64, format func(float64) string, what string, args ...any) {
		targets = append(targets, target{fmt.Sprintf(what, args...), value, false, bound, format})
	}
	for _, delay := range b.delays {
		at := func(who, step string) key { return peerKey(who, step, delay, b.members) }
		where := linkName(delay)
		faster := func(bound float64, step, peer, title string) {
			value := b.median(at(peer, step), seconds) / b.median(at(library, step), seconds)
			targets = append(targets, target{fmt.Sprintf("%s %s: speed over %s", stepTitles[step], where, title), value, true, bound, times})
		}
		faster(5, idle, "createorupdate", "CreateOrUpdate")
		faster(100, idle, "flux", "Flux")
		faster(2, first, "flux", "Flux")
		atMost(1.3, b.median(at(library, first), seconds)/b.median(at("bare", first), seconds), times, "First apply %s: time over bare apply", where)
		faster(1, teardown, "flux", "Flux")
		atMost(0, b.worst(at(library, idle), requests), count, "Idle pass %s: requests", where)
		atMost(1, b.worst(at(library, change), writes), count, "One changed %s: writes", where)
		atMost(0, b.worst(at(library, restart), writes), count, "Restart %s: writes", where)
	}

	span := func(s scaling) string {
		return fmt.Sprintf("%s to %s %s", count(float64(s.sizes[0])), count(float64(s.sizes[1])), s.unit)
	}
	ratio := func(s scaling, step string, f field) float64 {
		return b.median(s.key(step, s.sizes[1]), f) / b.median(s.key(step, s.sizes[0]), f)
	}
	for _, s := range []scaling{b.byMembers(), b.byParents()} {
		atMost(1.3, ratio(s, first, seconds)/growth, times, "%s: first apply per member", span(s))
		atMost(1.3, ratio(s, idle, seconds)/growth, times, "%s: idle pass per member", span(s))
		atMost(1.3, ratio(s, first, retained), times, "%s: heap per member", span(s))
	}
	parents := b.byParents()
	atMost(1, ratio(parents, first, watchCount), times, "%s: watches", span(parents))
	atMost(1, ratio(parents, first, goroutineCount), times, "%s: goroutines", span(parents))
	for _, s := range []scaling{b.byMembers(), b.byParents(), byPayload()} {
		most := max(b.median(s.key(first, s.sizes[0]), retained), b.median(s.key(first, s.sizes[1]), retained))
		atMost(2000, most, bytesize, "%s: most heap per member", span(s))
	}

	sizes := b.algorithmSizes()
	small, large := sizes[0], sizes[len(sizes)-1]
	for _, a := range algorithms {
		// The bound leaves room for the processor's caches. A quadratic would come to about 60.
		atMost(2, b.perNLogN(a.name, large)/b.perNLogN(a.name, small), times,
			"%s, %s to %s objects: time over n log n", a.name, count(float64(small)), count(float64(large)))
	}
	return targets
}

func (b *bench) perNLogN(algorithm string, size int) float64 {
	n := float64(size)
	return b.median(algorithmKey(algorithm, size), seconds) / (n * math.Log2(n))
}
