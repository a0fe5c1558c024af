package clustertest

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// workloadKind is a kind that setReady knows.
type workloadKind struct {
	kind     string
	resource schema.GroupVersionResource
	empty    client.Object // only ever copied
}

func workloadKinds() []workloadKind {
	apps, batch, core := appsv1.SchemeGroupVersion, batchv1.SchemeGroupVersion, corev1.SchemeGroupVersion
	return []workloadKind{
		{"Deployment", apps.WithResource("deployments"), &appsv1.Deployment{}},
		{"StatefulSet", apps.WithResource("statefulsets"), &appsv1.StatefulSet{}},
		{"DaemonSet", apps.WithResource("daemonsets"), &appsv1.DaemonSet{}},
		{"ReplicaSet", apps.WithResource("replicasets"), &appsv1.ReplicaSet{}},
		{"ReplicationController", core.WithResource("replicationcontrollers"), &corev1.ReplicationController{}},
		{"Job", batch.WithResource("jobs"), &batchv1.Job{}},
		{"Pod", core.WithResource("pods"), &corev1.Pod{}},
		{"PersistentVolumeClaim", core.WithResource("persistentvolumeclaims"), &corev1.PersistentVolumeClaim{}},
	}
}

// MarkReady stands in for the nodes that the cluster lacks. It makes the current
// spec of a Deployment, StatefulSet, DaemonSet, ReplicaSet or ReplicationController fully
// rolled out, a Job complete, a Pod ready (with no address) or a PersistentVolumeClaim bound.
//
// obj may be typed or unstructured. It only names the object, and is not changed.
// Any other kind is an error, as is a Job that has failed or a Pod that has ended.
func (c *Cluster) MarkReady(ctx context.Context, obj client.Object) error {
	key := client.ObjectKeyFromObject(obj)
	gvk, err := c.client.GroupVersionKindFor(obj)
	if err != nil {
		return fmt.Errorf("mark %s ready: %w", key, err)
	}
	for _, w := range workloadKinds() {
		if w.kind == gvk.Kind && w.resource.Group == gvk.Group {
			return c.markReady(ctx, w, key, func(client.Object) bool { return true })
		}
	}
	return fmt.Errorf("mark %s %s ready: the kind is not a built-in workload", gvk.Kind, key)
}

// markReady writes the ready status, if wanted holds for the live object.
func (c *Cluster) markReady(ctx context.Context, w workloadKind, key client.ObjectKey, wanted func(client.Object) bool) error {
	backoff := retry.DefaultRetry
	backoff.Steps = 20
	err := retry.RetryOnConflict(backoff, func() error {
		live := w.empty.DeepCopyObject().(client.Object)
		if err := c.client.Get(ctx, key, live); err != nil || !wanted(live) {
			return err
		}
		if err := setReady(live); err != nil {
			return err
		}
		err := c.client.Status().Update(ctx, live)
		if job, ok := live.(*batchv1.Job); ok && apierrors.IsInvalid(err) {
			// Newer servers demand this condition; some older ones allow it only with a success policy.
			job.Status.Conditions = slices.DeleteFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
				return c.Type == batchv1.JobSuccessCriteriaMet
			})
			err = c.client.Status().Update(ctx, job)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("mark %s %s ready: %w", w.kind, key, err)
	}
	return nil
}
