package clustertest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/clustertest"
)

func ExampleStart() {
	ctx := context.Background()
	cluster, err := clustertest.Start(ctx, clustertest.Options{CRDs: []string{"testdata"}})
	if err != nil {
		log.Fatal(err)
	}
	out, err := cluster.Kubectl(ctx, "get", "crds", "--output=name").CombinedOutput()
	if err := errors.Join(err, cluster.Stop()); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", out)
}

func ExampleRecorder() {
	ctx := context.Background()
	var recorder clustertest.Recorder
	c, err := client.New(recorder.Wrap(cluster.Config()), client.Options{})
	if err != nil {
		log.Fatal(err)
	}

	settings := configMap("default", "settings")
	if err := errors.Join(c.Create(ctx, settings), c.Delete(ctx, settings)); err != nil {
		log.Fatal(err)
	}
	for _, write := range recorder.Writes() {
		fmt.Println(write)
	}
	// Output:
	// create configmaps default/settings (201)
	// delete configmaps default/settings (200)
}

func ExampleIntercept() {
	ctx := context.Background()
	cfg := clustertest.Intercept(cluster.Config(), func(req clustertest.Request, send func() error) error {
		if err := send(); err != nil || req.Verb != "create" {
			return err
		}
		return errors.New("the reply was lost")
	})
	c, err := client.New(cfg, client.Options{})
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println("create failed:", c.Create(ctx, configMap("default", "lost")) != nil)
	fmt.Println("yet there was something to delete:", c.Delete(ctx, configMap("default", "lost")) == nil)
	// Output:
	// create failed: true
	// yet there was something to delete: true
}

// The reconciler here keeps one Secret for each key of a ConfigMap.
func ExampleCrashEverywhere() {
	_ = func(t *testing.T) { // the body of a test
		clustertest.CrashEverywhere(t, cluster.Config(), clustertest.CrashOptions{}, func(t *testing.T) clustertest.Scenario {
			c, key := cluster.Client(), client.ObjectKey{Namespace: cluster.Namespace(t), Name: "parent"}
			return clustertest.Scenario{
				Reconciler: newMirror,
				Request:    reconcile.Request{NamespacedName: key},
				Steps: []clustertest.Step{
					{Name: "create", Change: setKeys(c, key, "a", "b"), Converged: hasSecrets(c, key, "a", "b")},
					{Name: "swap", Change: setKeys(c, key, "b", "c"), Converged: hasSecrets(c, key, "b", "c")},
				},
			}
		})
	}
}
