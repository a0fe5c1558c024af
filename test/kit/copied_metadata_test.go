package kit_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestCopyableMetadataLeavesOutWhatToolsPutOnTheParent(t *testing.T) {
	c := kitrig.New(t, unwatched, noWait)
	outer := c.Parent
	inner := rig.YAML(`{apiVersion: test.reconcilekit.io/v1, kind: App, spec: {}, metadata: {name: inner,
  labels: {team: shop, app.kubernetes.io/part-of: shop, app.kubernetes.io/managed-by: Helm, app.kubernetes.io/instance: shop, helm.sh/chart: shop-1,
    kustomize.toolkit.fluxcd.io/name: apps, helm.toolkit.fluxcd.io/name: shop, argocd.argoproj.io/instance: shop},
  annotations: {example.com/contact: me, myhelm.sh/note: mine, helm.sh/resource-policy: keep, meta.helm.sh/release-name: shop, reconcilekit.io/wave: "3",
    argocd.argoproj.io/tracking-id: x, argocd.argoproj.io/sync-wave: "2", config.k8s.io/owning-inventory: x}}}`)
	c.Converge(inner)
	c.Patch(inner, `metadata: {annotations: {helm.sh/hook: pre-delete, config.kubernetes.io/depends-on: /Namespace/x, kubectl.kubernetes.io/last-applied-configuration: "{}"}}`)

	c.Parent = inner
	render := func() *rig.Object {
		labels, annotations := reconcilekit.CopyableMetadata(c.Get(inner))
		if !maps.Equal(labels, map[string]string{"team": "shop", "app.kubernetes.io/part-of": "shop"}) ||
			!maps.Equal(annotations, map[string]string{"example.com/contact": "me", "myhelm.sh/note": "mine"}) {
			t.Fatalf("got the labels %v and the annotations %v", labels, annotations)
		}
		web := rig.Deployment("web")
		web.SetLabels(labels)
		web.SetAnnotations(annotations)
		return rig.Set(web, "spec.template.metadata.annotations", rig.Field(web, "metadata.annotations"))
	}
	c.Converge(render())
	c.Parent = outer
	c.Converge(rig.Set(inner, "spec.size", int64(2))) // which changes the digest that the outer set keeps on it
	c.Parent = inner
	c.Converge(render())
	c.WantField(render(), "metadata.generation", 1)
	c.Finish()
	c.Want(rig.Gone, rig.Deployment("web"))
}

func TestAMessageSaysWhenTheKeyBehindItIsOnTheParentToo(t *testing.T) {
	c := kitrig.New(t, unwatched)
	for _, pair := range []string{"helm.sh/hook=pre-delete", "config.kubernetes.io/depends-on=/Namespace/x", "reconcilekit.io/stage=app",
		"reconcilekit.io/run-once=true", "reconcilekit.io/paused=true"} {
		key, value, _ := strings.Cut(pair, "=")
		for _, onParent := range []bool{false, true} {
			if onParent {
				c.Patch(c.Parent, `metadata: {annotations: {%s: %q}}`, key, value)
			}
			res, _ := c.Sync(rig.ConfigMap("child", pair)) // the condition has the error
			if message := res.Condition().Message; res.Done() || strings.Contains(message, "the parent has "+key+" too") != onParent {
				t.Errorf("with %s, on the parent too: %v: got %q", pair, onParent, message)
			}
		}
	}
	child := rig.ConfigMap("child", "helm.sh/resource-policy=keep")
	c.Patch(c.Parent, `metadata: {annotations: {helm.sh/resource-policy: keep}}`)
	c.Converge(child)
	rig.WantText(t, entry(t, c.Finish(), report.Kept, child).Message, "the parent has helm.sh/resource-policy too")
}
