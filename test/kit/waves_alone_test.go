package kit_test

import (
	"context"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// applyAlone is one pass of a controller that uses only package waves.
func applyAlone(h *rig.Hands, checks waves.Checks, desired ...client.Object) (kitResult, error) {
	plan, err := waves.Sort(h.Client.Scheme(), desired, waves.Options{})
	rig.Must(h.T, err)
	entries, err := plan.Apply(h.T.Context(), checks, func(ctx context.Context, obj client.Object) (controllerutil.OperationResult, error) {
		return controllerutil.CreateOrUpdate(ctx, h.Client, obj, func() error { return nil })
	})
	return kitResult{Entries: entries}, err
}

func TestWavesAloneGatesOnTypedRepliesAndAsksForARequeue(t *testing.T) {
	t.Parallel()
	h := rig.NewHands(t)
	web := &appsv1.Deployment{}
	rig.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(h.Placed(rig.Deployment("web")).Object, web))
	web.APIVersion, web.Kind = "", ""

	_, err := applyAlone(h, nil, h.Placed(rig.ConfigMap("Not_A_Name")), h.Placed(rig.Secret("fine")), web, h.Placed(later))
	rig.WantError(t, err, "ConfigMap "+h.NS+"/Not_A_Name")
	h.Want(rig.Intact, rig.Secret("fine"), rig.Deployment("web"))
	res, err := applyAlone(h, nil, web, h.Placed(later))
	if err != nil || res.Entries.Done() || res.Entries.Status().RetryAfter == 0 || web.ResourceVersion != "" {
		t.Fatalf("got %v and %v; the desired object has the version %q", res.Entries, err, web.ResourceVersion)
	}
	entry(t, res, report.Unchanged, rig.Deployment("web"))
	h.Want(rig.Gone, later)
	h.MarkReady(rig.Deployment("web"))
	if res, err = applyAlone(h, nil, web, h.Placed(later)); err != nil || res.Entries.Status() != (report.Status{Done: true}) {
		t.Fatalf("got %v and %v", res.Entries, err)
	}
	entry(t, res, report.Created, later)

	plan, err := waves.Sort(nil, kitrig.Objects(rig.Widget("widget")), waves.Options{})
	rig.Must(t, err)
	_, err = plan.Apply(t.Context(), nil, func(context.Context, client.Object) (controllerutil.OperationResult, error) { return "", nil })
	rig.WantError(t, err, "widget", "the server's reply")
}

func TestWavesAloneReadsAClaimsClassIfItIsGivenAWayTo(t *testing.T) {
	t.Parallel()
	h := rig.NewHands(t)
	h.Create(rig.YAML(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, provisioner: example.com/none}`, h.NS))
	claim := h.Placed(rig.Set(rig.PVC("data"), "spec.storageClassName", h.NS))
	if res, err := applyAlone(h, nil, claim); err != nil || !res.Entries.Done() {
		t.Fatalf("got %v and %v", res.Entries, err)
	}
	res, err := applyAlone(h, waves.Checks{}.WithStorageClasses(h.Client), claim)
	rig.Must(t, err)
	rig.WantText(t, res.Entries.Status().Message, "not bound", h.NS+" binds immediately")
}

func TestWavesAloneHoldsAWebhookThatWouldRefuseItsOwnPods(t *testing.T) {
	c := kitrig.New(t, unwatched)
	hook := ownWebhook(c, fmt.Sprintf(`{service: {namespace: %s, name: web}}`, c.NS), "", "pods")
	desired := kitrig.Objects(c.Placed(rig.Set(rig.Service("web"), "spec.clusterIP", "None")), c.Placed(rig.Deployment("web")), hook)
	for replicas, state := range []string{rig.Gone, rig.Intact} {
		_, err := applyAlone(c.Hands, nil, desired...)
		rig.Must(t, err)
		c.Want(state, hook)
		c.PatchStatus(rig.Deployment("web"), `status: {replicas: %d}`, replicas+1)
	}
}
