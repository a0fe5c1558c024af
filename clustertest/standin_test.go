package clustertest_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	runtimecluster "sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestStandIn(t *testing.T) {
	plain := rig.Envtest(t)
	hands := func(t *testing.T, cfg *rest.Config) *rig.Hands {
		c, err := client.New(cfg, client.Options{})
		must(t, err)
		return &rig.Hands{T: t, Client: c, NS: "default"}
	}
	cfg := plain
	cfg = clustertest.StandIn(cfg, clustertest.StandInOptions{Ready: true})

	t.Run("deletes end", func(t *testing.T) {
		without, with := hands(t, plain), hands(t, clustertest.StandIn(plain, clustertest.StandInOptions{}))
		for policy, obj := range map[metav1.DeletionPropagation]*rig.Object{
			metav1.DeletePropagationForeground: rig.Deployment("foreground"),
			metav1.DeletePropagationOrphan:     rig.StatefulSet("orphan"),
			metav1.DeletePropagationBackground: rig.PVC("claim"),
		} {
			with.Create(obj)
			with.WantField(obj, "status.readyReplicas", nil)
			without.Delete(obj, client.PropagationPolicy(policy))
			with.Want(rig.Terminating, obj)
			with.Delete(obj, client.PropagationPolicy(policy))
			with.Want(rig.Gone, obj)
		}
		held := with.Create(rig.ConfigMap("held"))
		with.Hold(held)
		with.Delete(held, client.PropagationPolicy(metav1.DeletePropagationForeground))
		with.WantField(held, "metadata.finalizers", []string{rig.HoldFinalizer})
	})

	t.Run("the reply to a write is ready and current", func(t *testing.T) {
		h, web := hands(t, cfg), &appsv1.Deployment{}
		must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(h.Placed(rig.Deployment("")).Object, web))
		web.GenerateName = "web-"
		must(t, h.Client.Create(t.Context(), web))
		web.Spec.Replicas = ptr.To[int32](5)
		must(t, h.Client.Update(t.Context(), web))
		if web.Status.ReadyReplicas != 5 || web.Status.ObservedGeneration != 2 {
			t.Fatalf("got the status %+v", web.Status)
		}
		if err := h.Client.Create(t.Context(), h.Placed(rig.Deployment(web.Name))); !apierrors.IsAlreadyExists(err) {
			t.Fatalf("got %v, want the server's refusal", err)
		}
	})

	t.Run("a Kit with the default options finishes in one call", func(t *testing.T) {
		h := hands(t, cfg)
		home, err := runtimecluster.New(cfg)
		must(t, err)
		kit, err := reconcilekit.New(home, "operator", reconcilekit.Config{})
		must(t, err)
		done := func(res reconcilekit.Result, err error) {
			t.Helper()
			if !res.Done() {
				t.Fatalf("not done: %v: %v", res.Entries, err)
			}
		}
		parent, db, job, web := h.Create(rig.ConfigMap("parent")), rig.StatefulSet("db"), rig.Job("migrate", "a:1", "wave=1"), rig.Deployment("web", "wave=2")
		done(kit.Sync(t.Context(), parent, []client.Object{db, job, web}, reconcilekit.Options{}))
		h.Want(rig.Intact, db, job, web)
		done(kit.Sync(t.Context(), parent, []client.Object{rig.Set(db, "spec.replicas", int64(3)), job}, reconcilekit.Options{}))
		h.Want(rig.Gone, web)
		h.Delete(parent)
		done(kit.Teardown(t.Context(), h.Get(parent), reconcilekit.Options{}))
		h.Want(rig.Gone, parent, db, job)
	})
}
