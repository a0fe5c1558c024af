package kit_test

import (
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

// rewriteAtCreation has a webhook give the key of each new ConfigMap and Secret another value.
func rewriteAtCreation(t *testing.T, c *kitrig.Case) {
	t.Helper()
	admit(t, c, func(req *admissionv1.AdmissionRequest) (string, string) {
		if req.Operation != admissionv1.Create {
			return "", ""
		}
		return `[{"op": "replace", "path": "/data/key", "value": "cmV3cml0dGVu"}]`, ""
	})
}

func TestAnEditIsPutBackThoughAWebhookRewroteAnImmutableField(t *testing.T) {
	c := kitrig.New(t)
	rewriteAtCreation(t, c)
	c.Options.Recreate = true
	for _, obj := range []*rig.Object{rig.ConfigMap("sealed"), rig.Secret("sealed")} {
		sealed := rig.Set(rig.Set(obj, "immutable", true), "metadata.labels.tier", "ours")
		c.Converge(sealed)
		before := c.Get(sealed)
		c.Patch(sealed, `metadata: {labels: {tier: theirs}}`)
		c.Until(c.Syncing(sealed), field(c, sealed, "metadata.labels.tier", "ours"))
		wantSameUID(t, c, before)
		c.WantField(sealed, "data.key", "cmV3cml0dGVu")
		wantIdle(t, c, sealed)
	}
}

func TestAnImmutableSecretThatAWebhookRewroteIsNotRecreatedAfterARestart(t *testing.T) {
	c := kitrig.New(t)
	rewriteAtCreation(t, c)
	c.Options.Recreate = true
	sealed := rig.Set(rig.Set(rig.Secret("sealed"), "immutable", true), "stringData.other", "1")
	c.Converge(sealed)
	before := c.Get(sealed)
	c.Restart()
	c.Converge(sealed)
	wantSameUID(t, c, before)
	wantIdle(t, c, sealed)

	entry(t, c.Converge(rig.Set(sealed, "stringData.other", "2")), report.Recreated, sealed)
}
