package main

import (
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	memberLabel = "bench.reconcilekit.io/member"
	parentLabel = "bench.reconcilekit.io/parent"
	// concurrency is the number of requests in flight, for each contender that has such a setting.
	concurrency = 16
)

var (
	configMapKind  = corev1.SchemeGroupVersion.WithKind("ConfigMap")
	secretKind     = corev1.SchemeGroupVersion.WithKind("Secret")
	roleKind       = rbacv1.SchemeGroupVersion.WithKind("Role")
	deploymentKind = appsv1.SchemeGroupVersion.WithKind("Deployment")
	kinds          = []schema.GroupVersionKind{configMapKind, secretKind, roleKind, deploymentKind}
)

// workload describes one parent's members. It holds no objects, so that whatever
// a contender keeps of them shows in its heap.
type workload struct {
	namespace, name string
	members         int
	// configBytes and secretBytes are the sizes of the data.
	configBytes, secretBytes int
	// revision is written to the first member alone.
	revision int
}

func newWorkload(namespace, name string, members int) workload {
	return workload{namespace: namespace, name: name, members: members, configBytes: 1000, secretBytes: 32}
}

func (w workload) key() client.ObjectKey {
	return client.ObjectKey{Namespace: w.namespace, Name: w.name}
}

// render returns two ConfigMaps, a Secret, a Role and a Deployment in every five members.
func (w workload) render() []client.Object {
	objs := make([]client.Object, w.members)
	for i := range objs {
		name := fmt.Sprintf("%s-%06d", w.name, i)
		var kind schema.GroupVersionKind
		switch i % 5 {
		case 0, 1:
			data := map[string]string{"config": filler(name, w.configBytes)}
			if i == 0 {
				data["revision"] = strconv.Itoa(w.revision)
			}
			kind, objs[i] = configMapKind, &corev1.ConfigMap{Data: data}
		case 2:
			kind, objs[i] = secretKind, &corev1.Secret{Data: map[string][]byte{"token": []byte(filler(name, w.secretBytes))}}
		case 3:
			kind, objs[i] = roleKind, &rbacv1.Role{Rules: []rbacv1.PolicyRule{
				{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "list", "watch"}},
			}}
		case 4:
			kind, objs[i] = deploymentKind, deployment(name)
		}
		objs[i].GetObjectKind().SetGroupVersionKind(kind)
		objs[i].SetNamespace(w.namespace)
		objs[i].SetName(name)
		objs[i].SetLabels(map[string]string{memberLabel: "true"})
	}
	return objs
}

func filler(seed string, size int) string { return strings.Repeat(seed, size/len(seed)+1)[:size] }

func deployment(name string) *appsv1.Deployment {
	return &appsv1.Deployment{Spec: appsv1.DeploymentSpec{
		Replicas: ptr.To[int32](1),
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{
				Name:  "app",
				Image: "example.invalid/app:1",
				Env:   []corev1.EnvVar{{Name: "NAME", Value: name}},
				Ports: []corev1.ContainerPort{{ContainerPort: 8080, Protocol: corev1.ProtocolTCP}},
			}}},
		},
	}}
}

// manifests returns the members as they would be read from files.
func (w workload) manifests() ([]*unstructured.Unstructured, error) {
	var objs []*unstructured.Unstructured
	for _, obj := range w.render() {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		if err != nil {
			return nil, fmt.Errorf("convert %s: %w", obj.GetName(), err)
		}
		delete(content, "status")
		unstructured.RemoveNestedField(content, "spec", "strategy")
		objs = append(objs, &unstructured.Unstructured{Object: content})
	}
	return objs, nil
}
