package workloads

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// This file reads a Pod's status. The kubelet cycles through several states for one problem, such as
// ErrImagePull and ImagePullBackOff. Each must give the same message, or the parent's condition would flap.

// troubleOf returns "" for a Pod that is ready, or only needs time.
func troubleOf(pod *corev1.Pod) string {
	if !isStarting(*pod) && pod.Status.Phase != corev1.PodFailed {
		return ""
	}
	if c := podCondition(pod, corev1.PodScheduled); c.Reason == corev1.PodReasonUnschedulable {
		why, _, _ := strings.Cut(c.Message, " preemption: ")
		return "unschedulable: " + strings.TrimRight(why, ". ")
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if trouble := containerTrouble(pod, c); trouble != "" {
			return trouble
		}
	}
	return ""
}

func containerTrouble(pod *corev1.Pod, c corev1.ContainerStatus) string {
	if c.Ready {
		return ""
	}
	if waiting := c.State.Waiting; waiting != nil {
		switch waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff":
			return "ImagePullBackOff for " + imageOf(pod, c)
		case "InvalidImageName", "ErrImageNeverPull":
			return waiting.Reason + " for " + imageOf(pod, c)
		case "CreateContainerConfigError":
			return "container " + c.Name + " cannot start: " + waiting.Message
		case "CreateContainerError":
			return "container " + c.Name + " cannot be created" // the runtime's message has IDs that change
		}
	}
	ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	restarts := pod.Spec.RestartPolicy != corev1.RestartPolicyNever
	if ended == nil || ended.ExitCode == 0 && c.RestartCount == 0 {
		return ""
	}
	runsForever := pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && slices.ContainsFunc(pod.Spec.Containers, named(c.Name))
	if ended.ExitCode == 0 && !runsForever {
		return "" // it was meant to end
	}
	code := fmt.Sprintf("exit code %d", ended.ExitCode)
	if ended.Reason == "OOMKilled" {
		code += " (OOMKilled)"
	}
	if !restarts {
		return "container " + c.Name + " ended with " + code
	}
	return "container " + c.Name + " is crash-looping with " + code
}

// imageOf prefers the spec, as the status keeps the last image that ran.
func imageOf(pod *corev1.Pod, c corev1.ContainerStatus) string {
	all := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	if i := slices.IndexFunc(all, named(c.Name)); i >= 0 {
		return all[i].Image
	}
	return c.Image
}

func named(name string) func(corev1.Container) bool {
	return func(c corev1.Container) bool { return c.Name == name }
}

// isStarting reports whether the Pod is neither ready nor finished.
func isStarting(pod corev1.Pod) bool {
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return !finished && podCondition(&pod, corev1.PodReady).Status != corev1.ConditionTrue
}

// isBeingSetUp reports whether the Pod may be waiting for its volumes.
func isBeingSetUp(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending }

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}
