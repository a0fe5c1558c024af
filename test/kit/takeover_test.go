package kit_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestAnExistingObjectIsAdoptedOnlyOnRequestAndOnlyIfUnowned(t *testing.T) {
	c := kitrig.New(t)
	free, controlled := rig.ConfigMap("free"), rig.ConfigMap("controlled")
	before := c.Create(rig.Set(free, "data.key", "theirs"))
	c.Create(controlled)
	c.Edit(controlled, func(live *rig.Object) {
		live.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(before, before.GroupVersionKind())})
	})
	_, err := c.Sync(free)
	rig.WantError(t, err, "/free", "adoption")
	c.WantField(free, "metadata.resourceVersion", before.GetResourceVersion())

	c.Options.Apply.Adopt = true
	_, err = c.Sync(free, controlled)
	rig.WantError(t, err, "/controlled", "controlled by ConfigMap free")
	wantSameUID(t, c, before)
	c.WantField(free, "data.key", "value")
}

func TestTakingOverAManagerDropsItsFieldsAndNobodyElses(t *testing.T) {
	c := kitrig.New(t)
	obj := rig.ConfigMap("a")
	old := rig.Set(rig.Set(c.Placed(obj), "data.dropped", "x"), "metadata.finalizers", []any{rig.HoldFinalizer})
	rig.Must(t, c.Cluster.Client().Create(t.Context(), old, client.FieldOwner("old-operator")))
	c.Patch(obj, `data: {theirs: x}`)
	c.Options.Apply = applyset.Options{Adopt: true, Takeover: applyset.Takeover{Managers: []string{"old-operator"}}}
	c.Converge(obj)
	c.WantField(obj, "data", map[string]any{"key": "value", "theirs": "x"})
	c.WantField(obj, "metadata.finalizers", []string{rig.HoldFinalizer})
	wantIdle(t, c, obj)
}

func kubectlApply(t *testing.T, c *kitrig.Case, flags []string, objs ...*rig.Object) (string, error) {
	t.Helper()
	var input bytes.Buffer
	for _, obj := range objs {
		data, err := obj.MarshalJSON()
		rig.Must(t, err)
		input.Write(data)
	}
	cmd := c.Cluster.Kubectl(t.Context(), append([]string{"apply", "--validate=false", "-f", "-", "-n", c.NS, "--prune", "--applyset=configmap/parent"}, flags...)...)
	cmd.Env, cmd.Stdin = append(cmd.Environ(), "KUBECTL_APPLYSET=true"), &input
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func configMapParent(c *kitrig.Case) {
	c.Parent = rig.ConfigMap("parent")
	c.Parent.SetUID("made by the test") // so that the case does not create it
}

func TestTheSetIsWrittenAsKubectlWritesIt(t *testing.T) {
	c := kitrig.New(t, configMapParent, unwatched, noWait)
	desired := []*rig.Object{rig.Deployment("web"), rig.Service("web"), rig.Widget("widget"), rig.ClusterRole(c.NS)}
	if out, err := kubectlApply(t, c, []string{"--server-side"}, desired...); err != nil {
		t.Fatal(out)
	}
	theirs, member := c.Get(c.Parent), c.Get(desired[0])
	for _, obj := range append(desired, c.Parent) {
		c.Delete(obj)
	}
	c.Create(rig.ConfigMap("parent"))
	c.Converge(desired...)

	ours := c.Get(c.Parent)
	c.WantField(c.Parent, "metadata.labels", theirs.GetLabels())
	wantNames(t, []string{c.Get(desired[0]).GetLabels()[partOf]}, member.GetLabels()[partOf])
	for key, want := range theirs.GetAnnotations() {
		got, present := ours.GetAnnotations()[key]
		if strings.HasSuffix(key, "/tooling") {
			want = c.Name + "/v1"
		}
		// Before 1.30, kubectl wrote resources in place of kinds.
		if !strings.HasSuffix(key, "-resources") && (!present || got != want) {
			t.Errorf("%s is %q, and kubectl wrote %q", key, got, want)
		}
	}
	out, _ := kubectlApply(t, c, nil, desired[0])
	rig.WantText(t, out, c.Name, "managed by tooling")
}

func TestKubectlsSetIsTakenOverWithItsOldMembers(t *testing.T) {
	for _, flag := range []string{"--server-side=true", "--server-side=false"} {
		t.Run(flag, func(t *testing.T) {
			c := kitrig.New(t, configMapParent, unwatched)
			stays, dropped := rig.ConfigMap("stays"), rig.Secret("dropped")
			if out, err := kubectlApply(t, c, []string{flag}, rig.Set(stays, "data.dropped", "x"), dropped); err != nil {
				t.Fatal(out)
			}
			before, twin := c.Get(stays), rig.Secret("twin")
			twin.SetLabels(before.GetLabels())
			c.Create(twin)
			_, err := c.Sync(stays)
			rig.WantError(t, err, applyset.ErrOtherTool.Error(), "kubectl")

			c.Options.Apply.Takeover.Tool = "kubectl"
			preview, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(stays), c.Options)
			rig.Must(t, err)
			entry(t, preview, report.Deleted, dropped)
			wantNone(t, c.Recorder.Writes())

			c.Converge(stays)
			wantSameUID(t, c, before)
			c.WantField(stays, "data", map[string]any{"key": "value"})
			c.Want(rig.Gone, dropped)
			if text := fmt.Sprint(c.Get(stays)); strings.Contains(text, "kubectl") {
				t.Fatalf("kubectl is still on %s", text)
			}
			c.Finish()
			c.Want(rig.Intact, twin)
		})
	}
}

func TestARenamedOperatorTakesOverItsOwnSet(t *testing.T) {
	c := kitrig.New(t)
	stays, dropped := rig.ConfigMap("stays"), rig.Secret("dropped")
	c.Converge(rig.Set(stays, "data.dropped", "x"), dropped)
	c.Options.Apply.Takeover.Tool, c.Name = c.Name, c.Name+"-renamed"
	c.Restart()
	c.Converge(stays)
	c.WantField(stays, "data", map[string]any{"key": "value"})
	c.Want(rig.Gone, dropped)
	wantIdle(t, c, stays)
}

func TestAMemberMovesBetweenSetsWithItsUID(t *testing.T) {
	for _, update := range []string{"update=true", "update=false"} {
		t.Run(update, func(t *testing.T) {
			c := kitrig.New(t)
			c.Options.Apply.OwnerRefs = true
			mover, other := rig.ConfigMap("mover", update), rig.ConfigMap("other")
			c.Converge(mover, other)
			before, giver, from := c.Get(mover), c.Name, c.Parent
			receiver := c.Create(rig.App("receiver"))
			turnTo := func(parent *rig.Object, name string, opts applyset.Options) {
				c.Parent, c.Name, c.Options.Apply = parent, name, opts
				c.Restart()
			}

			id, err := c.Kit.ID(from)
			rig.Must(t, err)
			turnTo(receiver, giver+"-receiver", applyset.Options{Takeover: applyset.Takeover{Sets: []string{id}}})
			c.Converge(mover)
			c.WantField(mover, "metadata.ownerReferences", nil)

			turnTo(from, giver, applyset.Options{})
			c.Converge(other)
			c.Finish()
			wantSameUID(t, c, before)
			turnTo(receiver, giver+"-receiver", applyset.Options{})
			c.Finish()
			c.Want(rig.Gone, mover)
		})
	}
}

func TestATakeoverThatMayNotListDoesNotHoldTheParent(t *testing.T) {
	c := kitrig.New(t, configMapParent, unwatched, confined)
	stays := rig.ConfigMap("stays")
	if out, err := kubectlApply(t, c, nil, stays, rig.Widget("forbidden")); err != nil {
		t.Fatal(out)
	}
	c.Options.Apply.Takeover.Tool = "kubectl"
	_, err := c.Sync(stays)
	rig.WantError(t, err, "cannot list", "widgets")
	wantNone(t, c.Recorder.Writes())
}

func TestARepeatedTeardownOfALivingParentSearchesForNoChildren(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Apply.Takeover.Kinds = []schema.GroupKind{{Kind: "Secret"}}
	c.Converge(rig.ConfigMap("member"))
	foreign := rig.Secret("foreign")
	foreign.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(c.Parent, c.Parent.GroupVersionKind())})
	c.Create(foreign)
	c.Until(c.Teardown, kitrig.Done)
	c.Recorder.Reset()
	c.Until(c.Teardown, kitrig.Done)
	wantNone(t, c.Recorder.Writes())
	c.Want(rig.Intact, foreign)
}

func TestATeardownBeforeAnySyncLeavesTheSearchToIt(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Apply.Takeover.Kinds = []schema.GroupKind{{Kind: "Secret"}}
	child := c.Create(controlledBy(c.Parent, rig.Secret("child")))
	c.Until(c.Teardown, kitrig.Done)
	c.Want(rig.Intact, child)
	c.Converge(rig.ConfigMap("member"))
	c.Want(rig.Gone, child)
}
