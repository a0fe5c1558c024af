package converge_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestAResultTellsOfAStaleParentAndFindsAnEntry(t *testing.T) {
	c := newCase(t)
	other := c.Cluster.Namespace(t)
	desired := []*rig.Object{rig.In(other, rig.ConfigMap("a")), rig.ConfigMap("a"), rig.Secret("a"), rig.In(c.NS, rig.ClusterRole(c.NS))}
	res := sync(c, desired...)
	rig.Equal(t, "Stale", res.Stale(), false)
	for i, namespace := range []string{other, c.NS, c.NS, ""} {
		entry, found := res.Entry(desired[i])
		rig.Equal(t, "the entry", fmt.Sprint(found, " ", entry.Ref.Kind, " ", entry.Ref.Namespace), "true "+desired[i].GetKind()+" "+namespace)
	}
	if entry, found := res.Entry(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a"}}); !found || entry.Action != report.Created {
		t.Errorf("got %v for a typed object", entry)
	}
	for _, absent := range []client.Object{rig.ConfigMap("b"), nil} {
		_, found := res.Entry(absent)
		rig.Equal(t, "found", found, false)
	}
	_, found := reconcilekit.Result{}.Entry(desired[0])
	rig.Equal(t, "found in the zero Result", found, false)

	stale := c.Get(c.Parent)
	c.Patch(c.Parent, `spec: {size: 2}`)
	res, err := c.Kit.Sync(t.Context(), stale, rig.List(rig.ConfigMap("b")), c.Options)
	rig.Must(t, err)
	rig.Equal(t, "Stale", res.Stale(), true)
}

func TestATakeoverTakesOnlyTheChildrenThatItMay(t *testing.T) {
	t.Parallel()
	for _, all := range []bool{false, true} {
		t.Run(fmt.Sprint("AllChildren=", all), func(t *testing.T) {
			s := newSmall(t)
			s.Options.Apply.Takeover = applyset.Takeover{
				Kinds:       []schema.GroupKind{{Kind: "ConfigMap"}},
				AllChildren: all,
				Only:        func(child client.Object) bool { return strings.HasPrefix(child.GetName(), "ported-") },
			}
			wanted, dropped := rig.ConfigMap("ported-wanted"), rig.ConfigMap("ported-dropped")
			s.oldCodeCreates(wanted)
			s.oldCodeCreates(dropped)
			unported := s.oldCodeCreates(rig.ConfigMap("unported"))
			for range 2 {
				s.Converge(wanted)
				s.Want(rig.Gone, dropped)
				s.WantField(unported, "metadata.resourceVersion", unported.GetResourceVersion())
				s.Restart()
			}
			if _, err := s.Sync(wanted, rig.ConfigMap("unported")); !errors.Is(err, applyset.ErrNotMember) {
				t.Errorf("got %v, want a refusal", err)
			}
		})
	}
}

func TestAnIgnoredKeepMarkerKeepsNothing(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]func(*reconcilekit.Options){
		"Collect":   func(o *reconcilekit.Options) { o.Collect = true },
		"OwnerRefs": func(o *reconcilekit.Options) { o.Apply.OwnerRefs = true },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSmall(t)
			mode(&s.Options)
			copied, dropped := rig.ConfigMap("copied", helmKeep), rig.ConfigMap("dropped", helmKeep)
			marked := rig.ConfigMap("marked", helmKeep, "argocd.argoproj.io/sync-options=Prune=false")
			s.Converge(copied, dropped, marked)
			s.wantControlled(false, copied, dropped, marked)

			s.Options.Prune.IgnoreKeepMarkers = []string{"helm.sh/resource-policy"}
			s.Converge(copied)
			s.wantControlled(true, copied)
			s.Want(rig.Gone, dropped)
			s.Want(rig.Intact, marked)

			s.Options.Prune.IgnoreKeepMarkers = []string{prune.KeepAnnotation}
			_, err := s.Sync(copied)
			rig.WantError(t, err, `IgnoreKeepMarkers has "reconcilekit.io/keep"`)
			_, err = prune.Owned(t.Context(), s.client, s.Parent, rig.List(marked), smallKinds, s.Options.Prune)
			rig.WantError(t, err, `IgnoreKeepMarkers has "reconcilekit.io/keep"`)
			s.Options.Apply.IgnoreKeepMarkers, s.Options.Prune.IgnoreKeepMarkers = []string{"helm.sh/resource-policy"}, nil
			_, err = s.Sync(copied)
			rig.WantError(t, err, "use Options.Prune.IgnoreKeepMarkers")
		})
	}
}
