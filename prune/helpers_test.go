package prune_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/ownerref"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestMain(m *testing.M) { rig.Main(m) }

var cm = rig.ConfigMap

// family is a parent in a namespace of its own, with a client whose requests are recorded.
type family struct {
	*rig.Hands
	clustertest.Recorder
	parent *rig.Object
	client client.Client
	// before, if set, runs ahead of each request, and may fail it.
	before func(clustertest.Request) error
}

func newFamily(t *testing.T) *family {
	t.Helper()
	t.Parallel()
	f := &family{Hands: rig.NewHands(t)}
	f.parent = f.Create(rig.App("parent"))
	cfg := clustertest.Intercept(rig.Cluster().Config(), func(req clustertest.Request, _ func() error) error {
		if f.before == nil {
			return nil
		}
		return f.before(req)
	})
	var err error
	f.client, err = client.New(f.Wrap(cfg), client.Options{Scheme: f.Client.Scheme(), Mapper: f.Client.RESTMapper()})
	rig.Must(t, err)
	return f
}

// child creates obj, owned natively where that is legal and by label elsewhere.
func (f *family) child(obj *rig.Object) *rig.Object {
	f.T.Helper()
	obj = f.Placed(obj)
	rig.Must(f.T, ownerref.Owners{Client: f.Client}.Set(f.parent, obj))
	return f.Create(obj)
}

func (f *family) owns(obj *rig.Object) bool {
	f.T.Helper()
	return ownerref.Owners{Client: f.Client}.Has(f.parent, f.Get(obj))
}

// run prunes with a desired list that has none of live.
func (f *family) run(opts prune.Options, live ...client.Object) (report.Entries, error) {
	return prune.Run(f.T.Context(), f.client, f.parent, rig.List(cm("wanted")), live, opts)
}

// want is run that must succeed with those outcomes.
func (f *family) want(want string, opts prune.Options, live ...client.Object) report.Entries {
	f.T.Helper()
	entries, err := f.run(opts, live...)
	rig.Must(f.T, err)
	rig.Equal(f.T, "entries", rig.Outcomes(entries), want)
	return entries
}

func (f *family) gate(opts prune.Options, live ...client.Object) *prune.Gate {
	return &prune.Gate{Client: f.client, Parent: f.parent, Desired: rig.List(cm("wanted")), Live: live, Options: opts}
}

func (f *family) deleteParent() {
	f.T.Helper()
	f.Hold(f.parent)
	f.Delete(f.parent)
	f.parent = f.Get(f.parent)
}

func (f *family) wantNoWrites() {
	f.T.Helper()
	if writes := f.Writes(); len(writes) > 0 {
		f.T.Fatalf("got the writes %v, want none", writes)
	}
}

func (f *family) configMaps() []client.Object {
	f.T.Helper()
	live, err := ownerref.Owners{Client: f.Client}.List(f.T.Context(), f.Client, f.parent, &corev1.ConfigMapList{}, client.InNamespace(f.NS))
	rig.Must(f.T, err)
	return live
}
