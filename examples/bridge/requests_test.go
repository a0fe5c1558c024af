package main

import (
	"net/http"
	"slices"
	"testing"

	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/examples/internal/exampletest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestStatusFlowsBackWithOneWriteForEachChange(t *testing.T) {
	var recorder clustertest.Recorder
	opts := options(central)
	opts.Scheme = rig.Cluster.Client().Scheme()
	opts.Metrics.BindAddress = "0"
	opts.Controller.SkipNameValidation = ptr.To(true) // for go test -count
	mgr, err := ctrl.NewManager(recorder.Wrap(exampletest.Config()), opts)
	rig.Must(t, err)
	rig.Must(t, setup(mgr, central))
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(t.Context()) }()
	t.Cleanup(func() { rig.Must(t, <-stopped) })

	h := rig.NewHands(t)
	app := h.Create(application(h.NS))
	child := releaseOf(h, app)
	recorder.Reset()
	phases := []string{"Progressing", "Healthy", "Degraded"}
	for _, phase := range phases {
		h.PatchStatus(child, `status: {phase: %s}`, phase)
		exampletest.AwaitField(h, app, "status.phase", phase)
	}
	// A later Application is behind every event of the first, in the watch and in the queue.
	releaseOf(h, h.Create(application(h.NS+"-later")))

	var writes []string
	for _, req := range recorder.Writes() {
		if req.Name == h.NS && req.Code != http.StatusConflict { // a conflict comes of a lagging cache
			writes = append(writes, req.Resource+"/"+req.Subresource)
		}
	}
	if want := slices.Repeat([]string{"applications/status"}, len(phases)); !slices.Equal(writes, want) {
		t.Errorf("got the writes %q, want %q", writes, want)
	}
}
