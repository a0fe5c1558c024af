package main

import (
	"testing"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/examples/internal/exampletest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestConform(t *testing.T) {
	releases := rig.Cluster().Namespace(t)
	clustertest.Conform(t, rig.Cluster(), clustertest.Operator{
		Setup:   func(mgr ctrl.Manager) error { return setup(mgr, releases) },
		Options: func() ctrl.Options { return options(releases) },
		Parent:  application("web"),
		Changes: []clustertest.Change{{Name: "new image", Patch: `spec: {image: "web:2.0"}`}},
		Strict:  true,
		Samples: exampletest.Samples(),
		Skip:    exampletest.Skip(),
	})
}
