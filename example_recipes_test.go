package reconcilekit_test

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit"
)

func ExampleOptions_optionalKinds() {
	var opts reconcilekit.Options
	opts.Apply.OptionalKinds = []schema.GroupKind{{Group: "monitoring.coreos.com", Kind: "ServiceMonitor"}}
	_ = opts
}
