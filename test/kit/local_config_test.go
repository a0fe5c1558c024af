package kit_test

import (
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestLocalConfigIsSkippedAndAMemberThatBecomesItIsReleased(t *testing.T) {
	const local = "config.kubernetes.io/local-config=true"
	c := kitrig.New(t)
	c.Options.Prune.DeleteNamespaces = true
	config, stored, namespace := rig.ConfigMap("config"), rig.ConfigMap("stored"), rig.Namespace(c.NS+"-own")
	tenant := rig.In(namespace.GetName(), rig.Secret("tenant"))
	c.Converge(config, stored, namespace, tenant)

	nameless := rig.With(rig.YAML(`{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}`), local)
	desired := []*rig.Object{rig.With(config, local), rig.With(namespace, local), rig.ConfigMap("new", local), nameless, stored, tenant, rig.Deployment("unready")}
	preview, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(desired...), c.Options)
	rig.Must(t, err)
	for _, res := range []kitResult{preview, pass(t, c.Syncing(desired...))} {
		entry(t, res, report.Kept, config)
		for _, obj := range desired[:4] {
			entry(t, res, report.Skipped, obj)
		}
	}
	c.Want(rig.Gone, desired[2])
	wantReleased(t, c, config)
	wantReleased(t, c, namespace)
	c.MarkReady(desired[6])
	c.Restart()
	c.Converge(desired...)
	wantIdle(t, c, desired...)

	// An earlier release applied such an object, marker and all.
	c.Patch(stored, `metadata: {annotations: {config.kubernetes.io/local-config: "true"}}`)
	c.Finish()
	c.Want(rig.Intact, config, stored, namespace)
}
