package converge_test

import (
	"fmt"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestTextIsStoredExactly(t *testing.T) {
	c := newCase(t)
	config := rig.ConfigMap("config")
	data := map[string]any{"spaced": "a \u0085 b"}
	for _, r := range []rune{0, '\t', '\r', 0x1b, 0x7f, 0x80, 0x85, 0x9f, 0xa0, 0x2028, 0x2029, 0xfeff, 0xfffd, 0xfffe, 0xffff, 0x1f600, 0x10ffff} {
		data[fmt.Sprintf("%x", r)] = "a" + string(r) + "b"
	}
	c.Converge(rig.Set(config, "data", map[string]any{"85": "a b"}))
	config = rig.Set(config, "data", data)
	c.Converge(config)
	c.WantField(config, "data", data)
	wantAtRest(c, config)
}

func TestANullIsTakenAsACreateTakesIt(t *testing.T) {
	c := newCase(t, recreate)
	c.Create(crd(c, version("v1", true, `properties: {text: {type: string}, kept: {type: string, nullable: true}, mode: {type: string, default: auto},
  list: {type: array, items: {type: object, properties: {id: {type: integer}}}}, block: {type: object, properties: {id: {type: integer}}},
  tags: {type: object, additionalProperties: {type: string}}}`)))
	nulls := gadget(c, "v1", `{text: null, kept: null, mode: null, list: [{id: 1}, {id: null}], block: null, tags: {a.b/c: null, d: e}}`)
	awaitValid(c, nulls)
	want := c.Create(rig.Set(nulls, "metadata.name", "created")).Object["spec"]
	if got := preview(c, nulls).Action; got != report.Created {
		t.Errorf("the preview says %s", got)
	}
	c.Converge(nulls)
	c.WantField(nulls, "spec", want)
	wantAtRest(c, nulls)

	before := c.Get(nulls)
	c.Converge(gadget(c, "v1", `{text: a, kept: b, mode: c, block: {id: 1}, tags: {a.b/c: x}}`))
	c.Converge(nulls)
	c.WantField(nulls, "spec", want)
	wantSame(c, before)
	wantAtRest(c, nulls)
}

func TestOfTwoVariablesWithOneNameTheLastCounts(t *testing.T) {
	c := newCase(t)
	twice := deployment("", "", `env: [{name: A, value: first}, {name: B, value: b}, {name: A, value: last}, {name: C, value: "$(A)"}],`)
	c.Converge(twice)
	rig.WantText(t, fmt.Sprint(rig.Field(c.Get(twice), podSpec)), "env:[map[name:B value:b] map[name:A value:last] map[name:C value:$(A)]]")
	wantAtRest(c, twice)

	// B would lose its value with the first A.
	_, err := c.Sync(deployment("", "", `env: [{name: A, value: first}, {name: B, value: "$(A)"}, {name: A, value: last}],`))
	rig.WantError(t, err, "/web", ".env", `duplicate entries for key [name="A"]`)
	if !report.IsPermanent(err) {
		t.Errorf("%v is not permanent", err)
	}
}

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
