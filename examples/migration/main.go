// Command migration is one operator in two versions: as it first shipped, with
// CreateOrUpdate, and after it has adopted reconcilekit.
package main

import (
	"flag"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/reconcilekit/reconcilekit/examples/internal/operator"
	"github.com/reconcilekit/reconcilekit/examples/migration/after"
	"github.com/reconcilekit/reconcilekit/examples/migration/api"
	"github.com/reconcilekit/reconcilekit/examples/migration/before"
)

func main() {
	earlier := flag.Bool("before", false, "run the version without reconcilekit")
	flag.Parse()
	setup := after.Setup
	if *earlier {
		setup = before.Setup
	}
	operator.Main(api.AddToScheme, ctrl.Options{}, setup)
}
