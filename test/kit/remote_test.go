package kit_test

import (
	"errors"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestMembersLiveInAnotherCluster(t *testing.T) {
	c := kitrig.New(t)
	second, err := rig.Start()
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, second.Stop()) })
	far := &rig.Hands{T: t, Cluster: second, Client: second.Client(), NS: c.NS}
	far.Create(rig.Namespace(c.NS))
	target, err := cluster.New(c.Recorder.Wrap(second.Config()))
	rig.Must(t, err)
	use := func(origin, name string) {
		c.Config.Remote = &applyset.Remote{Cluster: target, Origin: origin, Target: name}
		c.Restart()
	}

	use("hub", "edge")
	c.Options.Apply.OwnerRefs = true // which the far garbage collector would misread
	a, dropped := rig.ConfigMap("a"), rig.Secret("dropped")
	namesake := c.Create(a)
	c.Converge(a, dropped)
	far.WantField(a, "metadata.ownerReferences", nil)
	wantIdle(t, c, a, dropped)
	far.Patch(a, `data: {key: edited}`)
	c.Until(c.Syncing(a), func(res kitResult) error {
		if rig.Field(far.Get(a), "data.key") != "value" {
			return errors.New("the edit is not repaired")
		}
		return far.Are(rig.Gone, dropped)
	})

	use("hub", "elsewhere")
	_, err = c.Teardown()
	rig.WantError(t, err, `"edge"`, `"elsewhere"`)
	use("another-hub", "edge")
	_, err = c.Teardown()
	rig.WantError(t, err, "is for the set")

	use("hub", "edge")
	c.Finish()
	far.Want(rig.Gone, a)
	wantSameUID(t, c, namesake)

	// There, a Namespace with the name of the parent's does not hold the parent.
	c.NS = c.Cluster.Namespace(t)
	c.Parent, c.Options.Prune.DeleteNamespaces = c.Create(rig.App("parent")), true
	c.Restart()
	c.Converge(rig.Namespace(c.NS))
	c.Delete(c.Parent)
	entry(t, c.Until(c.Teardown, says("terminating")), report.Deleted, rig.Namespace(c.NS))
}
