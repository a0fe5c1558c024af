package dryrun_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/reconcilekit/reconcilekit/internal/dryrun"
)

func TestAWitnessSeesADryRunThatTheClientAdds(t *testing.T) {
	obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "a"}}
	for _, dry := range []bool{false, true} {
		var c client.Client = fake.NewClientBuilder().WithObjects(obj.DeepCopy()).Build()
		if dry {
			c = client.NewDryRunClient(c)
		}
		var patched, deleted, unused dryrun.Witness
		if err := c.Patch(t.Context(), obj.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{}`)), &patched); err != nil {
			t.Fatal(err)
		}
		if err := c.Delete(t.Context(), obj.DeepCopy(), &deleted); err != nil {
			t.Fatal(err)
		}
		if patched.Saw() != dry || deleted.Saw() != dry || unused.Saw() {
			t.Errorf("dry run is %v; seen in a patch %v, in a delete %v, in no write %v", dry, patched.Saw(), deleted.Saw(), unused.Saw())
		}
	}
}
