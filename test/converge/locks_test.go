package converge_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

const shardsSchema = `properties: {shards: {type: integer}, protected: {type: boolean}, note: {type: string}, wipe: {type: boolean}}`

func TestARepairLiftsNobodysLock(t *testing.T) {
	const lower = `{shards: 1}`
	for name, tc := range map[string]struct{ rule, edit, to string }{
		"a rule on the change":                 {`!has(self.protected) || self.shards >= oldSelf.shards`, `{protected: true}`, lower},
		"a rule on the stored object":          {`!has(oldSelf.protected) || self.shards >= oldSelf.shards`, `{protected: true}`, lower},
		"a rule on the value":                  {`!has(self.protected) || self.shards >= 5`, `{protected: true}`, lower},
		"a field that we only now add":         {`!has(self.protected) || !has(self.wipe)`, `{protected: true}`, `{shards: 5, note: ours, wipe: true}`},
		"an edit that took another field":      {`!has(self.protected) || self.shards >= 9`, `{protected: true, shards: 9, note: null}`, `{shards: 5, note: ours}`},
		"a rule against taking our field back": {`!has(self.protected) || has(oldSelf.note) || !has(self.note)`, `{protected: true, note: null}`, `{shards: 5, note: ours}`},
	} {
		for _, on := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", Recreate ", on), func(t *testing.T) {
				c := newCase(t)
				c.Options.Recreate = on
				c.Create(crd(c, version("v1", true, fmt.Sprintf(`%s, x-kubernetes-validations: [{rule: %q, message: it is protected}]`, shardsSchema, tc.rule))))
				first := gadget(c, "v1", `{shards: 5, note: ours}`)
				awaitValid(c, first)
				c.Converge(first)
				c.Patch(first, `spec: %s`, tc.edit)
				before := c.Get(first)
				_, err := c.Sync(gadget(c, "v1", tc.to))
				rig.WantError(t, err, "/gadget", `.spec.protected, which belongs to "hands"`)
				rig.Equal(t, "permanent", report.IsPermanent(err), true)
				c.WantField(first, "metadata.resourceVersion", before.GetResourceVersion())
			})
		}
	}
}

func TestAnObjectThatAPersonMadeImmutableIsNotRecreated(t *testing.T) {
	c := newCase(t, recreate)
	config := rig.ConfigMap("config")
	c.Converge(config)
	c.Patch(config, `immutable: true`)
	before := c.Get(config)
	_, err := c.Sync(rig.Set(config, "data.key", "new"))
	rig.WantError(t, err, "/config", `.immutable, which belongs to "hands"`)
	wantSame(c, before)
}

// lockWith has a webhook refuse as invalid any Deployment of one replica that mentions "locked".
func lockWith(t *testing.T, c *kitrig.Case, operations string) {
	config, _ := serve(t, func(request map[string]any) map[string]any {
		obj := &rig.Object{Object: request["object"].(map[string]any)}
		obj.SetManagedFields(nil)
		if !strings.Contains(fmt.Sprint(obj), "locked") || fmt.Sprint(rig.Field(obj, "spec.replicas")) != "1" {
			return map[string]any{"allowed": true}
		}
		return rig.YAML(`{allowed: false, status: {code: 422, reason: Invalid, details: {causes: [{reason: FieldValueForbidden, field: spec.replicas, message: not now}]}}}`).Object
	})
	jsonPatch(c, c.Create(webhook(c, "ValidatingWebhookConfiguration", config)), fmt.Sprintf(`[
  {op: add, path: /webhooks/0/namespaceSelector, value: {matchLabels: {kubernetes.io/metadata.name: %s}}},
  {op: add, path: /webhooks/0/rules, value: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: %s}]}]`, c.NS, operations))
}

func TestALockOnABuiltInKindStays(t *testing.T) {
	for name, tc := range map[string]struct{ edit, operations, path string }{
		"a label":              {`metadata: {labels: {locked: "yes"}}`, `[CREATE, UPDATE]`, ".metadata.labels.locked"},
		"an annotation":        {`metadata: {annotations: {locked: "yes"}}`, `[CREATE, UPDATE]`, ".metadata.annotations.locked"},
		"a field, for updates": {`spec: {template: {spec: {priorityClassName: locked}}}`, `[UPDATE]`, ".spec.template.spec.priorityClassName"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCase(t, recreate)
			five, one := deployment("replicas: 5,", "", ""), deployment("replicas: 1,", "", "")
			c.Converge(five)
			c.Patch(five, "%s", tc.edit)
			before := c.Get(five)
			lockWith(t, c, tc.operations)
			rig.Eventually(t, func() error {
				if c.Client.Update(t.Context(), rig.Set(before, "spec.replicas", int64(1)), client.DryRunAll) == nil {
					return errors.New("the webhook is not called yet")
				}
				return nil
			})
			_, err := c.Sync(one)
			rig.WantError(t, err, "/web", tc.path)
			c.WantField(five, "metadata.resourceVersion", before.GetResourceVersion())
		})
	}
}

func TestWhatARepairRemovesIsNamedInTheEntryTheLogAndAnEvent(t *testing.T) {
	c := kitrig.New(t, func(c *kitrig.Case) { c.Config.Events = true })
	web := service(httpPort)
	c.Converge(web)
	jsonPatch(c, web, editPort)
	c.Restart()
	var logged string
	ctx := logr.NewContext(t.Context(), funcr.New(func(_, line string) { logged += line }, funcr.Options{}))
	res, err := c.Kit.Sync(ctx, c.Get(c.Parent), kitrig.Objects(web), c.Options)
	rig.Must(t, err)
	const removed = "spec.ports[port=81"
	rig.WantText(t, fmt.Sprint(res.Entries[0].Diff), "- "+removed)
	rig.WantText(t, logged, removed)
	rig.Eventually(t, func() error {
		var events eventsv1.EventList
		rig.Must(t, c.Client.List(t.Context(), &events, client.InNamespace(c.NS)))
		if !slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool { return strings.Contains(e.Note, removed) }) {
			return fmt.Errorf("the events are %v", events.Items)
		}
		return nil
	})
}
