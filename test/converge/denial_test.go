package converge_test

import (
	"errors"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestAWebhookThatRefusesAsInvalidIsAskedAgain(t *testing.T) {
	for name, recreates := range map[string]bool{"by default": false, "with Recreate": true} {
		t.Run(name, func(t *testing.T) {
			c := newCase(t)
			c.Options.Recreate = recreates
			c.Converge(rig.ConfigMap("changed"))
			before := c.Get(rig.ConfigMap("changed"))

			var allowed atomic.Bool
			invalid := apierrors.NewInvalid(schema.GroupKind{Kind: "ConfigMap"}, "it",
				field.ErrorList{field.Invalid(field.NewPath("data", "key"), "value", "its class does not exist")})
			clientConfig, _ := serve(t, func(map[string]any) map[string]any {
				return map[string]any{"allowed": allowed.Load(), "status": invalid.ErrStatus}
			})
			hook := webhook(c, "ValidatingWebhookConfiguration", clientConfig)
			first := hook.Object["webhooks"].([]any)[0].(map[string]any)
			first["namespaceSelector"] = rig.YAML(`matchLabels: {kubernetes.io/metadata.name: %s}`, c.NS).Object
			first["rules"] = []any{rig.YAML(`{apiGroups: [""], apiVersions: [v1], resources: [configmaps, secrets], operations: [CREATE, UPDATE]}`).Object}
			c.Create(hook)
			rig.Eventually(t, func() error {
				if c.Client.Create(t.Context(), c.Placed(rig.ConfigMap("probe")), client.DryRunAll) == nil {
					return errors.New("the webhook is not in force yet")
				}
				return nil
			})

			desired := []*rig.Object{rig.Set(rig.ConfigMap("changed"), "data.key", "new"), rig.ConfigMap("created"), rig.Secret("secret")}
			res, _ := c.Sync(desired...)
			rig.Equal(t, "the entries", len(res.Entries), len(desired))
			for _, e := range res.Entries {
				rig.WantError(t, e.Err, `webhook "a.example.com" denied`)
				rig.Equal(t, "permanent: "+e.Err.Error(), report.IsPermanent(e.Err), false)
			}
			allowed.Store(true)
			c.Converge(desired...)
			wantSame(c, before)
		})
	}
}
