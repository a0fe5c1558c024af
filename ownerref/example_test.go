package ownerref_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/ownerref"
)

// Set takes the place of controllerutil.SetControllerReference, and also works across namespaces.
func Example() {
	ctx, c := context.Background(), rig.Cluster().Client()
	owner := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "shop-"}}
	if err := c.Create(ctx, owner); err != nil {
		log.Panic(err)
	}

	owners := ownerref.Owners{Client: c}
	for _, namespace := range []string{"default", "kube-public"} {
		child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: owner.Name}}
		if _, err := controllerutil.CreateOrUpdate(ctx, c, child, func() error { return owners.Set(owner, child) }); err != nil {
			log.Panic(err)
		}
	}
	children, err := owners.List(ctx, c, owner, &corev1.ConfigMapList{})
	if err != nil {
		log.Panic(err)
	}
	for _, child := range children {
		fmt.Printf("in %s, native: %v\n", child.GetNamespace(), metav1.IsControlledBy(child, owner))
	}
	// Output:
	// in default, native: true
	// in kube-public, native: false
}

// Watches with the Handler takes the place of Owns.
func ExampleOwners_Handler() {
	var mgr manager.Manager
	var reconciler reconcile.Reconciler

	owners := ownerref.Owners{Client: mgr.GetClient()}
	err := builder.ControllerManagedBy(mgr).For(&corev1.Secret{}).
		Watches(&corev1.ConfigMap{}, owners.Handler(&corev1.Secret{})).
		Complete(reconciler)
	if err != nil {
		log.Panic(err)
	}
}
