package applyset_test

import (
	"errors"
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestASetFromOpenToClose(t *testing.T) {
	b := newBench(t, applyset.Config{})
	ctx, other := t.Context(), rig.Cluster().Namespace(t)
	far := rig.In(other, rig.Widget("far"))
	desired := rig.List(cm("a"), far, rig.In("ignored", rig.ClusterRole(b.NS)))

	set := b.open(desired...)
	rig.Equal(t, "writes of Open", len(b.Writes()), 0)
	for i, want := range []string{b.NS, other, ""} {
		rig.Equal(t, "namespace", set.Desired()[i].GetNamespace(), want)
	}
	for _, step := range [][]client.Object{desired[:1], desired[1:]} {
		_, err := set.Apply(ctx, step)
		rig.Must(t, err)
		b.wantRecord("ClusterRole.rbac.authorization.k8s.io,ConfigMap,Widget.test.reconcilekit.io", other)
	}
	rig.Equal(t, "the first write", b.Writes()[0].Resource, "apps")
	id, err := b.tracker.ID(b.Placed(rig.App("parent")))
	rig.Must(t, err)
	rig.Equal(t, "the parent's ID", b.Get(b.parent).GetLabels()[kep+"id"], id)
	rig.Equal(t, "the tooling", b.parent.GetAnnotations()[kep+"tooling"], b.NS+"/v1")
	rig.Equal(t, "a member's label", b.Get(far).GetLabels()[kep+"part-of"], id)

	b.restart(applyset.Config{})
	set = b.apply("unchanged a", cm("a"))
	rig.Equal(t, "undesired", len(set.Undesired()), 2)
	b.wantDropped(set, b.NS+" far")
	b.Hold(far)
	b.Delete(far)
	b.Delete(rig.ClusterRole(b.NS))
	b.wantDropped(set, "far")
	b.wantRecord("ConfigMap,Widget.test.reconcilekit.io", other)
	b.Unhold(far)
	b.wantDropped(set, "")
	b.wantRecord("ConfigMap", "")

	set = b.open()
	b.wantDropped(set, "a")
	rig.WantError(t, set.Erase(ctx), "may still have members", "ConfigMap")
	b.Delete(cm("a"))
	b.wantDropped(set, "")
	rig.Must(t, set.Erase(ctx))
	live := b.Get(b.parent)
	rig.Equal(t, "left on the parent", fmt.Sprint(live.GetLabels(), live.GetAnnotations()), "map[] map[]")
	rig.Must(t, b.remembers(0, 0))
}

func TestOpenRefusesBadInput(t *testing.T) {
	b := newBench(t, applyset.Config{})
	for want, desired := range map[string][]client.Object{
		"twice": {cm("a"), rig.In(b.NS, cm("a"))}, "it is the parent": {rig.App("parent")}, "nil": {nil}, "metadata.name": {cm("")},
	} {
		_, err := b.tracker.Open(t.Context(), b.parent, desired, applyset.Options{})
		rig.WantError(t, err, want)
		rig.Equal(t, want+" is permanent", report.IsPermanent(err), true)
	}
	_, err := b.tracker.Open(t.Context(), b.parent, rig.List(cm("a")), applyset.Options{IgnoreFields: map[schema.GroupKind][]string{{Kind: "ConfigMap"}: {"data["}}})
	rig.WantError(t, err, "IgnoreFields for ConfigMap", "data[")
	rig.Equal(t, "writes", len(b.Writes()), 0)

	set := b.open(cm("a"))
	_, err = set.Apply(t.Context(), rig.List(cm("a"), cm("b")))
	rig.WantError(t, err, "ConfigMap b", "not among the desired")
	_, err = set.Apply(t.Context(), rig.List(cm("a"), cm("a")))
	rig.WantError(t, err, "twice")
	b.Want(rig.Gone, cm("a"))
}

func TestMembersSpanPages(t *testing.T) {
	b := newBench(t, applyset.Config{})
	desired := configMaps(510)
	_, err := b.open(desired...).Apply(t.Context(), desired)
	rig.Must(t, err)
	// A copy has the label, and must not count.
	copied := cm("copy")
	copied.SetLabels(b.Get(cm("c0000")).GetLabels())
	copied.SetAnnotations(b.Get(cm("c0000")).GetAnnotations())
	b.Create(copied)

	b.restart(applyset.Config{})
	b.Reset()
	members, err := b.open().Members(t.Context())
	rig.Must(t, err)
	rig.Equal(t, "members", rig.Names(members), rig.Names(desired))
	rig.Equal(t, "pages", b.count("list", "configmaps"), 2)

	set := b.open(desired[1:509]...)
	_, err = set.Apply(t.Context(), set.Desired())
	rig.Must(t, err)
	b.wantDropped(set, "c0000 c0509")
	rig.Equal(t, "requests for single members", b.count("get", "configmaps")+len(b.Writes()), 0)

	set = b.open()
	b.Reset()
	b.inject(func(clustertest.Request, func() error) error {
		if b.count("list", "configmaps") == 2 {
			return apierrors.NewResourceExpired("the second page is too old")
		}
		return nil
	})
	members, err = set.Members(t.Context())
	rig.WantError(t, err, "listing ConfigMap", "too old")
	rig.Equal(t, "members beside the error", len(members), 0)
}

func TestAClusterScopedParent(t *testing.T) {
	b := newBench(t, applyset.Config{})
	b.parent = b.Create(rig.ClusterRole(b.NS + "-parent"))
	role := rig.ClusterRole(b.NS)
	b.apply("created a, created "+b.NS, rig.In(b.NS, cm("a")), role)
	b.wantRecord("ClusterRole.rbac.authorization.k8s.io,ConfigMap", b.NS)

	_, err := b.open(cm("homeless")).Apply(t.Context(), rig.List(cm("homeless")))
	rig.WantError(t, err, "ConfigMap homeless", "neither it nor the parent has a namespace")

	b.restart(applyset.Config{})
	b.wantDropped(b.apply("unchanged "+b.NS, role), "a")
}

func TestNamedSetsShareAParent(t *testing.T) {
	b := newBench(t, applyset.Config{})
	b.apply("created a", cm("a"))
	b.restart(applyset.Config{Set: "extra"})
	b.wantDropped(b.apply("created b, created c", cm("b"), rig.Widget("c")), "")
	b.wantRecord("ConfigMap", "")
	b.wantDropped(b.open(), "b c")
	b.restart(applyset.Config{})
	b.wantDropped(b.open(), "a")
}

func TestAStaleParentStopsThePass(t *testing.T) {
	b := newBench(t, applyset.Config{})
	b.apply("created a", cm("a"))
	b.Delete(b.parent)
	b.Create(rig.App("parent"))

	entries, err := b.open(cm("b")).Apply(t.Context(), rig.List(cm("b")))
	rig.Equal(t, "Apply is stale", errors.Is(err, report.ErrStale) && entries == nil, true)
	dropped, err := b.open().Dropped(t.Context())
	rig.Equal(t, "Dropped is stale", errors.Is(err, report.ErrStale) && dropped == nil, true)
	b.Want(rig.Gone, cm("b"))
}
