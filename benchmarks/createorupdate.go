package main

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func startCreateOrUpdate(ctx context.Context, s setting) (process, error) {
	o, err := newOperator(s, labels.Set{memberLabel: "true"})
	if err != nil {
		return nil, err
	}
	o.pass = func(ctx context.Context, parent *corev1.ConfigMap, desired []client.Object) (bool, reconcile.Result, error) {
		return createOrUpdate(ctx, o.mgr.GetClient(), parent, desired)
	}
	return o, o.start(ctx, builder.ControllerManagedBy(o.mgr).
		Owns(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).Owns(&rbacv1.Role{}).Owns(&appsv1.Deployment{}))
}

func createOrUpdate(
	ctx context.Context, c client.Client, parent client.Object, desired []client.Object,
) (finished bool, _ reconcile.Result, _ error) {
	for _, want := range desired {
		live, mutate := mutation(want)
		live.SetNamespace(want.GetNamespace())
		live.SetName(want.GetName())
		_, err := controllerutil.CreateOrUpdate(ctx, c, live, func() error {
			mutate()
			live.SetLabels(want.GetLabels())
			if metav1.IsControlledBy(live, parent) {
				return nil
			}
			return controllerutil.SetControllerReference(parent, live, c.Scheme())
		})
		if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
			return false, reconcile.Result{RequeueAfter: 10 * time.Millisecond}, nil // the cache is behind
		}
		if err != nil {
			return false, reconcile.Result{}, fmt.Errorf("create or update %s: %w", want.GetName(), err)
		}
	}
	return true, reconcile.Result{}, nil
}

// mutation returns an empty object of want's type, and a function that sets its
// desired fields. It leaves the server's defaults alone, or every pass would write.
func mutation(want client.Object) (client.Object, func()) {
	switch want := want.(type) {
	case *corev1.ConfigMap:
		live := &corev1.ConfigMap{}
		return live, func() { live.Data = want.Data }
	case *corev1.Secret:
		live := &corev1.Secret{}
		return live, func() { live.Data = want.Data }
	case *corev1.ServiceAccount:
		return &corev1.ServiceAccount{}, func() {}
	case *corev1.Service:
		live := &corev1.Service{}
		return live, func() {
			if live.ResourceVersion == "" {
				want.Spec.DeepCopyInto(&live.Spec)
			}
			live.Spec.Selector, live.Spec.Ports[0].Port = want.Spec.Selector, want.Spec.Ports[0].Port
		}
	case *rbacv1.Role:
		live := &rbacv1.Role{}
		return live, func() { live.Rules = want.Rules }
	}
	live, spec := &appsv1.Deployment{}, &want.(*appsv1.Deployment).Spec
	return live, func() {
		if live.ResourceVersion == "" {
			spec.DeepCopyInto(&live.Spec)
			return
		}
		live.Spec.Replicas, live.Spec.Template.Labels = spec.Replicas, spec.Template.Labels
		to, from := &live.Spec.Template.Spec.Containers[0], &spec.Template.Spec.Containers[0]
		to.Image, to.Env, to.Ports = from.Image, from.Env, from.Ports
	}
}
