package main

import (
	"testing"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/examples/internal/exampletest"
	"github.com/reconcilekit/reconcilekit/examples/migration/after"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

const restartStamp = "spec.template.metadata.annotations[restart.reconcilekit.io/stamp]"

func TestConform(t *testing.T) {
	clustertest.Conform(t, rig.Cluster(), clustertest.Operator{
		Setup:  after.Setup,
		Parent: exampletest.Read(t, "config/sample.yaml")[0],
		Changes: []clustertest.Change{
			{Name: "reconfigure and drop metrics", Patch: `spec: {config: "max_connections = 200", replicas: 2, metrics: false}`},
		},
		Ignore: []clustertest.Exception{
			// A new password would not open the data, so a lost Secret is reported and not replaced.
			{Check: clustertest.Drift, Kind: "Secret"},
			// It also stays after the Database, as the volumes do.
			{Check: clustertest.Leaks, Kind: "Secret"},
			// A StatefulSet that is created after the change has no Pod to restart.
			{Check: clustertest.Crash, Kind: "StatefulSet", Field: restartStamp},
			{Check: clustertest.MissedEvents, Kind: "StatefulSet", Field: restartStamp},
		},
		Strict:  true,
		Samples: exampletest.Samples(),
		Skip:    exampletest.Skip(),
	})
}
