package controller

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest/fakeclient"
	webv1 "github.com/reconcilekit/reconcilekit/examples/tutorial/api/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheServiceWaitsForTheDeployment(t *testing.T) {
	must(t, webv1.AddToScheme(scheme.Scheme))
	site := &webv1.Website{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "hello"},
		Spec:       webv1.WebsiteSpec{HTML: "Hello", Expose: true},
	}
	c := fakeclient.Wrap(fake.NewClientBuilder().WithObjects(site).WithStatusSubresource(site).Build())
	kit, err := reconcilekit.NewWithClient(c, c, "website-operator", reconcilekit.Config{})
	must(t, err)
	r := &WebsiteReconciler{Client: c, kit: kit}
	ctx, key := t.Context(), client.ObjectKeyFromObject(site)

	_, err = r.Reconcile(ctx, ctrl.Request{NamespacedName: key})
	must(t, err)
	if err := c.Get(ctx, key, &corev1.Service{}); !apierrors.IsNotFound(err) {
		t.Fatalf("want no Service yet, got %v", err)
	}

	// Play the part of the Deployment controller.
	server := &appsv1.Deployment{}
	must(t, c.Get(ctx, key, server))
	server.Status = appsv1.DeploymentStatus{
		ObservedGeneration: server.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1,
		Conditions: []appsv1.DeploymentCondition{{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue}},
	}
	must(t, c.Status().Update(ctx, server))

	_, err = r.Reconcile(ctx, ctrl.Request{NamespacedName: key})
	must(t, err)
	must(t, c.Get(ctx, key, &corev1.Service{}))
	must(t, c.Get(ctx, key, site))
	if !meta.IsStatusConditionTrue(site.Status.Conditions, "Ready") {
		t.Errorf("want Ready, got %v", site.Status.Conditions)
	}
}
