package main

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/examples/internal/exampletest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// startManager runs the operator in this process.
func startManager(t *testing.T, cfg *rest.Config, opts ctrl.Options) {
	opts.Scheme = rig.Cluster().Client().Scheme()
	opts.Metrics.BindAddress = "0"
	opts.Controller.SkipNameValidation = ptr.To(true) // for go test -count
	mgr, err := ctrl.NewManager(cfg, opts)
	rig.Must(t, err)
	rig.Must(t, setup(mgr, central))
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(t.Context()) }()
	t.Cleanup(func() { rig.Must(t, <-stopped) })
}

// passCounter counts the passes over one Application, as each begins with a Get.
type passCounter struct {
	client.Client
	name   string
	passes atomic.Int64
}

func (c *passCounter) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	if key.Name == c.name {
		c.passes.Add(1)
	}
	return c.Client.Get(ctx, key, obj, opts...)
}

func TestAnUpdateThatChangesNothingStartsNoPass(t *testing.T) {
	h := rig.NewHands(t)
	app := h.Create(application(h.NS))
	var child *rig.Object
	// A second manager has no retry left over from the first rollout.
	t.Run("roll out", func(t *testing.T) {
		startManager(t, exampletest.Config(), options(central))
		child = releaseOf(h, app)
	})
	counter, opts := &passCounter{name: h.NS}, options(central)
	opts.NewClient = func(cfg *rest.Config, opts client.Options) (_ client.Client, err error) {
		counter.Client, err = client.New(cfg, opts)
		return counter, err
	}
	opts.Controller.UsePriorityQueue = ptr.To(false)
	startManager(t, exampletest.Config(), opts)
	// A later Application is behind every earlier event, in both watches and in the queue.
	passesSoFar := func(name string) int64 {
		later := h.Create(application(h.NS + name))
		h.PatchStatus(releaseOf(h, later), `status: {phase: Healthy}`)
		exampletest.AwaitField(h, later, "status.phase", "Healthy")
		return counter.passes.Load()
	}

	before := passesSoFar("-a")
	h.Patch(app, `metadata: {labels: {team: a}}`)
	h.Patch(child, `metadata: {annotations: {seen: "true"}}`)
	if extra := passesSoFar("-b") - before; extra != 0 {
		t.Errorf("got %d passes, want none", extra)
	}
	h.Patch(child, `spec: {image: edited}`)
	exampletest.AwaitField(h, child, "spec.image", "ours")
}

func TestStatusFlowsBackWithOneWriteForEachChange(t *testing.T) {
	var recorder clustertest.Recorder
	startManager(t, recorder.Wrap(exampletest.Config()), options(central))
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
