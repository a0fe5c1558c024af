package kit_test

import (
	"bytes"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/manifest"
)

func TestWhatKubectlGetPrintsCanBeSynced(t *testing.T) {
	for _, format := range []string{"yaml", "json"} {
		t.Run(format, func(t *testing.T) {
			c := kitrig.New(t, noWait)
			originals := []*rig.Object{rig.ConfigMap("a"), rig.Secret("b"), rig.Deployment("c")}
			c.Converge(originals...)
			out, err := c.Cluster.Kubectl(t.Context(), "get", "configmap/a", "secret/b", "deployment/c",
				"--namespace="+c.NS, "--show-managed-fields", "--output="+format).Output()
			rig.Must(t, err)
			c.Finish()

			objs, err := manifest.Read(bytes.NewReader(out), "export")
			rig.Must(t, err)
			var exported []*rig.Object
			for _, obj := range objs {
				exported = append(exported, obj.(*rig.Object))
			}
			// The export bears the marks of the first parent's set.
			c.Parent = c.Create(rig.App("heir"))
			c.Converge(exported...)
			c.Want(rig.Intact, originals...)
			c.WantField(originals[1], "data.key", "dmFsdWU=")
			wantIdle(t, c, exported...)
			c.Finish()
			c.Want(rig.Gone, originals...)
		})
	}
}
