package workloads_test

import (
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestMain(m *testing.M) {
	rig.MainWithControllers(m, "statefulset-controller", "deployment-controller", "replicaset-controller")
}

// fixture has a client whose requests are recorded, as an operator without the rest of the library would.
type fixture struct {
	*rig.Hands
	operator client.Client
	recorder clustertest.Recorder
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{Hands: rig.NewHands(t)}
	var err error
	f.operator, err = client.New(f.recorder.Wrap(f.Cluster.Config()), client.Options{Mapper: f.Client.RESTMapper()})
	rig.Must(t, err)
	rig.Eventually(t, func() error {
		return f.Are(rig.Intact, rig.YAML(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}`))
	})
	return f
}

func (f *fixture) apply(obj *rig.Object) {
	f.T.Helper()
	rig.Must(f.T, f.Client.Apply(f.T.Context(), client.ApplyConfigurationFromUnstructured(f.Placed(obj)), client.FieldOwner("shop"), client.ForceOwnership))
}

func (f *fixture) wantNoWrite() {
	f.T.Helper()
	if writes := f.recorder.Writes(); len(writes) > 0 {
		f.T.Fatalf("wrote %v", writes)
	}
}

func equal(got, want any) error {
	if fmt.Sprint(got) != fmt.Sprint(want) {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

// withPod returns a copy of a workload with that Pod spec.
func withPod(workload *rig.Object, spec string) *rig.Object {
	return rig.Set(workload, "spec.template.spec", rig.YAML("%s", spec).Object)
}
