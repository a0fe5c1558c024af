package applyset_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestIDIsKubectls(t *testing.T) {
	b := newBench(t, applyset.Config{})
	id := func(parent *rig.Object) string {
		id, err := b.tracker.ID(parent)
		rig.Must(t, err)
		return id
	}
	secret := rig.In("test", rig.Secret("my-set"))
	rig.Equal(t, "a Secret", id(secret), "applyset-0eFHV8ySqp7XoShsGvyWFQD3s96yqwHmzc4e0HR1dsY-v1")
	rig.Equal(t, "a cluster-scoped custom resource", id(rig.YAML(`{apiVersion: company.com/v1, kind: ApplySet, metadata: {name: my-set}}`)),
		"applyset-rhp1a-HVAVT_dFgyEygyA1BEB82HPp2o10UiFTpqtAs-v1")

	from := func(origin string) *applyset.Remote {
		return &applyset.Remote{Cluster: b.home, Origin: origin, Target: "edge"}
	}
	configs := []applyset.Config{{}, {Set: "a"}, {Set: "b"}, {Remote: from("a")}, {Remote: from("b")}, {Set: "a", Remote: from("a")}}
	ids := sets.New[string]()
	for _, config := range configs {
		b.restart(config)
		ids.Insert(id(secret))
	}
	rig.Equal(t, "distinct IDs for one parent", len(ids), len(configs))
}

func TestNewRefusesABadConfig(t *testing.T) {
	b := newBench(t, applyset.Config{})
	for want, config := range map[string]applyset.Config{
		`"Not_DNS"`: {Set: "Not_DNS"}, "Concurrency": {Concurrency: -1}, "Origin": {Remote: &applyset.Remote{Cluster: b.home, Target: "edge"}},
	} {
		_, err := applyset.New(b.home, "name", config)
		rig.WantError(t, err, want)
	}
	for _, name := range []string{"", "a/b"} {
		_, err := applyset.New(b.home, name, applyset.Config{})
		rig.WantError(t, err, "label value")
	}
	_, err := applyset.New(nil, "name", applyset.Config{})
	rig.WantError(t, err, "needs a cluster")
}
