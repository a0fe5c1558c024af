// Command bridge is an operator that gives each Application, in any namespace, a
// Release in one central namespace. It shows packages ownerref and finalizer.
package main

import (
	"flag"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/internal/operator"
	"github.com/reconcilekit/reconcilekit/ownerref"
)

func main() {
	central := flag.String("central-namespace", "", "the `namespace` that holds the Releases (required)")
	flag.Parse()
	operator.Require("central-namespace")
	operator.Main(addTypes, options(*central), func(mgr ctrl.Manager) error { return setup(mgr, *central) })
}

// options watch Releases in the central namespace alone, so that a Role is enough for them.
func options(central string) ctrl.Options {
	return ctrl.Options{Cache: cache.Options{ByObject: map[client.Object]cache.ByObject{
		&Release{}: {Namespaces: map[string]cache.Config{central: {}}},
	}}}
}

func setup(mgr ctrl.Manager, central string) error {
	owners := ownerref.Owners{Client: mgr.GetClient()}
	return ctrl.NewControllerManagedBy(mgr).For(&Application{}).
		Watches(&Release{}, owners.Handler(&Application{})).
		Complete(&reconciler{Client: mgr.GetClient(), live: mgr.GetAPIReader(), owners: owners, central: central})
}
