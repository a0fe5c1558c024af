package converge_test

import (
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

// storedEarlier is the desired state from which testdata/stored-by-74ce226.yaml was made. Each
// object has something that was sent or compared in another way then. Before it, the workloads
// had the account "old" and the Service had clusterIP: None. The Job "gone" has run, and its TTL has removed it.
func storedEarlier() []*rig.Object {
	const container = `env: [{name: TEXT, value: "a \u0085 b"}], ports: [], resources: {},`
	pod := rig.Field(deployment("", "restartPolicy: Never, volumes: [],", container), podSpec)
	job := func(name string, annotations ...string) *rig.Object {
		return rig.Set(rig.Job(name, "", annotations...), podSpec, pod)
	}
	return []*rig.Object{
		rig.Set(deployment("", "", container), "metadata.name", "dropped"),
		rig.Set(deployment("", `serviceAccountName: "",`, ""), "metadata.name", "emptied"),
		rig.Set(deployment("", `serviceAccount: new,`, ""), "metadata.name", "renamed"),
		job("plain"), job("hook", "run-once=true"), rig.Set(job("gone"), "spec.ttlSecondsAfterFinished", int64(0)),
		service(`ports: [{port: 80}]`),
		rig.Set(rig.ConfigMap("config"), "data.key", "a\u0085b"),
		rig.Set(rig.Widget("widget"), "spec.none", nil),
		rig.YAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: upgrade},
  webhooks: [{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://127.0.0.1:1", caBundle: Cg==}}]}`),
	}
}

func TestAnUpgradeRunsNoJobAndRestartsNoPod(t *testing.T) {
	var stored []*rig.Object
	c := newCase(t, recreate, func(c *kitrig.Case) {
		c.NS, c.Name = "upgrade", "upgrade"
		c.Create(rig.Namespace(c.NS))
		for _, obj := range read(t, "testdata/stored-by-74ce226.yaml") {
			c.Create(obj)
			c.Edit(obj, func(live *rig.Object) { live.SetManagedFields(obj.GetManagedFields()) })
			if obj.GetKind() == "Job" {
				c.MarkReady(obj)
			}
			stored = append(stored, c.Get(obj))
		}
		c.Parent = stored[0]
	})
	desired := storedEarlier()
	if len(stored) != len(desired) {
		t.Fatalf("the fixture has %d objects", len(stored))
	}
	c.Converge(desired...)
	for _, before := range stored[1:] {
		c.WantField(before, "metadata.resourceVersion", before.GetResourceVersion())
	}
	c.Want(rig.Gone, rig.Job("gone", ""))
	// The parent gets its entry in managedFields. The one that differs for good got this apply at each start before, too.
	if writes := c.Recorder.Writes(); len(writes) != 2 || writes[0].Name != "parent" || writes[1].Name != "renamed" {
		t.Errorf("got the writes %v", writes)
	}

	// Nor does a Job run again when only its metadata changes later.
	for i, obj := range desired {
		desired[i] = rig.Set(obj, "metadata.labels.new", "label")
	}
	c.Converge(desired...)
	for _, before := range stored[1:] {
		wantSame(c, before)
	}
	c.Want(rig.Gone, rig.Job("gone", ""))
}
