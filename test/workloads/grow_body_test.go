package workloads_test

import (
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func TestVolumesGrowThoughThePodHasAVariableTwice(t *testing.T) {
	c := kitrig.New(t, growing)
	sized := func(size string) *rig.Object {
		return rig.Set(rig.Database("db", size), "spec.template.spec", rig.YAML(`{imagePullSecrets: [{name: a}, {name: a}],
  containers: [{name: db, image: "db:1", env: [{name: A, value: first}, {name: A, value: last}]}]}`).Object)
	}
	c.Until(c.Syncing(sized("1Gi")), func(result) error { return c.Are(rig.Intact, sized("")) })
	run(c.Hands, sized(""))
	running := c.PodsAndClaims()
	atRest(c, sized("2Gi"))
	rig.Must(t, equal(c.ClaimSizes(), "[2Gi 2Gi]"))
	rig.Must(t, equal(c.PodsAndClaims(), running))
}
