package kit_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/ownerref"
	"github.com/reconcilekit/reconcilekit/report"
)

const fixture = "testdata/format-v1.yaml"

// The desired state from which the fixture was made. Its Job has run and is gone.
var (
	v1Config  = rig.ConfigMap("config", "stage=base")
	v1Secret  = rig.Secret("password", "stage=base", "generate=1")
	v1Job     = rig.Set(rig.Job("migrate", "migrate:1", "stage=base", "wave=1"), "spec.ttlSecondsAfterFinished", int64(0))
	v1Role    = rig.ClusterRole("format-v1", "stage=app")
	v1Home    = rig.Namespace("format-v1-own", "stage=base")
	v1Widget  = rig.In("format-v1-own", rig.Widget("widget", "stage=app"))
	v1Retired = rig.ConfigMap("retired", "stage=retired")
	v1Kept    = rig.In("format-v1-own", rig.ConfigMap("kept", "stage=base", "keep=always"))
	v1Named   = rig.ConfigMap("named")
	v1Child   = rig.In("format-v1-own", rig.Secret("child"))
)

func v1Options(c *kitrig.Case) {
	c.NS, c.Name = "format-v1", "format-v1"
	c.Options.Prune.DeleteNamespaces = true
	c.Options.Order.Stages = []string{"base", "app"}
	c.Options.Generate = func(context.Context, client.Object) (map[string][]byte, error) {
		return nil, errors.New("the receipt was not read")
	}
}

func TestWhatFormatVersion1StoredIsSyncedPrunedAndTornDown(t *testing.T) {
	c := kitrig.New(t, v1Options, func(c *kitrig.Case) {
		stored, err := os.ReadFile(fixture)
		rig.Must(t, err)
		c.Create(rig.Namespace(c.NS))
		// Package manifest would drop the managedFields, which are part of what is stored.
		for _, document := range strings.Split(string(stored), "\n---\n")[1:] {
			obj := rig.YAML("%s", document)
			c.Create(obj)
			c.Edit(obj, func(live *rig.Object) { live.SetManagedFields(obj.GetManagedFields()) })
		}
		c.Parent = c.Get(c.Parent)
	})
	if owners := (ownerref.Owners{Client: c.Client}); !owners.Has(c.Parent, c.Get(v1Child)) {
		t.Error("the owner annotation is not read")
	}
	secret := c.Get(v1Secret)
	c.Converge(v1Config, v1Secret, v1Job, v1Role, v1Home, v1Widget)
	c.Want(rig.Gone, v1Job, v1Retired)
	c.WantField(v1Secret, "data", rig.Field(secret, "data"))
	for _, r := range c.Recorder.Writes() {
		if r.Verb == "apply" {
			t.Errorf("what was stored was not recognized: %v", r)
		}
	}

	c.Delete(c.Parent)
	res := c.Until(c.Teardown, kitrig.Done)
	wantNames(t, names(c, "delete")[:3], "retired", "widget", "format-v1")
	rig.WantText(t, entry(t, res, report.Kept, v1Home).Message, "ConfigMap kept")
	c.Want(rig.Gone, v1Config, v1Secret)
	c.Want(rig.Intact, v1Named, v1Kept, v1Home)

	c.Config.Set = "extra"
	c.Restart()
	c.Finish()
	c.Want(rig.Gone, v1Named)
}
