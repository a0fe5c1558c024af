package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// rollOnChange turns restarts on, and then changes what Deployment web takes its environment from.
func (d *demo) rollOnChange() []action {
	before := map[*appsv1.Deployment]corev1.PodTemplateSpec{}
	// rolled checks that only this Deployment, if any, has a new Pod template since the last check.
	rolled := func(only *appsv1.Deployment) action {
		return func(ctx context.Context) error {
			for _, deployment := range []*appsv1.Deployment{db, web} {
				live := &appsv1.Deployment{}
				if err := d.user.Get(ctx, client.ObjectKeyFromObject(deployment), live); err != nil {
					return err
				}
				old, known := before[deployment]
				if changed := known && !equality.Semantic.DeepEqual(old, live.Spec.Template); changed != (deployment == only) {
					return fmt.Errorf("the Deployment %s has a new Pod template: %t", live.Name, changed)
				}
				before[deployment] = live.Spec.Template
			}
			return nil
		}
	}
	return []action{
		rolled(nil),
		d.patch("set spec.restartOnChange", shop, `{"spec":{"restartOnChange":true}}`),
		d.status("Progressing", "default/web"), d.markReady(web), d.status("Ready", ""),
		rolled(nil), note("turning it on has changed no Pod template"),
		d.changeCurrency,
		eventually(rolled(web)), note("web, which uses ConfigMap settings, has a new Pod template; db has not"),
	}
}

func (d *demo) changeCurrency(ctx context.Context) error {
	bundle := shop.DeepCopy()
	if err := d.user.Get(ctx, client.ObjectKeyFromObject(shop), bundle); err != nil {
		return err
	}
	before := bundle.DeepCopy()
	for i, r := range bundle.Spec.Resources {
		bundle.Spec.Resources[i].Raw = bytes.ReplaceAll(r.Raw, []byte(`"EUR"`), []byte(`"CHF"`))
	}
	say("you", "change currency in spec.resources from EUR to CHF")
	return d.user.Patch(ctx, bundle, client.MergeFrom(before))
}

// stickPod does what the controllers and a kubelet would if the image of web's new Pod could not be pulled.
func (d *demo) stickPod(ctx context.Context) error {
	const hash = "7d4b9c"
	live := &appsv1.Deployment{}
	if err := d.user.Get(ctx, client.ObjectKeyFromObject(web), live); err != nil {
		return err
	}
	template := live.Spec.Template
	template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	replicas := &appsv1.ReplicaSet{
		ObjectMeta: ownedBy(live, "Deployment", hash),
		Spec:       appsv1.ReplicaSetSpec{Selector: live.Spec.Selector, Template: template},
	}
	if err := d.user.Create(ctx, replicas); err != nil {
		return err
	}
	pod := &corev1.Pod{ObjectMeta: ownedBy(replicas, "ReplicaSet", "x2k8p"), Spec: template.Spec}
	pod.Labels = template.Labels
	if err := d.user.Create(ctx, pod); err != nil {
		return err
	}
	say("simulated", "the new Pod %s cannot pull its image", pod.Name)
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name:  "web",
		State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}},
	}}
	midRollout := fmt.Appendf(nil, `{"status":{"observedGeneration":%d,"replicas":3,"updatedReplicas":1}}`, live.Generation)
	return errors.Join(
		d.user.Status().Update(ctx, pod),
		d.user.Status().Patch(ctx, live, client.RawPatch(types.MergePatchType, midRollout)),
	)
}

func ownedBy(owner client.Object, kind, suffix string) metav1.ObjectMeta {
	meta := named(owner.GetName() + "-" + suffix)
	meta.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
	return meta
}
