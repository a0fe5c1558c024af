package converge_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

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

func TestAKitThatATestHasNotSetUpSaysWhatIsMissing(t *testing.T) {
	parent := rig.In("shop", rig.ConfigMap("parent"))
	var kit *reconcilekit.Kit
	res, err := kit.Sync(t.Context(), parent, rig.List(rig.Secret("a")), reconcilekit.Options{})
	_, err = kit.Finish(t.Context(), parent, parent, res, err)
	rig.WantError(t, err, "the Kit is nil", "NewWithClient")

	plain := fake.NewClientBuilder().WithObjects(parent).Build()
	kit, err = reconcilekit.NewWithClient(plain, plain, "shop", reconcilekit.Config{})
	rig.Must(t, err)
	_, err = kit.Sync(t.Context(), parent, rig.List(rig.Secret("a")), reconcilekit.Options{})
	rig.WantError(t, err, "Secret shop/a", "fakeclient.Wrap")
}

// Code that copies all of a parent's metadata to a Pod template would restart the Pods over any key that is left.
func TestTheDocumentedCommandsLeaveNothingOfAKitOnTheParent(t *testing.T) {
	c := newCase(t)
	c.Options.Collect, c.Options.RestartOnChange = true, true
	desired := []*rig.Object{rig.Deployment("web"), rig.Job("hook", "hook:1", "run-once=true")}
	sync(c, desired...)
	c.MarkReady(desired[1])
	sync(c, desired...)
	guide, err := os.ReadFile("../../docs/migrating.md")
	rig.Must(t, err)
	commands := regexp.MustCompile(`(?m)^kubectl (label|annotate) "\$kind" --all -A (.*)$`).FindAllStringSubmatch(strings.ReplaceAll(string(guide), "\\\n", ""), -1)
	for _, command := range commands {
		args := append([]string{command[1], "apps.test.reconcilekit.io", "--all", "-n", c.NS}, strings.Fields(command[2])...)
		if out, err := c.Cluster.Kubectl(t.Context(), args...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	c.WantField(c.Parent, "metadata.labels", nil)
	c.WantField(c.Parent, "metadata.annotations", nil)

	// The Kit can come back.
	web := c.Get(desired[0])
	c.Restart()
	sync(c, desired...)
	c.WantField(web, "spec", web.Object["spec"])
}
