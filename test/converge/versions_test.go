package converge_test

import (
	"errors"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/prune"
)

const (
	sized     = `properties: {size: {type: integer}, old: {type: string}, note: {type: string}}`
	defaulted = `properties: {size: {type: integer}, old: {type: string}, note: {type: string}, mode: {type: string, default: auto}}`
)

// convert is a conversion webhook for versions that differ only in name.
func convert(request map[string]any) map[string]any {
	for _, obj := range request["objects"].([]any) {
		obj.(map[string]any)["apiVersion"] = request["desiredAPIVersion"]
	}
	return map[string]any{"convertedObjects": request["objects"], "result": map[string]any{"status": "Success"}}
}

func withConversion(crd *rig.Object, clientConfig map[string]any) *rig.Object {
	return rig.Set(crd, "spec.conversion", map[string]any{"strategy": "Webhook",
		"webhook": map[string]any{"conversionReviewVersions": []any{"v1"}, "clientConfig": clientConfig}})
}

func setVersions(c *kitrig.Case, versions ...any) {
	c.Edit(crd(c), func(live *rig.Object) { live.Object = rig.Set(live, "spec.versions", versions).Object })
}

// wantMovedToV2 takes a member that was applied as v1 and edited as v1.
func wantMovedToV2(c *kitrig.Case, before *rig.Object) {
	c.T.Helper()
	next := gadget(c, "v2", `{size: 2}`)
	before.SetAPIVersion(next.GetAPIVersion())
	rig.WantText(c.T, fmt.Sprint(preview(c, next).Diff), "~ spec.size: 1 -> 2", "- spec.old")
	sync(c, next)
	wantSame(c, before)
	wantSpec(c, next, map[string]string{".size": "2", ".old": "", ".note": "theirs"})
	wantAtRest(c, next)
}

func appliedAsV1(c *kitrig.Case, versions ...any) *rig.Object {
	c.Create(crd(c, versions...))
	first := gadget(c, "v1", `{size: 1, old: x}`)
	awaitValid(c, first)
	c.Converge(first)
	c.Patch(first, `spec: {note: theirs}`)
	return c.Get(first)
}

func TestAppliesGoOnOnceTheCRDHasDroppedTheirVersion(t *testing.T) {
	c := newCase(t, recreate)
	before := appliedAsV1(c, version("v1", false, sized), version("v2", true, sized))
	setVersions(c, version("v2", true, sized))
	rig.Eventually(t, func() error {
		if c.Find(before) != nil {
			return errors.New("v1 is still served")
		}
		return nil
	})
	wantMovedToV2(c, before)
}

func TestAppliesGoOnInAVersionWithANewDefault(t *testing.T) {
	c := newCase(t, recreate)
	before := appliedAsV1(c, version("v1", false, sized), version("v2", true, defaulted))
	wantMovedToV2(c, before)
	wantSpec(c, before, map[string]string{".mode": "auto"})
}

func TestATakeoverFromAVersionWithoutTheNewDefaultKeepsAllOwners(t *testing.T) {
	c := newCase(t)
	c.Options.Apply.Adopt, c.Options.Apply.Takeover.Managers = true, []string{"first"}
	c.Create(crd(c, version("v1", false, sized), version("v2", true, defaulted)))
	old, next := c.Placed(gadget(c, "v1", `{size: 1, old: x}`)), gadget(c, "v2", `{size: 2}`)
	awaitValid(c, old)
	rig.Must(t, c.Cluster.Client().Create(t.Context(), old, client.FieldOwner("first")))
	c.Patch(old, `spec: {note: theirs}`)
	c.Converge(next)
	wantSpec(c, next, map[string]string{".size": "2", ".old": "", ".note": "theirs"})
}

func TestATakeoverFromAnotherVersionAlwaysEndsTheSame(t *testing.T) {
	c := newCase(t)
	c.Options.Apply.Adopt, c.Options.Apply.Takeover.Managers = true, []string{"first", "second"}
	var desired []*rig.Object
	for i := range 50 {
		widget := rig.Widget(fmt.Sprint("widget-", i))
		old := c.Placed(rig.Set(widget, "spec.first", "x"))
		rig.Must(t, c.Cluster.Client().Create(t.Context(), old, client.FieldOwner("first")))
		old = rig.Set(old, "spec.second", "x")
		old.SetAPIVersion("test.reconcilekit.io/v2")
		rig.Must(t, c.Cluster.Client().Update(t.Context(), old, client.FieldOwner("second")))
		desired = append(desired, rig.Set(widget, "apiVersion", old.GetAPIVersion()))
	}
	c.Converge(desired...)
	for _, widget := range desired {
		c.WantField(widget, "spec", map[string]any{"size": 1})
	}
}

func TestATakeoverDropsAFieldThatHasAnotherNameInTheDesiredVersion(t *testing.T) {
	c := newCase(t)
	config, _ := serve(t, func(request map[string]any) map[string]any {
		from, to := "old", "note"
		if request["desiredAPIVersion"] == group(c)+"/v1" {
			from, to = to, from
		}
		for _, obj := range request["objects"].([]any) {
			if spec, _ := obj.(map[string]any)["spec"].(map[string]any); spec[from] != nil {
				spec[to] = spec[from]
				delete(spec, from)
			}
		}
		return convert(request)
	})
	c.Create(withConversion(crd(c, version("v1", true, sized), version("v2", false, sized)), config))
	old, next := c.Placed(gadget(c, "v1", `{size: 1, old: x}`)), gadget(c, "v2", `{size: 2}`)
	awaitValid(c, next)
	rig.Must(t, c.Cluster.Client().Create(t.Context(), old, client.FieldOwner("first")))
	c.Options.Apply.Adopt = true
	c.Converge(next)
	c.WantField(next, "spec.note", "x")
	c.Options.Apply.Takeover.Managers = []string{"first"}
	c.Converge(next)
	c.WantField(next, "spec", map[string]any{"size": 2})
	c.Delete(crd(c))
}

func TestTeardownFinishesWhileTheConversionWebhookIsDown(t *testing.T) {
	// A list can outlive the webhook, as the server may answer it from its cache.
	for _, when := range []string{"in the same process", "in a new one", "with no watch", "after the list"} {
		t.Run(when, func(t *testing.T) {
			c := kitrig.New(t, func(c *kitrig.Case) { c.Unwatched = when == "with no watch" })
			config, server := serve(t, convert)
			c.Create(withConversion(crd(c, version("v1", true, sized), version("v2", false, sized)), config))
			member := gadget(c, "v2", `{size: 1}`)
			awaitValid(c, member)
			c.Converge(member, rig.With(rig.Set(member, "metadata.name", "kept"), "keep=always"))
			if when == "after the list" {
				c.Inject(func(req clustertest.Request, _ func() error) error {
					if req.Resource == "gadgets" && req.IsWrite() {
						server.Close()
					}
					return nil
				})
			} else {
				server.Close()
			}
			if when != "in the same process" {
				c.Restart()
			}
			c.Finish()
			stored := gadget(c, "v1", "{}")
			c.Want(rig.Gone, stored)
			c.WantField(rig.Set(stored, "metadata.name", "kept"), "metadata.labels", nil)
			c.Delete(crd(c))
		})
	}
}

func TestOwnedPrunesThroughTheStorageVersionWhileTheConversionWebhookIsDown(t *testing.T) {
	c := newCase(t)
	config, server := serve(t, convert)
	server.Close()
	definition := c.Create(withConversion(crd(c, version("v1", true, sized), version("v2", false, sized)), config))
	defer c.Delete(definition)
	parent, child := c.Get(c.Parent), c.Placed(gadget(c, "v1", `{size: 1}`))
	rig.Must(t, controllerutil.SetControllerReference(parent, child, c.Client.Scheme()))
	awaitValid(c, child)
	c.Create(child)
	pruneAs := func(version string) error {
		kind := &unstructured.UnstructuredList{}
		kind.SetAPIVersion(group(c) + "/" + version)
		kind.SetKind("GadgetList")
		_, err := prune.Owned(t.Context(), c.Client, parent, rig.List(rig.ConfigMap("wanted")), []client.ObjectList{kind}, prune.Options{})
		return err
	}

	rig.WantError(t, pruneAs("v2"), "listing its children", "conversion webhook")
	c.Want(rig.Intact, child)
	rig.Must(t, pruneAs("v1"))
	c.Want(rig.Gone, child)
}
