package workloads_test

import (
	"context"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestAllOfThemWorkWithoutAManager(t *testing.T) {
	c := kitrig.New(t, unwatched, noWait, restarting, growing)
	var err error
	c.Kit, err = reconcilekit.NewWithClient(c.Client, c.Client, c.Name, c.Config)
	rig.Must(t, err)
	c.Options.Apply.BeforeChange = func(context.Context, report.Change) (report.Status, error) { return report.Status{Done: true}, nil }
	db := func(size string) *rig.Object { return using(database(size), "db:1") }
	r := &rolls{hands: c.Hands, workload: db("")}
	rig.Must(t, equal(apierrors.IsNotFound(read(c, "tls")), true))
	c.Converge(settings("a"), db("1Gi"))
	r.want(0, "the first rollout")

	c.Create(rig.Secret("tls"))
	rig.Must(t, read(c, "tls"))
	c.Converge(settings("a"), db("1Gi"))
	r.want(1, "a new Secret")
	run(c.Hands, db(""))
	c.Converge(settings("a"), db("2Gi"))
	r.want(1, "a resize")
	rig.Must(t, equal(c.ClaimSizes(), "[2Gi 2Gi]"))
}

func TestARemoteSetTakesItsConfigurationFromTheMembersCluster(t *testing.T) {
	var edge clustertest.Recorder
	c := kitrig.New(t, noWait, restarting, func(c *kitrig.Case) {
		remote, err := cluster.New(edge.Wrap(c.REST))
		rig.Must(t, err)
		c.Config.Remote = &applyset.Remote{Cluster: remote, Origin: "hub", Target: "edge"}
	})
	r := &rolls{hands: c.Hands, workload: web}
	rolled(c, r, 0, "the first rollout", settings("a"), web)
	c.Create(rig.Secret("tls"))
	rolled(c, r, 1, "a new Secret", settings("a"), web)

	c.Restart()
	c.Recorder.Reset()
	c.Converge(settings("a"), web)
	forSecrets := func(req clustertest.Request) bool { return req.Resource == "secrets" }
	rig.Must(t, equal([]bool{slices.ContainsFunc(c.Recorder.Requests(), forSecrets), slices.ContainsFunc(edge.Requests(), forSecrets)}, []bool{false, true}))
}

func TestAResizeHoldsAParentThatHasNoFinalizerOtherwise(t *testing.T) {
	collect := func(c *kitrig.Case) { c.Options.Collect = true }
	t.Run("until it is over", func(t *testing.T) {
		u := newInUse(kitrig.New(t, growing, collect))
		u.WantField(u.Parent, "metadata.finalizers", nil)
		atRest(u.Case, settings("a"), database("2Gi"))
		rig.Must(t, u.grown())
		u.WantField(u.Parent, "metadata.finalizers", nil)
	})
	t.Run("through its deletion", func(t *testing.T) {
		u := newInUse(kitrig.New(t, growing, collect))
		u.sendAway()
		u.Delete(u.Parent, client.PropagationPolicy("Foreground"))
		u.Finish()
		rig.Eventually(t, u.tornDown)
	})
}

func TestAConfinedKitReadsNoOtherNamespace(t *testing.T) {
	c := kitrig.New(t, noWait, restarting, growing, func(c *kitrig.Case) { c.Config.Namespaces = []string{c.NS} })
	atRest(c, settings("a"), web)
	recorded, err := client.New(c.Recorder.Wrap(c.REST), client.Options{})
	rig.Must(t, err)
	unmanaged, err := reconcilekit.NewWithClient(recorded, recorded, c.Name, c.Config)
	rig.Must(t, err)
	c.Recorder.Reset()
	c.Restart()
	for _, kit := range []*reconcilekit.Kit{c.Kit, unmanaged} {
		reader := kit.Inputs(c.Parent)
		rig.Must(t, reader.Get(t.Context(), client.ObjectKey{Namespace: c.NS, Name: "settings"}, &corev1.ConfigMap{}))
		rig.WantError(t, reader.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "tls"}, &corev1.Secret{}), "Secret default/tls", "only these namespaces")
		rig.WantError(t, reader.List(t.Context(), &corev1.SecretList{}), "only these namespaces")
	}
	_, err = c.Sync(settings("a"), web, rig.In("default", using(database("1Gi"), "db:1")))
	rig.WantError(t, err, "StatefulSet.apps default/db")
	for _, req := range c.Recorder.Requests() {
		if req.Verb != "discover" && req.Namespace != c.NS {
			t.Errorf("sent %s", req)
		}
	}
}

func TestAClosedKitHoldsNoInput(t *testing.T) {
	c := kitrig.New(t)
	rig.Must(t, client.IgnoreNotFound(read(c, "tls")))
	c.Kit.Close()
	rig.Eventually(t, func() error {
		c.Recorder.Reset()
		rig.Must(t, client.IgnoreNotFound(read(c, "tls")))
		rig.Must(t, client.IgnoreNotFound(read(c, "tls")))
		return equal(c.Recorder.Requests(), slices.Repeat([]string{"get secrets " + c.NS + "/tls (404)"}, 2))
	})
}
