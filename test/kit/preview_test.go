package kit_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func lines(res kitResult) []string {
	var all []string
	for _, e := range res.Entries {
		all = append(all, strings.TrimSpace(fmt.Sprint(e.Action, " ", e.Ref.Kind, " ", strings.Join(e.Diff, "; "))))
	}
	return all
}

func TestPreviewShowsWhatASyncWouldDoAndWritesNothing(t *testing.T) {
	c := kitrig.New(t, noWait)
	config, secret, web := rig.ConfigMap("config"), rig.Secret("secret"), rig.Deployment("web")
	c.Converge(config, secret, web, rig.Job("job", "v1"), rig.Service("dropped"), rig.PVC("data", "wave=1"))
	c.Options.Order.NoWait, c.Options.Recreate = false, true
	group, ns := c.NS+".example.com", c.NS+"-new"
	desired := kitrig.Objects(rig.Set(config, "data", map[string]any{"key": "new", "a.b": "x"}), rig.Set(secret, "stringData.key", "hunter2"), web, rig.Job("job", "v2"),
		rig.Namespace(ns), rig.CRD(group), rig.In(ns, rig.Gadget(group, "gadget")), rig.In(ns, rig.Widget("widget", "wave=1")))

	c.Recorder.Reset()
	res, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), desired, c.Options)
	rig.Must(t, err)
	wantNames(t, lines(res), "created CustomResourceDefinition", "created Namespace",
		`configured ConfigMap + data["a.b"]: "x"; ~ data.key: "value" -> "new"`, "configured Secret ~ data.key: *** -> ***",
		"unchanged Deployment", `recreated Job ~ spec.template.spec.containers[0].image: "v1" -> "v2"`,
		"created Gadget", "created Widget", "kept PersistentVolumeClaim", "deleted Service")

	res, err = c.Kit.PreviewTeardown(t.Context(), c.Get(c.Parent), c.Options)
	rig.Must(t, err)
	wantNames(t, lines(res), "kept PersistentVolumeClaim", "deleted Deployment", "deleted Job", "deleted ConfigMap", "deleted Secret", "deleted Service")

	res, err = c.Kit.Preview(t.Context(), rig.In(c.NS, rig.App("unborn")), kitrig.Objects(rig.ConfigMap("new")), c.Options)
	rig.Must(t, err)
	entry(t, res, report.Created, rig.ConfigMap("new"))
	_, err = c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(rig.ConfigMap("In_valid")), c.Options)
	rig.WantError(t, err, "In_valid")
	wantNone(t, c.Recorder.Writes())
}

func TestAPreviewAcceptsASecretWhoseRequiredKeysAreYetToBeGenerated(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Generate = func(context.Context, client.Object) (map[string][]byte, error) {
		return nil, errors.New("a preview must not generate")
	}
	secret := rig.Set(rig.Secret("tls", "generate=1"), "type", "kubernetes.io/tls")
	res, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(secret), c.Options)
	rig.Must(t, err)
	entry(t, res, report.Created, secret)
}
