package kit_test

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func TestTheDocumentedCommandFreesAllParentsAndLeavesTheirMembers(t *testing.T) {
	c := kitrig.New(t, unwatched)
	group := c.NS + ".example.com"
	c.Create(rig.CRD(group))
	deleted, living := rig.Gadget(group, "deleted"), rig.In(c.Cluster.Namespace(t), rig.Gadget(group, "living"))
	living.SetFinalizers([]string{rig.HoldFinalizer})
	member := rig.ConfigMap("member")
	for _, parent := range []*rig.Object{living, deleted} {
		rig.Eventually(t, func() error { return c.Client.Create(t.Context(), rig.In(cmp.Or(parent.GetNamespace(), c.NS), parent)) })
		c.Parent = parent
		c.Converge(member)
	}
	c.Delete(deleted)
	c.Want(rig.Terminating, deleted)

	page, err := os.ReadFile("../../docs/migrating.md")
	rig.Must(t, err)
	script := regexp.MustCompile("(?s)```sh\nkind=\\S+\n(kubectl get .*?)```").FindSubmatch(page)
	if script == nil {
		t.Fatal("the page has no such command")
	}
	kubectl := c.Cluster.Kubectl(t.Context())
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", string(script[1]))
	cmd.Env = append(kubectl.Env, "kind=gadgets."+group, "PATH="+filepath.Dir(kubectl.Path)+string(os.PathListSeparator)+os.Getenv("PATH"))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	c.Want(rig.Gone, deleted)
	c.WantField(living, "metadata.finalizers", []string{rig.HoldFinalizer})
	c.Want(rig.Intact, member)
}
