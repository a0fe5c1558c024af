package clustertest

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/replicas"
	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

var (
	podResource         = corev1.Resource("pods")
	claimResource       = corev1.Resource("persistentvolumeclaims")
	statefulSetResource = appsv1.Resource("statefulsets")
)

// standInClass is given to a claim whose StorageClass does not exist, since only a claim with one can grow.
const standInClass = "clustertest"

// statefulSets stands in for the StatefulSet controller, or waits for it if the cluster runs it.
type statefulSets struct {
	cluster *Cluster
	ledger  *ledger
	// names has each Pod and claim that a StatefulSet has wanted.
	names     sets.Set[place]
	templates map[string]corev1.PodTemplateSpec
	// podless has the generation at which the server refused a StatefulSet's Pod or claim.
	podless map[types.UID]int64
}

func newStatefulSets(cluster *Cluster, l *ledger) *statefulSets {
	return &statefulSets{cluster, l, sets.New[place](), map[string]corev1.PodTemplateSpec{}, map[types.UID]int64{}}
}

// made reports whether obj is a StatefulSet's Pod or claim.
func (s *statefulSets) made(obj *unstructured.Unstructured) bool {
	at := place{podResource, obj.GetNamespace(), obj.GetName()}
	if obj.GetKind() == state.ClaimKind {
		at.resource = claimResource
	} else if obj.GetKind() != "Pod" {
		return false
	}
	return s.names.Has(at) && !s.ledger.origin(obj).created
}

// runs reports whether obj is a StatefulSet that gets Pods.
func (s *statefulSets) runs(obj *unstructured.Unstructured) bool {
	return obj.GroupVersionKind() == appsv1.SchemeGroupVersion.WithKind("StatefulSet") &&
		s.ledger.origin(obj).creation != nil && s.podless[obj.GetUID()] != obj.GetGeneration()
}

// advance takes each of the controller's StatefulSets one step on, and reports whether any is not yet rolled out.
func (s *statefulSets) advance(ctx context.Context, live survey) (busy bool, err error) {
	for _, obj := range live[statefulSetResource] {
		if !s.runs(obj) || obj.GetDeletionTimestamp() != nil {
			continue
		}
		set, err := s.gather(obj, live)
		switch {
		case err != nil:
			return false, err
		case s.lookOutFor(set.StatefulSet):
			busy = true
		case s.cluster.runsStatefulSets:
			set.Revision = set.Status.UpdateRevision
			busy = busy || !set.RolledOut()
		default:
			acted, err := s.simulate(ctx, set)
			if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
				return false, fmt.Errorf("run the Pods of StatefulSet %s: %w", set.Name, err)
			}
			busy = busy || acted
		}
	}
	return busy, nil
}

func (s *statefulSets) gather(obj *unstructured.Unstructured, live survey) (replicas.Set, error) {
	set := replicas.Set{StatefulSet: &appsv1.StatefulSet{}, Templates: s.templates}
	var podErr, claimErr error
	set.Pods, podErr = byName[corev1.Pod](live[podResource], obj.GetNamespace())
	set.Claims, claimErr = byName[corev1.PersistentVolumeClaim](live[claimResource], obj.GetNamespace())
	return set, errors.Join(podErr, claimErr, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, set.StatefulSet))
}

func byName[T any](objs []*unstructured.Unstructured, namespace string) (map[string]*T, error) {
	all := map[string]*T{}
	for _, obj := range objs {
		if obj.GetNamespace() != namespace {
			continue
		}
		all[obj.GetName()] = new(T)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, all[obj.GetName()]); err != nil {
			return nil, fmt.Errorf("read %s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
	}
	return all, nil
}

// lookOutFor adds the StatefulSet's Pods and claims to the surveys, and reports whether the last one may have missed any.
func (s *statefulSets) lookOutFor(set *appsv1.StatefulSet) (missed bool) {
	for _, pod := range replicas.PodNames(set) {
		places := []place{{podResource, set.Namespace, pod}}
		for _, template := range set.Spec.VolumeClaimTemplates {
			places = append(places, place{claimResource, set.Namespace, replicas.ClaimName(template, pod)})
		}
		for _, at := range places {
			s.names.Insert(at)
			missed = s.ledger.lookAlsoIn(at, "v1") || missed
		}
	}
	return missed
}

func (s *statefulSets) simulate(ctx context.Context, set replicas.Set) (acted bool, err error) {
	c := s.cluster.client
	set.Revision = replicas.Revision(set.StatefulSet)
	s.templates[set.Revision] = set.Spec.Template
	plan := set.Next()
	for _, obj := range plan.Reown {
		if err := c.Update(ctx, obj); err != nil {
			return true, err
		}
	}
	for _, obj := range plan.Delete {
		if err := c.Delete(ctx, obj, client.Preconditions{UID: ptr.To(obj.GetUID())}); err != nil {
			return true, err
		}
		s.ledger.deletedByStatefulSet(obj.GetUID())
	}
	for _, obj := range plan.Create {
		err := s.create(ctx, obj)
		if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
			// The test's cluster may lack what a real one has, such as a PriorityClass.
			s.podless[set.UID] = set.Generation
			s.ledger.remark("StatefulSet %s is marked ready without its Pods: %v", set.Name, err)
			return true, nil
		}
		if err != nil {
			return true, err
		}
	}
	if len(plan.Reown)+len(plan.Delete)+len(plan.Create) > 0 {
		return true, nil
	}
	status := set.NextStatus()
	if equality.Semantic.DeepEqual(status, set.Status) {
		return false, nil
	}
	set.Status = status
	return true, c.Status().Update(ctx, set.StatefulSet)
}

func (s *statefulSets) create(ctx context.Context, obj client.Object) error {
	if claim, ok := obj.(*corev1.PersistentVolumeClaim); ok {
		if err := s.giveClass(ctx, claim); err != nil {
			return err
		}
	}
	return s.cluster.client.Create(ctx, obj)
}

func (s *statefulSets) giveClass(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	c := s.cluster.client
	if name := ptr.Deref(claim.Spec.StorageClassName, ""); name != "" {
		if err := c.Get(ctx, client.ObjectKey{Name: name}, &storagev1.StorageClass{}); !apierrors.IsNotFound(err) {
			return err
		}
	}
	claim.Spec.StorageClassName = ptr.To(standInClass)
	return client.IgnoreAlreadyExists(c.Create(ctx, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: standInClass}, Provisioner: "reconcilekit.io/none", AllowVolumeExpansion: ptr.To(true),
	}))
}
