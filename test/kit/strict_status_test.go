package kit_test

import (
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func TestFinishWritesTheConditionUnderStrictValidationThoughTheSchemaLacksTheGeneration(t *testing.T) {
	for name, inCondition := range map[string]string{"in the status": `observedGeneration: {type: integer}`, "in conditions too": ""} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, unwatched, func(c *kitrig.Case) {
				group := c.NS + ".example.com"
				c.Create(rig.Set(rig.CRD(group), "spec.versions", []any{rig.YAML(`{name: v1, served: true, storage: true, subresources: {status: {}},
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}},
    status: {type: object, properties: {conditions: {type: array, items: {type: object, properties: {type: &text {type: string},
      status: *text, reason: *text, message: *text, lastTransitionTime: *text, %s}}}}}}}}}`, inCondition).Object}))
				c.Parent = c.Placed(rig.Gadget(group, "parent"))
				rig.Eventually(t, func() error { return c.Client.Create(t.Context(), c.Parent) })
			})
			home, err := cluster.New(c.Recorder.Wrap(c.REST), func(o *cluster.Options) {
				o.NewClient = func(cfg *rest.Config, opts client.Options) (client.Client, error) {
					plain, err := client.New(cfg, opts)
					return client.WithFieldValidation(plain, "Strict"), err
				}
			})
			rig.Must(t, err)
			c.Kit, err = reconcilekit.New(home, c.Name, reconcilekit.Config{})
			rig.Must(t, err)

			for _, requests := range []int{2, 0} {
				result, err := finished(c, nil, rig.ConfigMap("a"))
				wantFinish(t, c, requests, result, err)
				rig.Equal(t, "Ready", readyCondition(c)["status"], "True")
			}
			_, err = finished(c, func(parent *rig.Object) { parent.Object = rig.Set(parent, "status.typo", "x").Object }, rig.ConfigMap("a"))
			rig.WantError(t, err, `unknown field "status.typo"`)
		})
	}
}
