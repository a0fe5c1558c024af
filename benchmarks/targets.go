package main

import (
	"fmt"
	"math"
	"strings"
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
	for _, f := range b.fleets() {
		over := func(step string, of field) float64 {
			return b.median(f.key(library, step), of) / b.median(f.key(plainLoop, step), of)
		}
		atMost(40, b.worst(f.key(library, restart), requests), count, "%s: requests in a restart", f.title())
		atMost(1.5, over(restart, seconds), times, "%s: restart, time over CreateOrUpdate", f.title())
		atMost(1.75, over(drift, seconds), times, "%s: restart with drift, time over CreateOrUpdate", f.title())
		atMost(1.3, over(first, seconds), times, "%s: first apply, time over CreateOrUpdate", f.title())
		atMost(0.65, over(idle, seconds), times, "%s: idle pass, time over CreateOrUpdate", f.title())
		atMost(0.63, over(restart, retained), times, "%s: heap over CreateOrUpdate", f.title())

		smallOver := func(step string, of field) float64 {
			return b.median(f.key(smallLoop, step), of) / b.median(f.key(plainLoop, step), of)
		}
		atMost(0, b.worst(f.key(smallLoop, idle), requests), count, "%s, apply.Object: requests in an idle pass", f.title())
		atMost(1, smallOver(restart, requests), times, "%s, apply.Object: restart, requests over CreateOrUpdate", f.title())
		atMost(2, smallOver(idle, seconds), times, "%s, apply.Object: idle pass, time over CreateOrUpdate", f.title())
		atMost(2, smallOver(restart, seconds), times, "%s, apply.Object: restart, time over CreateOrUpdate", f.title())
	}
	usual, big := b.fleets()[0], b.bigFleet()
	grown := func(step string, of field) float64 {
		return b.median(big.key(library, step), of) / b.median(usual.key(library, step), of)
	}
	parents := fmt.Sprintf("%s to %s parents", count(float64(usual.parents)), count(float64(big.parents)))
	for _, step := range []string{first, idle, restart} {
		atMost(1.3, grown(step, seconds)/growth, times, "%s: %s per parent", parents, strings.ToLower(stepTitles[step]))
	}
	atMost(1.3, grown(restart, retained), times, "%s: heap per member", parents)
	atMost(1, grown(restart, watchCount), times, "%s: watches", parents)
	atMost(1, grown(restart, goroutineCount), times, "%s: goroutines", parents)
	atMost(64e6, b.worst(largeMembers().key(library, restart), resident), bytesize, "Restart with 100 members of 1 MB: peak heap")

	for _, delay := range b.delays {
		at := func(who, step string) key { return peerKey(who, step, delay, b.members) }
		where := linkName(delay)
		faster := func(bound float64, step, peer, title string) {
			value := b.median(at(peer, step), seconds) / b.median(at(library, step), seconds)
			name := fmt.Sprintf("%s %s: speed over %s", stepTitles[step], where, title)
			targets = append(targets, target{name, value, true, bound, times})
		}
		faster(5, idle, "createorupdate", "CreateOrUpdate")
		faster(100, idle, "flux", "Flux")
		faster(2, first, "flux", "Flux")
		overBare := b.median(at(library, first), seconds) / b.median(at("bare", first), seconds)
		atMost(1.3, overBare, times, "First apply %s: time over bare apply", where)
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
	members := b.byMembers()
	atMost(1.3, ratio(members, first, seconds)/growth, times, "%s: first apply per member", span(members))
	atMost(1.3, ratio(members, idle, seconds)/growth, times, "%s: idle pass per member", span(members))
	atMost(1.3, ratio(members, first, retained), times, "%s: heap per member", span(members))
	for _, s := range []scaling{members, byPayload()} {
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
