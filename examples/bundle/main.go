// Bundle is an operator that rolls out the objects listed in a Bundle, keeps
// them as listed, and deletes them in reverse order.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/examples/bundle/internal/operator"
)

type settings struct {
	namespace, metricsAddress, leaseNamespace string
	workers                                   int
	events, leaderElect                       bool
	lease                                     time.Duration
}

func main() {
	s, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bundle:", err)
		os.Exit(2)
	}
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	if err := run(s); err != nil {
		fmt.Fprintln(os.Stderr, "bundle:", err)
		os.Exit(1)
	}
}

func parseFlags() (settings, error) {
	var s settings
	f := flag.NewFlagSet("bundle", flag.ExitOnError)
	f.StringVar(&s.namespace, "namespace", "", "serve only the Bundles in this namespace (default all)")
	f.IntVar(&s.workers, "workers", 4, "how many Bundles to reconcile at once")
	f.BoolVar(&s.events, "events", false, "record changes and failures as Events on the Bundle")
	f.StringVar(&s.metricsAddress, "metrics-address", "", "serve Prometheus metrics at this address, such as 127.0.0.1:8080 (default none)")
	f.BoolVar(&s.leaderElect, "leader-elect", false, "work only while holding the Lease bundle-operator")
	f.StringVar(&s.leaseNamespace, "leader-elect-namespace", "", "the Lease's namespace (default that of -namespace, else the Pod's)")
	f.DurationVar(&s.lease, "leader-elect-lease-duration", 15*time.Second, "how long the others wait for a silent leader")
	_ = f.Parse(os.Args[1:]) // it exits on an error
	switch {
	case f.NArg() > 0:
		return s, fmt.Errorf("unexpected argument %q", f.Arg(0))
	case s.workers < 1:
		return s, errors.New("-workers must be at least 1")
	case s.lease < time.Second || s.lease%time.Second != 0:
		// A Lease would round it down, and let a rival in before the leader gives up.
		return s, errors.New("-leader-elect-lease-duration must be one or more whole seconds")
	}
	return s, nil
}

func run(s settings) error {
	cfg, err := ctrl.GetConfig()
	if err != nil {
		return fmt.Errorf("reading KUBECONFIG: %w", err)
	}
	cfg.QPS = -1 // the server's priority and fairness sets the pace

	scheme := runtime.NewScheme()
	operator.AddToScheme(scheme)
	if err := clientgoscheme.AddToScheme(scheme); err != nil {
		return err
	}
	opts := ctrl.Options{
		Scheme:     scheme,
		Controller: config.Controller{MaxConcurrentReconciles: s.workers},
		Metrics:    server.Options{BindAddress: cmp.Or(s.metricsAddress, "0")},

		LeaderElection:                s.leaderElect,
		LeaderElectionID:              "bundle-operator",
		LeaderElectionNamespace:       cmp.Or(s.leaseNamespace, s.namespace),
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 &s.lease,
		RenewDeadline:                 ptr.To(s.lease * 2 / 3),
		RetryPeriod:                   ptr.To(s.lease * 2 / 15),
	}
	if s.namespace != "" {
		opts.Cache.DefaultNamespaces = map[string]cache.Config{s.namespace: {}}
	}
	mgr, err := ctrl.NewManager(cfg, opts)
	if err != nil {
		return err
	}

	kit := reconcilekit.Config{Events: s.events}
	if s.metricsAddress != "" {
		kit.Metrics = metrics.Registry
	}
	if err := operator.Setup(mgr, kit); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
