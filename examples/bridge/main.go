// Command bridge is an operator that gives each Application, in any namespace, a
// Release in another namespace. It shows packages ownerref and finalizer.
package main

import (
	"flag"
	"strings"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/reconcilekit/reconcilekit/examples/internal/operator"
	"github.com/reconcilekit/reconcilekit/ownerref"
)

func main() {
	central := flag.String("central-namespace", "", "the `namespace` of a Release whose Application names none (required)")
	others := flag.String("other-namespaces", "", "a comma-separated `list` of the other namespaces that an Application may name")
	flag.Parse()
	operator.Require("central-namespace")
	targets := append([]string{*central}, strings.Fields(strings.ReplaceAll(*others, ",", " "))...)
	operator.Main(addTypes, options(targets...), func(mgr ctrl.Manager) error { return setup(mgr, targets...) })
}

// options watch Releases in the target namespaces alone, so that Roles are enough for them.
func options(targets ...string) ctrl.Options {
	namespaces := map[string]cache.Config{}
	for _, target := range targets {
		namespaces[target] = cache.Config{}
	}
	return ctrl.Options{Cache: cache.Options{ByObject: map[client.Object]cache.ByObject{&Release{}: {Namespaces: namespaces}}}}
}

func setup(mgr ctrl.Manager, targets ...string) error {
	owners := ownerref.Owners{Client: mgr.GetClient()}
	return ctrl.NewControllerManagedBy(mgr).For(&Application{}).
		Watches(&Release{}, owners.Handler(&Application{})).
		WithEventFilter(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return changed(e.ObjectOld, e.ObjectNew) }}).
		Complete(&reconciler{
			Client: mgr.GetClient(), live: mgr.GetAPIReader(), owners: owners,
			events: mgr.GetEventRecorder(group + "/bridge"), targets: targets,
		})
}
