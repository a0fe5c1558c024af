package exampletest

import (
	"math"
	"os"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/manifest"
)

// Samples is for clustertest.Operator: one in the short form, and all in the long.
func Samples() int {
	if rig.Soak() {
		return math.MaxInt
	}
	return 1
}

// Skip is for clustertest.Operator: the short form leaves out the checks with the most runs.
func Skip() []clustertest.Check {
	if rig.Soak() {
		return nil
	}
	return []clustertest.Check{clustertest.Crash, clustertest.MissedEvents, clustertest.Reverts}
}

// Read returns the objects in a file of the example's.
func Read(t *testing.T, path string) []client.Object {
	t.Helper()
	objs, err := manifest.ReadFS(os.DirFS("."), path)
	rig.Must(t, err)
	return objs
}
