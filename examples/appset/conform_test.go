package main

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/examples/internal/exampletest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestConform(t *testing.T) {
	sample := exampletest.Read(t, "config/sample.yaml")
	clustertest.Conform(t, rig.Cluster(), clustertest.Operator{
		Setup:  setup,
		Given:  sample[:1],
		Parent: sample[1],
		Changes: []clustertest.Change{
			{Name: "swap an entry", Patch: `spec: {entries: [{name: canary, version: "1.2"}]}`},
			{Name: "edit the regions", Do: func(ctx context.Context, c client.Client, namespace string) error {
				return c.Update(ctx, &corev1.ConfigMap{
					ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "regions"},
					Data:       map[string]string{"entries": `[{name: eu, version: "1.1"}]`},
				})
			}},
		},
		Strict:  true,
		Samples: exampletest.Samples(),
		Skip:    exampletest.Skip(),
	})
}
