package main

// This file uses only public packages, so it can be copied to another module.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/ownerref"
)

// central is the namespace that config/rbac.yaml grants.
const central = "releases"

func TestAFaultAtAnyRequestLeavesNoDuplicateAndNoLeak(t *testing.T) {
	cluster, err := clustertest.Start(t.Context(), clustertest.Options{CRDs: []string{"config/crds.yaml"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cluster.Stop(); err != nil {
			t.Error(err)
		}
	})
	addTypes(cluster.Client().Scheme())
	if err := cluster.Client().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: central}}); err != nil {
		t.Fatal(err)
	}

	opts := clustertest.CrashOptions{MaxRequests: 8}
	if os.Getenv("RECONCILEKIT_SOAK") != "" {
		opts.MaxRequests = 0
	}
	clustertest.CrashEverywhere(t, cluster.Config(), opts, func(t *testing.T) clustertest.Scenario { return collision(t, cluster) })
}

// collision is the life of an Application whose name is taken at first, and later free.
func collision(t *testing.T, cluster *clustertest.Cluster) clustertest.Scenario {
	c, name := cluster.Client(), cluster.Namespace(t)
	app := &Application{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: name}, Spec: ApplicationSpec{Spec: Spec{Image: "one"}}}
	key := client.ObjectKeyFromObject(app)
	stranger := &Release{ObjectMeta: metav1.ObjectMeta{Namespace: central, Name: name}, Spec: Spec{Image: "theirs"}}
	if err := c.Create(t.Context(), stranger); err != nil {
		t.Fatal(err)
	}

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
		Reconciler: func(_ context.Context, cfg *rest.Config) (reconcile.Reconciler, error) {
			own, err := client.New(cfg, client.Options{Scheme: c.Scheme()})
			return &reconciler{Client: own, live: own, owners: ownerref.Owners{Client: own}, events: &events.FakeRecorder{}, targets: []string{central}}, err
		},
		Request: reconcile.Request{NamespacedName: key},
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
