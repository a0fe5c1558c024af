package clustertest

import (
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// errFinal is for a Job or Pod that can never become ready.
var errFinal = errors.New("it has already ended")

// setReady gives obj the status that its controller or a kubelet would in the end.
func setReady(obj client.Object) error {
	now := metav1.Now()
	switch o := obj.(type) {
	case *appsv1.Deployment:
		n := ptr.Deref(o.Spec.Replicas, 1)
		o.Status = appsv1.DeploymentStatus{
			ObservedGeneration: o.Generation,
			Replicas:           n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n,
			Conditions: []appsv1.DeploymentCondition{
				{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue, Reason: "MinimumReplicasAvailable"},
				{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionTrue, Reason: "NewReplicaSetAvailable"},
			},
		}
	case *appsv1.StatefulSet:
		n := ptr.Deref(o.Spec.Replicas, 1)
		revision := fmt.Sprintf("%s-%d", o.Name, o.Generation)
		o.Status = appsv1.StatefulSetStatus{
			ObservedGeneration: o.Generation,
			Replicas:           n, CurrentReplicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n,
			CurrentRevision: revision, UpdateRevision: revision,
			CollisionCount: o.Status.CollisionCount, // the server lets it only rise
		}
	case *appsv1.DaemonSet:
		o.Status = appsv1.DaemonSetStatus{
			ObservedGeneration:     o.Generation,
			DesiredNumberScheduled: 1, CurrentNumberScheduled: 1, UpdatedNumberScheduled: 1, NumberReady: 1, NumberAvailable: 1,
		}
	case *appsv1.ReplicaSet:
		n := ptr.Deref(o.Spec.Replicas, 1)
		o.Status = appsv1.ReplicaSetStatus{
			ObservedGeneration: o.Generation,
			Replicas:           n, FullyLabeledReplicas: n, ReadyReplicas: n, AvailableReplicas: n,
		}
	case *corev1.ReplicationController:
		n := ptr.Deref(o.Spec.Replicas, 1)
		o.Status = corev1.ReplicationControllerStatus{
			ObservedGeneration: o.Generation,
			Replicas:           n, FullyLabeledReplicas: n, ReadyReplicas: n, AvailableReplicas: n,
		}
	case *batchv1.Job:
		return completeJob(o, now)
	case *corev1.Pod:
		return runPod(o, now)
	case *corev1.PersistentVolumeClaim:
		o.Status.Phase = corev1.ClaimBound
		o.Status.AccessModes = o.Spec.AccessModes
		o.Status.Capacity = o.Spec.Resources.Requests
	}
	return nil
}

func completeJob(job *batchv1.Job, now metav1.Time) error {
	has := func(kind batchv1.JobConditionType) bool {
		return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Type == kind && c.Status == corev1.ConditionTrue
		})
	}
	if has(batchv1.JobFailed) || has(batchv1.JobFailureTarget) {
		return errFinal
	}
	if has(batchv1.JobComplete) {
		return nil
	}
	job.Status = batchv1.JobStatus{
		StartTime:      ptr.To(ptr.Deref(job.Status.StartTime, now)),
		CompletionTime: &now,
		Succeeded:      ptr.Deref(job.Spec.Completions, 1),
		Failed:         job.Status.Failed,
		Conditions: []batchv1.JobCondition{
			{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue, LastTransitionTime: now},
			{Type: batchv1.JobComplete, Status: corev1.ConditionTrue, LastTransitionTime: now},
		},
	}
	return nil
}

// runPod sets no address, so that nothing ever dials the Pod.
func runPod(pod *corev1.Pod, now metav1.Time) error {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return errFinal
	}
	pod.Status.Phase = corev1.PodRunning
	pod.Status.ObservedGeneration = pod.Generation
	pod.Status.StartTime = ptr.To(ptr.Deref(pod.Status.StartTime, now))
	pod.Status.Conditions, pod.Status.ContainerStatuses = nil, nil
	since := metav1.NewTime(pod.Status.StartTime.AddDate(0, 0, -1)) // so that no controller waits for minReadySeconds
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		met := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: since}
		pod.Status.Conditions = append(pod.Status.Conditions, met)
	}
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: true, Started: ptr.To(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *pod.Status.StartTime}},
		})
	}
	return nil
}
