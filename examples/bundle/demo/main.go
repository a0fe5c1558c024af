// Demo runs the bundle operator on a local control plane, and takes one Bundle
// through its life. Run it from the repository's root, as "make demo" does.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/examples/bundle/internal/operator"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	d := &demo{metrics: prometheus.NewRegistry()}
	log.SetLogger(d.changes.logger())

	fmt.Println("Starting etcd, kube-apiserver, kube-controller-manager and the bundle operator on loopback.")
	fmt.Println("There are no nodes, so no Pod runs: readiness is simulated by writing each Deployment's status.")
	if d.cluster, err = clustertest.Start(ctx, clustertest.Options{CRDs: []string{"examples/bundle/crd.yaml"}}); err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, d.cluster.Stop()); err == nil {
			fmt.Println("\nEvery step happened. The control plane is stopped, and its files are removed.")
		}
	}()
	d.user = client.WithFieldOwner(client.NewNamespacedClient(d.cluster.Client(), namespace), "you")
	operator.AddToScheme(d.user.Scheme())

	mgr, err := manager.New(d.requests.Wrap(d.cluster.Config()), manager.Options{
		Scheme:  d.user.Scheme(),
		Metrics: server.Options{BindAddress: "0"},
	})
	if err != nil {
		return err
	}
	if err := operator.Setup(mgr, reconcilekit.Config{Metrics: d.metrics}); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	running.Go(func() { cancel(errors.Join(errors.New("the operator stopped"), mgr.Start(ctx))) })
	defer running.Wait()
	defer cancel(nil)

	return d.play(ctx)
}
