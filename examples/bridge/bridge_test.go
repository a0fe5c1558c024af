package main

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/internal/exampletest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestMain(m *testing.M) { exampletest.Main(m, main, addTypes) }

func application(name string) *rig.Object {
	return rig.YAML(`{apiVersion: bridge.example.com/v1, kind: Application, metadata: {name: %q}, spec: {image: ours}}`, name)
}

func release(name string) *rig.Object {
	return rig.YAML(`{apiVersion: bridge.example.com/v1, kind: Release, metadata: {namespace: %s, name: %q}, spec: {image: theirs}}`, central, name)
}

// releaseOf waits for app to be synced, and returns the Release that it names.
func releaseOf(h *rig.Hands, app *rig.Object) *rig.Object {
	h.T.Helper()
	exampletest.AwaitCondition(h, app, "Synced=True")
	return h.Get(release(rig.Field(h.Get(app), "status.release").(string)))
}

func derived(h *rig.Hands, name string) string {
	return derivedName(&Application{ObjectMeta: metav1.ObjectMeta{Namespace: h.NS, Name: name}})
}

func TestBridge(t *testing.T) {
	exampletest.Start(t, "-central-namespace", central, "-other-namespaces", "canary")
	// The cases share the central namespace, so each names its objects after its own.
	run := func(name string, test func(*testing.T, *rig.Hands)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, rig.NewHands(t))
		})
	}

	t.Run("the sample from start to end", func(t *testing.T) {
		t.Parallel()
		h, web := exampletest.ApplySample(t), application("web")
		child := releaseOf(h, web)
		h.WantField(release("web"), "spec.image", "web:1.0")
		h.WantField(child, "metadata.ownerReferences", nil)

		h.Patch(web, `spec: {image: "web:2.0"}`)
		exampletest.AwaitField(h, child, "spec.image", "web:2.0")
		h.PatchStatus(child, `status: {phase: Healthy}`)
		exampletest.AwaitField(h, web, "status.phase", "Healthy")

		h.Hold(child)
		h.Delete(web)
		exampletest.AwaitCondition(h, web, "Synced=False Deleting", "Release releases/web")
		h.Want(rig.Terminating, child, web)
		h.Unhold(child)
		exampletest.Await(h, rig.Gone, web)
		h.Want(rig.Gone, child)
	})

	run("a collision gives a derived name that lasts", func(t *testing.T, h *rig.Hands) {
		rival := rig.NewHands(t)
		app := application(h.NS)
		first := releaseOf(rival, rival.Create(app))
		second := releaseOf(h, h.Create(app))
		if first.GetName() != h.NS || second.GetName() != derived(h, h.NS) {
			t.Fatalf("got the Releases %s and %s", first.GetName(), second.GetName())
		}
		h.WantField(first, "metadata.resourceVersion", first.GetResourceVersion())

		rival.Delete(app)
		exampletest.Await(rival, rig.Gone, app, first)
		h.Patch(app, `spec: {image: new}`)
		exampletest.AwaitField(h, second, "spec.image", "new")
		h.WantField(second, "metadata.uid", second.GetUID())

		h.Delete(second)
		exampletest.Await(h, rig.Intact, second)
		h.Want(rig.Gone, first)
	})

	run("the longest name has a derived name too", func(_ *testing.T, h *rig.Hands) {
		// The cut falls just after the dot.
		name := h.NS + strings.Repeat("a", 241-len(h.NS)) + "." + strings.Repeat("b", 11)
		h.Create(release(name))
		h.WantField(releaseOf(h, h.Create(application(name))), "spec.image", "ours")
	})

	run("a Release is never stolen", func(_ *testing.T, h *rig.Hands) {
		strangers := []*rig.Object{h.Create(release(h.NS)), h.Create(release(derived(h, h.NS)))}
		app := h.Create(application(h.NS))
		exampletest.AwaitCondition(h, app, "Synced=False Failed", "no free name")
		h.Delete(app)
		exampletest.Await(h, rig.Gone, app)
		for _, stranger := range strangers {
			h.WantField(stranger, "metadata.resourceVersion", stranger.GetResourceVersion())
		}
	})

	run("an Application chooses its target namespace once", func(t *testing.T, h *rig.Hands) {
		app := h.Create(rig.Set(application(h.NS), "spec.targetNamespace", "canary"))
		exampletest.AwaitCondition(h, app, "Synced=True")
		child := rig.In("canary", release(h.NS))
		h.Want(rig.Gone, release(h.NS))
		h.PatchStatus(child, `status: {phase: Healthy}`)
		exampletest.AwaitField(h, app, "status.phase", "Healthy")

		move := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"targetNamespace":null}}`))
		rig.WantError(t, h.Client.Patch(t.Context(), h.Placed(app), move), "would leave the Release behind")
		h.Delete(app)
		exampletest.Await(h, rig.Gone, app)
		h.Want(rig.Gone, child)
	})

	run("a failure is recorded as a Warning Event", func(t *testing.T, h *rig.Hands) {
		app := h.Create(rig.Set(application(h.NS), "spec.targetNamespace", "kube-system"))
		exampletest.AwaitCondition(h, app, "Synced=False Failed", "not one of releases, canary")
		rig.Eventually(t, func() error {
			var list corev1.EventList
			rig.Must(t, h.Client.List(t.Context(), &list, client.InNamespace(h.NS)))
			for _, e := range list.Items {
				if e.InvolvedObject.UID == app.GetUID() && e.Type == corev1.EventTypeWarning && strings.Contains(e.Message, "kube-system") {
					return nil
				}
			}
			return fmt.Errorf("no Warning among %v", list.Items)
		})
		h.WantField(app, "metadata.finalizers", nil)
	})

	run("an Application in the central namespace", func(t *testing.T, h *rig.Hands) {
		app := h.Create(rig.In(central, application(h.NS)))
		child := releaseOf(h, app)
		if !metav1.IsControlledBy(child, app) {
			t.Errorf("the Release has the owners %v", child.GetOwnerReferences())
		}
		h.PatchStatus(child, `status: {phase: Healthy}`)
		exampletest.AwaitField(h, app, "status.phase", "Healthy")
		h.Delete(app)
		exampletest.Await(h, rig.Gone, app)
		h.Want(rig.Gone, child)
	})
}
