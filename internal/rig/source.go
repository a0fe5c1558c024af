package rig

import (
	"errors"
	"sync/atomic"

	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit/clustertest"
)

// WantWaitForCRD ends the test unless a source for Gadgets starts only once their CRD is there, which it creates.
// build returns the call that starts the source.
func (h *Hands) WantWaitForCRD(group string, build func(home cluster.Cluster) (start func() error)) {
	h.T.Helper()
	var lookups atomic.Int32
	home, err := cluster.New(clustertest.Intercept(h.Cluster.Config(), func(_ clustertest.Request, send func() error) error {
		defer lookups.Add(1)
		return send()
	}))
	Must(h.T, err)
	go func() { _ = home.Start(h.T.Context()) }() // a failure shows below

	start, started := build(home), make(chan error, 1)
	go func() { started <- start() }()
	Eventually(h.T, func() error {
		if len(started) == 0 && lookups.Load() < 4 {
			return errors.New("it has yet to find the kind missing")
		}
		return nil
	})
	if len(started) > 0 {
		h.T.Fatalf("Start did not wait: %v", <-started)
	}
	h.Create(CRD(group))
	Must(h.T, <-started)
}
