package main

import (
	"context"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/examples/bundle/internal/operator"
	"github.com/reconcilekit/reconcilekit/examples/internal/exampletest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestConform(t *testing.T) {
	scheme := runtime.NewScheme()
	operator.AddToScheme(scheme)
	rig.Must(t, clientgoscheme.AddToScheme(scheme))
	clustertest.Conform(t, rig.Cluster(), clustertest.Operator{
		Setup:   func(mgr manager.Manager) error { return operator.Setup(mgr, reconcilekit.Config{}) },
		Options: func() manager.Options { return manager.Options{Scheme: scheme} },
		Parent:  exampletest.Read(t, "sample.yaml")[0],
		Changes: []clustertest.Change{{Name: "change one and drop two", Do: func(ctx context.Context, c client.Client, namespace string) error {
			return c.Patch(ctx, rig.In(namespace, shop), client.RawPatch(types.JSONPatchType, []byte(`[
				{"op": "replace", "path": "/spec/resources/0/data/currency", "value": "USD"},
				{"op": "remove", "path": "/spec/resources/3"},
				{"op": "remove", "path": "/spec/resources/1"}]`)))
		}}},
		Strict:  true,
		Samples: exampletest.Samples(),
		Skip:    exampletest.Skip(),
	})
}
