package main

import (
	"math"
	"slices"
	"time"
)

// key names one measured case.
type key struct {
	part, who, step string
	delay           time.Duration
	size            int
}

// sample is one run of a case. Memory is in bytes.
type sample struct {
	seconds, requests, writes, allocated float64
	// retained is for each member. It, watches and goroutines are taken after the first apply.
	retained, watches, goroutines float64
	// resident is the peak of a contender in another process, or of the heap as a fleet starts.
	resident float64
	// ownCPU and serverCPU are the processor seconds of this process and of kube-apiserver, as a fleet starts.
	ownCPU, serverCPU float64
}

type field func(sample) float64

func seconds(s sample) float64        { return s.seconds }
func requests(s sample) float64       { return s.requests }
func writes(s sample) float64         { return s.writes }
func allocated(s sample) float64      { return s.allocated }
func retained(s sample) float64       { return s.retained }
func resident(s sample) float64       { return s.resident }
func ownCPU(s sample) float64         { return s.ownCPU }
func serverCPU(s sample) float64      { return s.serverCPU }
func watchCount(s sample) float64     { return s.watches }
func goroutineCount(s sample) float64 { return s.goroutines }

type results struct {
	samples       map[key][]sample
	serverVersion string
}

func (r results) values(k key, f field) []float64 {
	var values []float64
	for _, s := range r.samples[k] {
		values = append(values, f(s))
	}
	return values
}

// median is NaN for a case that was not run, and so is all that is computed from it.
func (r results) median(k key, f field) float64 { return median(r.values(k, f)) }

func (r results) worst(k key, f field) float64 {
	if values := r.values(k, f); len(values) > 0 {
		return slices.Max(values)
	}
	return math.NaN()
}

func median(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
