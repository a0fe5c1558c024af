// Package operator is the plumbing that the example operators share: the start
// of the program, and what a code generator would write for their API types.
package operator

import (
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
)

var metricsAddress = flag.String("metrics-address", "0", "serve metrics on this `host:port`; 0 opens no port")

// Main runs an operator against the cluster that KUBECONFIG names, until it gets
// a signal. The flags must have been parsed.
func Main(addTypes func(*runtime.Scheme), opts ctrl.Options, setup func(ctrl.Manager) error) {
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	if err := run(addTypes, opts, setup); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(addTypes func(*runtime.Scheme), opts ctrl.Options, setup func(ctrl.Manager) error) error {
	cfg, err := ctrl.GetConfig()
	if err != nil {
		return fmt.Errorf("find the cluster: %w", err)
	}
	opts.Metrics.BindAddress = *metricsAddress
	opts.Scheme = runtime.NewScheme()
	if err := clientgoscheme.AddToScheme(opts.Scheme); err != nil {
		return fmt.Errorf("build the scheme: %w", err)
	}
	addTypes(opts.Scheme)
	mgr, err := ctrl.NewManager(cfg, opts)
	if err != nil {
		return fmt.Errorf("make the manager: %w", err)
	}
	if err := setup(mgr); err != nil {
		return fmt.Errorf("set up the controllers: %w", err)
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

// Require ends the program unless the named flag has a value.
func Require(name string) {
	if flag.Lookup(name).Value.String() == "" {
		fmt.Fprintf(os.Stderr, "flag -%s is required\n", name)
		os.Exit(2)
	}
}
