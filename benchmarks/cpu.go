package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"k8s.io/client-go/discovery"
)

// ownSeconds returns the processor time that this process has used.
func ownSeconds() (float64, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds(), err
}

var cpuMetric = regexp.MustCompile(`(?m)^process_cpu_seconds_total (\S+)$`)

// serverSeconds returns the processor time that kube-apiserver has used.
func (p *plane) serverSeconds(ctx context.Context) (float64, error) {
	server, err := discovery.NewDiscoveryClientForConfig(p.Config())
	if err != nil {
		return 0, err
	}
	metrics, err := server.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return 0, fmt.Errorf("read the server's metrics: %w", err)
	}
	match := cpuMetric.FindSubmatch(metrics)
	if match == nil {
		return 0, errors.New("the server's metrics do not have its processor time")
	}
	return strconv.ParseFloat(string(match[1]), 64)
}
