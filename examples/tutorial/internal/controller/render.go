package controller

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	webv1 "github.com/reconcilekit/reconcilekit/examples/tutorial/api/v1"
)

// render returns every object that the site should have now.
func render(site *webv1.Website) []client.Object {
	name := metav1.ObjectMeta{Name: site.Name}
	labels := map[string]string{"web.example.com/site": site.Name}

	page := &corev1.ConfigMap{ObjectMeta: name, Data: map[string]string{"index.html": site.Spec.HTML}}
	server := &appsv1.Deployment{ObjectMeta: name, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec: corev1.PodSpec{
				Containers: []corev1.Container{{
					Name:         "nginx",
					Image:        "nginx:1.27",
					VolumeMounts: []corev1.VolumeMount{{Name: "page", MountPath: "/usr/share/nginx/html"}},
				}},
				Volumes: []corev1.Volume{{Name: "page", VolumeSource: corev1.VolumeSource{
					ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: page.Name}},
				}}},
			},
		},
	}}
	objects := []client.Object{page, server}

	if site.Spec.Expose {
		objects = append(objects, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: site.Name, Annotations: map[string]string{"reconcilekit.io/wave": "1"}},
			Spec:       corev1.ServiceSpec{Selector: labels, Ports: []corev1.ServicePort{{Port: 80}}},
		})
	}
	return objects
}
