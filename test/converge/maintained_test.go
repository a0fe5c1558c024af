package converge_test

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

const revision = "deployment.kubernetes.io/revision"

// exported returns objects as they are read from a cluster, with what Kubernetes maintains in them.
func exported(c *kitrig.Case) (web, daemons, role *rig.Object) {
	web = rig.With(deployment("", "", ""), revision+"=7")
	daemons = rig.Set(deployment("", "", ""), "kind", "DaemonSet")
	daemons.SetAnnotations(map[string]string{"deprecated.daemonset.template.generation": "7"})
	role = rig.Set(rig.ClusterRole(c.NS), "aggregationRule", rig.YAML(`clusterRoleSelectors: [{matchLabels: {feeds: %s}}]`, c.NS).Object)
	return web, daemons, role
}

func TestWhatKubernetesMaintainsIsNotFoughtOver(t *testing.T) {
	c := newCase(t)
	web, daemons, role := exported(c)
	c.Converge(web, daemons, role)
	rig.Equal(t, "the revision of a new Deployment", c.Get(web).GetAnnotations()[revision], "")
	// These two writes stand for the controllers'. The DaemonSet's annotation is the API server's own work.
	c.PatchStatus(web, `metadata: {annotations: {%s: "1"}}`, revision)
	c.Patch(role, `rules: null`)
	wantAtRest(c, web, daemons, role)

	c.Converge(rig.Set(web, "spec.replicas", int64(3)), daemons, role)
	rig.Equal(t, "the revision after a change", c.Get(web).GetAnnotations()[revision], "1")
}

func TestAnUpgradeDoesNotRemoveAMaintainedFieldThatWasApplied(t *testing.T) {
	c := newCase(t)
	web, _, role := exported(c)
	digest := func(desired *rig.Object) string {
		c.Converge(desired)
		return c.Get(desired).GetAnnotations()["reconcilekit.io/applied"]
	}
	if digest(deployment("", "", "")) == digest(web) {
		t.Fatal("the annotation does not count in the digest, as it does in those that earlier releases stored")
	}
	// Those releases also sent it.
	applied := &rig.Object{Object: fields.Applied(c.Get(web).Object, c.Name)}
	applied.SetGroupVersionKind(web.GroupVersionKind())
	applied.SetName(web.GetName())
	earlier := client.ApplyConfigurationFromUnstructured(c.Placed(rig.With(applied, revision+"=7")))
	rig.Must(t, c.Client.Apply(t.Context(), earlier, client.FieldOwner(c.Name)))
	c.Restart()
	wantAtRest(c, web)

	c.PatchStatus(web, `metadata: {annotations: {%s: "8"}}`, revision)
	wantAtRest(c, web)

	// The rules of a ClusterRole are ours again once it is not aggregated.
	c.Converge(web, role)
	c.Converge(web, rig.ClusterRole(role.GetName()))
	c.WantField(role, "rules", rig.Field(role, "rules"))
}
