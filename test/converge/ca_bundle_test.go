package converge_test

import (
	"fmt"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func TestAnInjectedBundleOutlastsItsPlaceholder(t *testing.T) {
	for _, placeholder := range []string{"Cg==", ""} {
		t.Run("placeholder "+placeholder, func(t *testing.T) {
			c := newCase(t)
			c.Options.Apply.NoForce = true
			real, _ := serve(t, convert)
			blank := map[string]any{"url": real["url"], "caBundle": placeholder}
			desired := map[string]*rig.Object{
				"/webhooks/0/clientConfig":              webhook(c, "ValidatingWebhookConfiguration", blank),
				"/spec/conversion/webhook/clientConfig": withConversion(rig.CRD(group(c)), blank),
			}
			for path, obj := range desired {
				c.Parent = c.Create(rig.App(fmt.Sprint("parent-", len(path))))
				c.Converge(obj)
				jsonPatch(c, obj, fmt.Sprintf(`[{op: add, path: %s/caBundle, value: %q}]`, path, real["caBundle"]))
				wantAtRest(c, obj)
				c.Converge(rig.Set(obj, "metadata.labels.new", "label"))
				rig.WantText(t, fmt.Sprint(c.Get(obj)), "new:label", real["caBundle"].(string))
			}
		})
	}
}

// It is not parallel, since a broken API also stops the namespace controller.
func TestAnAPIServicesInjectedBundleOutlastsItsPlaceholder(t *testing.T) {
	c := kitrig.NewSerial(t, func(c *kitrig.Case) {
		c.Unwatched, c.Options.Order.NoWait, c.Options.Apply.NoForce = true, true, true
	})
	// The Service does not exist, so the API server has no address to call.
	api := rig.YAML(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.%s}, spec: {group: %[1]s, version: v1,
  groupPriorityMinimum: 100, versionPriority: 1, caBundle: Cg==, service: {namespace: %s, name: missing}}}`, group(c), c.NS)
	defer c.Delete(api)
	real, _ := serve(t, convert)
	c.Converge(api)
	c.Patch(api, `spec: {caBundle: %q}`, real["caBundle"])
	c.Converge(rig.Set(api, "metadata.labels.new", "label"))
	c.WantField(api, "metadata.labels.new", "label")
	c.WantField(api, "spec.caBundle", real["caBundle"])
}
