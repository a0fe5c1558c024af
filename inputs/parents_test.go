package inputs_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit/inputs"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestAParentThatReturnsToTheCacheIsWokenByItsInputs(t *testing.T) {
	t.Parallel()
	f := &fixture{Hands: rig.NewHands(t)}
	f.parent = f.Create(rig.Set(rig.App("parent"), "metadata.labels.shard", "ours"))
	home, err := cluster.New(f.recorder.Wrap(f.Cluster.Config()), func(o *cluster.Options) {
		o.Cache.DefaultNamespaces = map[string]cache.Config{f.NS: {LabelSelector: labels.SelectorFromSet(labels.Set{"shard": "ours"})}}
	})
	rig.Must(t, err)
	go func() { _ = home.Start(t.Context()) }() // a failure shows below
	home.GetCache().WaitForCacheSync(t.Context())
	f.Tracker, err = inputs.New(home, inputs.Config{Namespaces: []string{f.NS}})
	rig.Must(t, err)
	rig.Must(t, f.Source(rig.App("")).Start(t.Context(), &f.wakes))
	f.wantRead("tls", "")
	f.sent()

	f.Patch(f.parent, `metadata: {labels: {shard: theirs}}`)
	rig.Eventually(t, func() error {
		f.wantRead("tls", "")
		if f.sent() == nil {
			return errors.New("the parent's read is still held")
		}
		return nil
	})

	// The last read stands for a Reconcile that has overtaken the Tracker's event, so the parent needs another.
	f.Patch(f.parent, `metadata: {labels: {shard: ours}}`)
	rig.Eventually(t, func() error {
		if got := f.wakes.take(); !slices.Contains(got, "parent") {
			return fmt.Errorf("woke %q", got)
		}
		return nil
	})
	f.wantRead("tls", "")
	f.Create(rig.Secret("tls"))
	f.wantWoken("parent")
}

func TestSourceWaitsForTheParentsCRD(t *testing.T) {
	t.Parallel()
	f := &fixture{Hands: rig.NewHands(t)}
	group := f.NS + ".example.com"
	f.WantWaitForCRD(group, func(home cluster.Cluster) func() error {
		var err error
		f.Tracker, err = inputs.New(home, inputs.Config{Namespaces: []string{f.NS}})
		rig.Must(t, err)
		return func() error { return f.Source(rig.Gadget(group, "")).Start(t.Context(), &f.wakes) }
	})

	parent := rig.In(f.NS, rig.Gadget(group, "parent"))
	parent.SetUID("parent")
	if _, err := f.read(parent, "tls"); !apierrors.IsNotFound(err) {
		t.Fatal(err)
	}
	f.Create(rig.Secret("tls"))
	rig.Eventually(t, func() error {
		if got := f.wakes.take(); !slices.Contains(got, "parent") {
			return fmt.Errorf("woke %q", got)
		}
		return nil
	})
}
