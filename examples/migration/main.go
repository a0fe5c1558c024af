// Command migration is one operator in three versions: as it first shipped, with
// CreateOrUpdate; with packages apply, waves and prune; and with a Kit.
package main

import (
	"flag"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/reconcilekit/reconcilekit/examples/internal/operator"
	"github.com/reconcilekit/reconcilekit/examples/migration/after"
	"github.com/reconcilekit/reconcilekit/examples/migration/api"
	"github.com/reconcilekit/reconcilekit/examples/migration/before"
	"github.com/reconcilekit/reconcilekit/examples/migration/small"
)

func main() {
	earlier := flag.Bool("before", false, "run the version without reconcilekit")
	middle := flag.Bool("small", false, "run the version with packages apply, waves and prune")
	flag.Parse()
	setup := after.Setup
	switch {
	case *earlier:
		setup = before.Setup
	case *middle:
		setup = small.Setup
	}
	operator.Main(api.AddToScheme, ctrl.Options{}, setup)
}
