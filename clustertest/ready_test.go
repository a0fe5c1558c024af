package clustertest_test

import (
	"context"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// workloads returns one object of each kind that MarkReady knows, by kind.
func workloads(namespace string) map[string]client.Object {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: "web"}
	labels := map[string]string{"app": "web"}
	selector := &metav1.LabelSelector{MatchLabels: labels}
	pod := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}},
	}
	once := *pod.DeepCopy()
	once.Spec.RestartPolicy = corev1.RestartPolicyNever
	three := ptr.To[int32](3)
	return map[string]client.Object{
		"Deployment":  &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: three, Selector: selector, Template: pod}},
		"StatefulSet": &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: three, Selector: selector, Template: pod}},
		"ReplicaSet":  &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: three, Selector: selector, Template: pod}},
		"DaemonSet":   &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: pod}},
		"Job":         &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Completions: three, Template: once}},
		"Pod":         &corev1.Pod{ObjectMeta: meta, Spec: pod.Spec},
		"PersistentVolumeClaim": &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
		}},
	}
}

func live(t *testing.T, obj client.Object) *unstructured.Unstructured {
	t.Helper()
	gvk, err := cluster.Client().GroupVersionKindFor(obj)
	must(t, err)
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(gvk)
	must(t, cluster.Client().Get(t.Context(), client.ObjectKeyFromObject(obj), u))
	return u
}

func ready(t *testing.T, obj client.Object) bool {
	t.Helper()
	result, err := status.Compute(live(t, obj))
	must(t, err)
	return result.Status == status.CurrentStatus
}

func TestMarkReadySatisfiesKstatus(t *testing.T) {
	t.Parallel()
	for kind, obj := range workloads(cluster.Namespace(t)) {
		t.Run(kind, func(t *testing.T) {
			must(t, cluster.Client().Create(t.Context(), obj.DeepCopyObject().(client.Object)))
			if ready(t, obj) {
				t.Fatal("ready before MarkReady")
			}
			must(t, cluster.MarkReady(t.Context(), obj))
			if !ready(t, obj) {
				t.Errorf("not ready: %v", live(t, obj).Object["status"])
			}
			if obj.GetResourceVersion() != "" {
				t.Error("MarkReady changed its argument")
			}

			// From 1.37 a controller adds a condition to a new claim, which may fall between the two reads.
			changed := true
			for try := 0; changed && try < 3; try++ {
				before := live(t, obj)
				must(t, cluster.MarkReady(t.Context(), before))
				changed = live(t, obj).GetResourceVersion() != before.GetResourceVersion()
			}
			if changed {
				t.Error("each further MarkReady changed the object")
			}
			if job, ok := obj.(*batchv1.Job); ok && (!exists(t, job) || job.Status.CompletionTime == nil || job.Status.Succeeded != 3) {
				t.Errorf("the Job is not complete: %+v", job.Status)
			}
		})
	}
}

func TestMarkReadyNamesWhatItCannotMark(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	if err := cluster.MarkReady(t.Context(), configMap(ns, "a")); err == nil || !strings.Contains(err.Error(), "ConfigMap "+ns+"/a") {
		t.Errorf("a ConfigMap: got %v", err)
	}
	pod := workloads(ns)["Pod"].(*corev1.Pod)
	if err := cluster.MarkReady(t.Context(), pod); !apierrors.IsNotFound(err) {
		t.Errorf("a missing Pod: got %v", err)
	}
	must(t, cluster.Client().Create(t.Context(), pod))
	pod.Status.Phase = corev1.PodFailed
	must(t, cluster.Client().Status().Update(t.Context(), pod))
	if err := cluster.MarkReady(t.Context(), pod); err == nil || !strings.Contains(err.Error(), "already ended") {
		t.Errorf("a failed Pod: got %v", err)
	}
}

func TestSimulateWorkloads(t *testing.T) {
	t.Parallel()
	const delay = 300 * time.Millisecond
	c, ns := cluster.Client(), cluster.Namespace(t)
	elsewhere := workloads(cluster.Namespace(t))["Deployment"]
	suspended := workloads(ns)["Job"].(*batchv1.Job)
	suspended.Name, suspended.Spec.Suspend = "suspended", ptr.To(true)
	must(t, c.Create(t.Context(), elsewhere))
	must(t, c.Create(t.Context(), suspended))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- cluster.SimulateWorkloads(ctx, ns, delay) }()

	all := workloads(ns)
	for _, obj := range all {
		must(t, c.Create(ctx, obj.DeepCopyObject().(client.Object)))
	}
	for kind, obj := range all {
		eventually(t, kind+" is ready", func() bool { return ready(t, obj) })
	}

	changed := time.Now()
	must(t, c.Patch(ctx, all["Deployment"], client.RawPatch("application/merge-patch+json", []byte(`{"spec":{"replicas":5}}`))))
	eventually(t, "the new spec is ready", func() bool { return ready(t, all["Deployment"]) })
	if took := time.Since(changed); took < delay {
		t.Errorf("the new spec was ready after %v, before the delay of %v", took, delay)
	}
	if ready(t, elsewhere) {
		t.Error("a Deployment in another namespace became ready")
	}
	if !exists(t, suspended) || suspended.Status.CompletionTime != nil {
		t.Error("a suspended Job completed")
	}
	cancel()
	must(t, <-done)
}
