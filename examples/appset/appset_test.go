package main

import (
	"regexp"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/internal/exampletest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/prune"
)

func TestMain(m *testing.M) { exampletest.Main(m, main, addTypes) }

// The objects of the sample.
var (
	shop            = rig.YAML(`{apiVersion: appset.example.com/v1, kind: AppSet, metadata: {name: shop}}`)
	regions         = rig.ConfigMap("regions")
	staging, eu, us = app("shop-staging"), app("shop-eu"), app("shop-us")
)

func app(name string) *rig.Object {
	return rig.YAML(`{apiVersion: appset.example.com/v1, kind: App, metadata: {name: %q}, spec: {data: {by: hand}}}`, name)
}

func deployed(app *rig.Object) *rig.Object { return rig.ConfigMap(app.GetName()) }

func TestAppSet(t *testing.T) {
	exampletest.Start(t)
	// Each case starts from the sample, fully rolled out, in a namespace of its own.
	run := func(name string, test func(*testing.T, *rig.Hands)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := exampletest.ApplySample(t)
			exampletest.AwaitCondition(h, shop, "Ready=True")
			exampletest.Await(h, rig.Intact, deployed(staging), deployed(eu), deployed(us))
			test(t, h)
		})
	}

	run("each entry has a child with a finalizer and a native owner", func(t *testing.T, h *rig.Hands) {
		h.WantField(staging, "spec.data", map[string]string{"host": "staging.shop.example.com", "image": "shop:1.1"})
		h.WantField(deployed(eu), "data", map[string]string{"host": "eu.shop.example.com", "image": "shop:1.0"})
		for _, child := range []*rig.Object{staging, eu, us} {
			if live := h.Get(child); !metav1.IsControlledBy(live, h.Get(shop)) || !slices.Contains(live.GetFinalizers(), undeploy) {
				t.Errorf("App %s has the owners %v and the finalizers %v", live.GetName(), live.GetOwnerReferences(), live.GetFinalizers())
			}
		}
	})

	run("children follow the list", func(_ *testing.T, h *rig.Hands) {
		uid := h.Get(eu).GetUID()
		h.Patch(regions, `data: {entries: '[{name: eu, version: v2}, {name: asia, version: v2}]'}`)
		exampletest.AwaitField(h, deployed(eu), "data.image", "shop:v2")
		exampletest.AwaitField(h, deployed(app("shop-asia")), "data.image", "shop:v2")
		exampletest.Await(h, rig.Gone, us)
		h.Want(rig.Gone, deployed(us))
		h.WantField(eu, "metadata.uid", uid)

		h.Patch(shop, `spec: {entries: null}`)
		exampletest.Await(h, rig.Gone, staging, deployed(staging))
		exampletest.AwaitCondition(h, shop, "Ready=True")
	})

	run("an edited child is put right", func(_ *testing.T, h *rig.Hands) {
		h.Patch(eu, `spec: {data: {image: other}}`)
		exampletest.AwaitField(h, eu, "spec.data.image", "shop:1.0")
	})

	run("a child that is slow to go shows in the condition", func(_ *testing.T, h *rig.Hands) {
		h.Hold(staging)
		h.Patch(shop, `spec: {entries: null}`)
		exampletest.AwaitCondition(h, shop, "Ready=False Waiting", "shop-staging", rig.HoldFinalizer)
		h.Unhold(staging)
		exampletest.AwaitCondition(h, shop, "Ready=True")
	})

	for _, policy := range []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground} {
		run("the garbage collector removes children with the parent in the "+string(policy), func(_ *testing.T, h *rig.Hands) {
			h.WantField(shop, "metadata.finalizers", nil)
			h.Delete(shop, client.PropagationPolicy(policy))
			exampletest.Await(h, rig.Gone, shop, staging, eu, us, deployed(staging), deployed(eu), deployed(us))
		})
	}

	run("a failed generator deletes nothing", func(_ *testing.T, h *rig.Hands) {
		fails := func(why string) {
			exampletest.AwaitCondition(h, shop, "Ready=False Failed", why)
			h.Want(rig.Intact, staging, eu, us)
		}
		h.Patch(regions, `data: {entries: '[{name: eu, version: v2}, {name: asia}]'}`)
		fails(`entry "asia" has no value for ${version}`)
		h.Patch(regions, `data: {entries: '[{name: staging, version: v2}]'}`)
		fails("entry 2 needs a name of its own")
		h.Patch(regions, `data: {entries: '[{name: eu'}`)
		fails("YAML")
		h.Patch(regions, `data: {entries: null}`)
		fails("missing or blank")
		h.Delete(regions)
		fails("not found")

		h.Create(rig.Set(regions, "data.entries", "[{name: eu, version: v2}]"))
		exampletest.Await(h, rig.Gone, us)
	})

	run("an empty list must be meant", func(_ *testing.T, h *rig.Hands) {
		h.Patch(shop, `spec: {entries: null, entriesFrom: null}`)
		exampletest.AwaitCondition(h, shop, "Ready=False Failed", "empty")
		h.Want(rig.Intact, staging, eu, us)
		h.Patch(shop, `spec: {allowEmpty: true}`)
		exampletest.Await(h, rig.Gone, staging, eu, us)
	})

	run("one entry is dropped without cascading", func(_ *testing.T, h *rig.Hands) {
		h.Patch(us, `metadata: {annotations: {%s: "true"}}`, prune.SkipFinalizersAnnotation)
		h.Patch(regions, `data: {entries: '[]'}`)
		exampletest.Await(h, rig.Gone, eu, us)
		h.Want(rig.Gone, deployed(eu))
		h.Want(rig.Intact, deployed(us))
	})

	run("what others made is neither taken nor pruned", func(_ *testing.T, h *rig.Hands) {
		stranger := h.Create(app("shop-dev"))
		h.Patch(shop, `spec: {entries: [{name: dev, version: v2}]}`)
		exampletest.AwaitCondition(h, shop, "Ready=False Failed", "shop-dev", "does not belong")
		h.Patch(shop, `spec: {entries: null}`)
		exampletest.AwaitCondition(h, shop, "Ready=True")
		h.WantField(stranger, "metadata.resourceVersion", stranger.GetResourceVersion())
	})
}

func TestEachWriteIsLoggedOnceWithItsAction(t *testing.T) {
	stop := exampletest.Start(t)
	h := exampletest.ApplySample(t)
	exampletest.Await(h, rig.Intact, deployed(eu))
	h.Patch(regions, `data: {entries: '[{name: eu, version: v2}]'}`)
	exampletest.AwaitField(h, deployed(eu), "data.image", "shop:v2")
	// Each controller has one worker, so by now both have logged the change above.
	h.Patch(shop, `spec: {entries: [{name: last, version: v2}]}`)
	exampletest.Await(h, rig.Intact, deployed(app("shop-last")))

	var got []string
	for _, match := range regexp.MustCompile(`msg="Wrote (\w+)".* action=(\w+) object=`+h.NS+`/shop-eu\n`).FindAllStringSubmatch(stop(), -1) {
		got = append(got, match[1]+" "+match[2])
	}
	slices.Sort(got)
	if want := []string{"App created", "App updated", "ConfigMap created", "ConfigMap updated"}; !slices.Equal(got, want) {
		t.Errorf("logged %q, want %q", got, want)
	}
}
