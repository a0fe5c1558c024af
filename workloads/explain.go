package workloads

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

const (
	// lookAgain is how often the Pods of an unready workload are read. Their problems cause no event on the workload.
	lookAgain = 10 * time.Second
	// maxPods limits how many Pods one check reads, and maxCause how much text it puts in a condition.
	maxPods  = 500
	maxCause = 256
)

// Explain returns readiness checks for Deployments, StatefulSets, DaemonSets and
// Jobs. They judge as the built-in ones do, but name the cause of a wait or a
// failure: "Pod db-0: ImagePullBackOff for db:9". They also say if a Pod is of an
// earlier revision and has to be deleted, which is left to a person.
//
// A ready workload costs no request. r should be uncached, as the manager's
// GetAPIReader is. If it lacks a permission, the message is only less detailed.
func Explain(r client.Reader) waves.Checks {
	check := explainer{direct.Reader(r)}.check
	checks := waves.Checks{object.Job: check}
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		checks[appsv1.SchemeGroupVersion.WithKind(kind).GroupKind()] = check
	}
	return checks
}

type explainer struct{ client.Reader }

func (e explainer) check(ctx context.Context, live *unstructured.Unstructured) (report.Status, error) {
	status, failure := waves.Checks(nil).Ready(ctx, live)
	if status.Done {
		return status, failure
	}
	cause, err := e.cause(ctx, live)
	cause = object.Clip(cause, maxCause)
	var failed *report.Error
	switch {
	case errors.As(failure, &failed) && cause != "":
		return status, fail.Permanent(failed.Ref, "%w; %s", failed.Err, cause)
	case failure != nil:
		return status, failure
	case !apierrors.IsForbidden(err):
		status.RetryAfter = lookAgain
	}
	status.Message = cmp.Or(cause, status.Message)
	return status, nil
}

// cause returns the problem of the first Pod, by name, that has one. If none has, it says why Pods are missing.
func (e explainer) cause(ctx context.Context, workload *unstructured.Unstructured) (string, error) {
	pods, err := e.pods(ctx, workload)
	// Looking up a Pod's volumes costs requests, so do it for one Pod only. The others usually wait for the same thing.
	lookedInto := false
	for _, pod := range pods {
		trouble := troubleOf(&pod)
		if !lookedInto && (trouble == "" && isBeingSetUp(&pod) || strings.Contains(trouble, "PersistentVolumeClaim")) {
			trouble, lookedInto = cmp.Or(e.missingVolumeSource(ctx, &pod), trouble), true
		}
		switch stuck := isStuck(workload, &pod); {
		case stuck && trouble == "":
			return "Pod " + pod.Name + " is of an earlier revision and has to be deleted, unless it becomes ready", nil
		case stuck:
			return "Pod " + pod.Name + " is of an earlier revision and has to be deleted: " + trouble, nil
		case trouble != "":
			return "Pod " + pod.Name + ": " + trouble, nil
		}
	}
	refusal := replicaFailure(workload)
	tooFew := int64(len(pods)) < wantedPods(workload)
	if err == nil && workload.GetKind() != "Deployment" && tooFew && !slices.ContainsFunc(pods, isStarting) {
		refusal = e.failedCreate(ctx, workload)
	}
	if refusal == "" {
		return "", err
	}
	return "a Pod cannot be created: " + fail.WhyPodIsRefused(refusal), err
}

// pods lists the workload's Pods. It leaves out terminating ones, and those of another workload with the same labels.
func (e explainer) pods(ctx context.Context, workload *unstructured.Unstructured) ([]corev1.Pod, error) {
	var labels metav1.LabelSelector
	if err := decode(workload, &labels, "spec", "selector"); err != nil {
		return nil, err
	}
	selector, err := metav1.LabelSelectorAsSelector(&labels)
	if err != nil {
		return nil, err
	}
	var list corev1.PodList
	inNamespace := client.InNamespace(workload.GetNamespace())
	if err := e.List(ctx, &list, inNamespace, client.MatchingLabelsSelector{Selector: selector}, client.Limit(maxPods)); err != nil {
		return nil, err
	}
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		owner := metav1.GetControllerOfNoCopy(&pod)
		if owner == nil || pod.DeletionTimestamp != nil {
			return true
		}
		if workload.GetKind() == "Deployment" {
			replicaSet := workload.GetName() + "-" + pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
			// An evicted Pod stays around long after its ReplicaSet has replaced it.
			return pod.Status.Phase == corev1.PodFailed || owner.Name != replicaSet
		}
		return owner.UID != workload.GetUID()
	})
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods, nil
}

// missingVolumeSource names a claim, ConfigMap or Secret that the Pod waits for, which the Pod's status does not.
func (e explainer) missingVolumeSource(ctx context.Context, pod *corev1.Pod) string {
	for _, v := range pod.Spec.Volumes { // the scheduler waits for a claim even if no container mounts it
		if v.PersistentVolumeClaim == nil {
			continue
		}
		var pvc corev1.PersistentVolumeClaim
		name := v.PersistentVolumeClaim.ClaimName
		if err := e.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, &pvc); apierrors.IsNotFound(err) {
			return "PersistentVolumeClaim " + name + " does not exist"
		} else if err == nil && pvc.Status.Phase != corev1.ClaimBound {
			return "PersistentVolumeClaim " + name + " is not bound"
		}
	}
	// Check only volumes: the kubelet itself reports a missing source of an environment variable.
	all, looked := uses{}, map[input]bool{}
	all.addVolumes(&pod.Spec)
	for _, u := range all.sorted() {
		if !all[u].required || looked[u.input] {
			continue
		}
		looked[u.input] = true
		meta := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: u.kind}}
		if apierrors.IsNotFound(e.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: u.name}, meta)) {
			return u.input.String() + " does not exist"
		}
	}
	return ""
}

func replicaFailure(workload *unstructured.Unstructured) string {
	var status struct {
		Conditions []struct {
			Type    string `json:"type"`
			Message string `json:"message"`
		} `json:"conditions"`
	}
	_ = decode(workload, &status, "status") // a status of another shape explains nothing
	for _, c := range status.Conditions {
		if c.Type == string(appsv1.DeploymentReplicaFailure) {
			return c.Message
		}
	}
	return ""
}

func wantedPods(workload *unstructured.Unstructured) int64 {
	for _, path := range [][]string{{"spec", "replicas"}, {"spec", "parallelism"}, {"status", "desiredNumberScheduled"}} {
		if n, found, _ := unstructured.NestedInt64(workload.Object, path...); found {
			return n
		}
	}
	return 0
}

// failedCreate returns the latest FailedCreate Event's message. Only a Deployment reports a refused Pod in its status.
func (e explainer) failedCreate(ctx context.Context, workload client.Object) string {
	var events corev1.EventList
	aboutWorkload := client.MatchingFields{"involvedObject.uid": string(workload.GetUID()), "reason": "FailedCreate"}
	if e.List(ctx, &events, client.InNamespace(workload.GetNamespace()), aboutWorkload) != nil || len(events.Items) == 0 {
		return ""
	}
	return slices.MaxFunc(events.Items, func(a, b corev1.Event) int {
		return cmp.Or(a.LastTimestamp.Compare(b.LastTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}).Message
}
