package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/examples/internal/exampletest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/ownerref"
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

func newReconciler(_ context.Context, cfg *rest.Config) (reconcile.Reconciler, error) {
	c, err := client.New(cfg, client.Options{Scheme: rig.Cluster.Client().Scheme()})
	return &reconciler{Client: c, live: c, owners: ownerref.Owners{Client: c}, central: central}, err
}

func TestAFaultAtAnyRequestLeavesNoDuplicateAndNoLeak(t *testing.T) {
	opts := clustertest.CrashOptions{MaxRequests: 8}
	if os.Getenv("RECONCILEKIT_SOAK") != "" {
		opts.MaxRequests = 0
	}
	// With no cache the reconciler gets each Application, which the shipped RBAC need not allow.
	clustertest.CrashEverywhere(t, rig.Cluster.Config(), opts, collision)
}

// collision is the life of an Application whose name is taken at first, and later free.
func collision(t *testing.T) clustertest.Scenario {
	c, name := rig.Cluster.Client(), rig.Cluster.Namespace(t)
	app := &Application{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: name}, Spec: Spec{Image: "one"}}
	key := client.ObjectKeyFromObject(app)
	stranger := &Release{ObjectMeta: metav1.ObjectMeta{Namespace: central, Name: name}, Spec: Spec{Image: "theirs"}}
	rig.Must(t, c.Create(t.Context(), stranger))

	// state finds Releases by name, so that it also sees one whose owner was lost.
	state := func(ctx context.Context) (live *Application, releases []Release, err error) {
		for _, name := range []string{name, derivedName(app)} {
			var release Release
			err := c.Get(ctx, client.ObjectKey{Namespace: central, Name: name}, &release)
			if client.IgnoreNotFound(err) != nil {
				return nil, nil, err
			}
			if err == nil && release.ResourceVersion != stranger.ResourceVersion {
				releases = append(releases, release)
			}
		}
		live = &Application{}
		if err := c.Get(ctx, key, live); err != nil {
			return nil, releases, client.IgnoreNotFound(err)
		}
		return live, releases, nil
	}
	runs := func(image string) func(context.Context) error {
		return func(ctx context.Context) error {
			live, releases, err := state(ctx)
			if err == nil && (len(releases) != 1 || releases[0].Spec.Image != image || live.Status.Release != releases[0].Name) {
				err = fmt.Errorf("want one Release of %q, named in the status; got %v and %v", image, releases, live.Status)
			}
			return err
		}
	}
	return clustertest.Scenario{
		Reconciler: newReconciler,
		Request:    reconcile.Request{NamespacedName: key},
		Invariant: func(ctx context.Context) error {
			live, releases, err := state(ctx)
			if len(releases) > 1 || len(releases) == 1 && (live == nil || len(live.Finalizers) == 0) {
				return fmt.Errorf("a duplicate or unguarded Release: %v", releases)
			}
			return err
		},
		Steps: []clustertest.Step{{
			Name:      "create",
			Change:    func(ctx context.Context) error { return c.Create(ctx, app) },
			Converged: runs("one"),
		}, {
			Name: "change",
			Change: func(ctx context.Context) error {
				change := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"image":"two"}}`))
				// The precondition fails if the operator has touched the stranger.
				untouched := client.Preconditions{ResourceVersion: &stranger.ResourceVersion}
				return errors.Join(c.Delete(ctx, stranger, untouched), c.Patch(ctx, app, change))
			},
			Converged: runs("two"),
		}, {
			Name:   "delete",
			Change: func(ctx context.Context) error { return c.Delete(ctx, app) },
			Converged: func(ctx context.Context) error {
				live, releases, err := state(ctx)
				if live != nil || len(releases) > 0 {
					return fmt.Errorf("still there: %v and %v", live, releases)
				}
				return err
			},
		}},
	}
}
