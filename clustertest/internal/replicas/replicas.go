// Package replicas decides what the StatefulSet controller would do with a
// StatefulSet's Pods and claims, if each Pod were ready at once. It does no I/O.
package replicas

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Set is a StatefulSet with what its namespace holds.
type Set struct {
	*appsv1.StatefulSet
	// Pods and Claims are by name.
	Pods   map[string]*corev1.Pod
	Claims map[string]*corev1.PersistentVolumeClaim
	// Revision names the current template, and Templates has the earlier ones that are known.
	Revision  string
	Templates map[string]corev1.PodTemplateSpec
}

// Plan is to be carried out in the order of its fields.
type Plan struct {
	// Reown has objects whose ownerReferences have changed.
	Reown, Delete, Create []client.Object
}

// Revision names a StatefulSet's template.
func Revision(set *appsv1.StatefulSet) string {
	digest := fnv.New32a()
	_ = json.NewEncoder(digest).Encode(set.Spec.Template) // it came from JSON
	return fmt.Sprintf("%s-%08x", set.Name, digest.Sum32())
}

// PodNames lists the Pods that the StatefulSet wants.
func PodNames(set *appsv1.StatefulSet) []string {
	start := ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	var names []string
	for i := range ptr.Deref(set.Spec.Replicas, 1) {
		names = append(names, fmt.Sprintf("%s-%d", set.Name, start+i))
	}
	return names
}

// ClaimName is that of the Pod's claim from the template.
func ClaimName(template corev1.PersistentVolumeClaim, pod string) string {
	return template.Name + "-" + pod
}

// Next returns what is to be done now.
func (s Set) Next() Plan {
	var plan Plan
	wanted := PodNames(s.StatefulSet)
	for _, name := range slices.Sorted(maps.Keys(s.Pods)) {
		if pod := s.Pods[name]; s.isMember(pod) && pod.DeletionTimestamp == nil && !slices.Contains(wanted, name) {
			plan.Delete = append(plan.Delete, pod)
			if s.policy().WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
				plan.Delete = append(plan.Delete, s.claimsOf(name)...)
			}
		}
	}
	for i, name := range wanted {
		switch pod := s.Pods[name]; {
		case pod == nil:
			plan.Create = append(plan.Create, s.newReplica(i, name)...)
		case !s.isMember(pod) || pod.DeletionTimestamp != nil:
		case s.rolls(i) && pod.Labels[appsv1.StatefulSetRevisionLabel] != s.Revision:
			plan.Delete = append(plan.Delete, pod)
		case metav1.GetControllerOf(pod) == nil:
			plan.Reown = append(plan.Reown, s.owning(pod, true))
		}
		for _, claim := range s.claimsOf(name) {
			if next := s.owning(claim, s.ownsClaims()); !equality.Semantic.DeepEqual(next, claim) {
				plan.Reown = append(plan.Reown, next)
			}
		}
	}
	return plan
}

// NextStatus counts the Pods as they are.
func (s Set) NextStatus() appsv1.StatefulSetStatus {
	status := appsv1.StatefulSetStatus{
		ObservedGeneration: s.Generation, CollisionCount: s.Status.CollisionCount,
		CurrentRevision: s.Status.CurrentRevision, UpdateRevision: s.Revision,
	}
	count := map[string]int32{}
	for _, pod := range s.Pods {
		if metav1.IsControlledBy(pod, s) {
			status.Replicas++
			count[pod.Labels[appsv1.StatefulSetRevisionLabel]]++
		}
	}
	if status.CurrentRevision == "" || count[s.Revision] == status.Replicas {
		status.CurrentRevision = s.Revision
	}
	status.ReadyReplicas, status.AvailableReplicas = status.Replicas, status.Replicas
	status.CurrentReplicas, status.UpdatedReplicas = count[status.CurrentRevision], count[s.Revision]
	return status
}

// RolledOut reports whether the real controller has nothing left to do.
func (s Set) RolledOut() bool {
	plan, want, got := s.Next(), s.NextStatus(), s.Status
	return len(plan.Delete)+len(plan.Create) == 0 && got.ObservedGeneration == s.Generation &&
		got.Replicas == want.Replicas && got.AvailableReplicas == want.AvailableReplicas && got.UpdatedReplicas == want.UpdatedReplicas
}

func (s Set) isMember(pod *corev1.Pod) bool {
	suffix, named := strings.CutPrefix(pod.Name, s.Name+"-")
	_, err := strconv.ParseUint(suffix, 10, 31)
	isOrphan := metav1.GetControllerOf(pod) == nil && pod.Labels[appsv1.StatefulSetPodNameLabel] == pod.Name
	return named && err == nil && (isOrphan || metav1.IsControlledBy(pod, s))
}

func (s Set) partition() int {
	return int(ptr.Deref(ptr.Deref(s.Spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{}).Partition, 0))
}

func (s Set) rolls(i int) bool {
	return s.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType && i >= s.partition()
}

func (s Set) policy() appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy {
	return ptr.Deref(s.Spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
}

func (s Set) ownsClaims() bool {
	return s.policy().WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
}

func (s Set) claimsOf(pod string) []client.Object {
	var all []client.Object
	for _, template := range s.Spec.VolumeClaimTemplates {
		if claim := s.Claims[ClaimName(template, pod)]; claim != nil && claim.DeletionTimestamp == nil {
			all = append(all, claim)
		}
	}
	return all
}

// owning returns a copy of obj with or without the StatefulSet as its controller. It leaves another controller in place.
func (s Set) owning(obj client.Object, owns bool) client.Object {
	obj = obj.DeepCopyObject().(client.Object)
	refs := obj.GetOwnerReferences()
	switch {
	case owns && metav1.GetControllerOf(obj) == nil:
		obj.SetOwnerReferences(append(refs, *metav1.NewControllerRef(s, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))))
	case !owns:
		obj.SetOwnerReferences(slices.DeleteFunc(refs, func(ref metav1.OwnerReference) bool { return ref.UID == s.UID }))
	}
	return obj
}

// newReplica returns the claims that are missing, and then the Pod. It returns nothing while a claim is terminating.
func (s Set) newReplica(i int, name string) []client.Object {
	revision, template := s.Revision, s.Spec.Template
	if earlier, known := s.Templates[s.Status.CurrentRevision]; known && i < s.partition() {
		revision, template = s.Status.CurrentRevision, earlier
	}
	template = *template.DeepCopy()
	pod := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: s.Namespace, Name: name, Annotations: template.Annotations, Finalizers: template.Finalizers,
		Labels: merged(template.Labels, map[string]string{
			appsv1.StatefulSetRevisionLabel: revision,
			appsv1.StatefulSetPodNameLabel:  name,
			appsv1.PodIndexLabel:            strings.TrimPrefix(name, s.Name+"-"),
		}),
	}}
	// A Pod on a node would wait for a kubelet to end it.
	pod.Spec.NodeName, pod.Spec.Hostname, pod.Spec.Subdomain = "", name, s.Spec.ServiceName

	var all []client.Object
	for _, template := range s.Spec.VolumeClaimTemplates {
		claim := template.DeepCopy()
		claim.Namespace, claim.Name = s.Namespace, ClaimName(template, name)
		claim.Labels, claim.Status = merged(claim.Labels, s.Spec.Selector.MatchLabels), corev1.PersistentVolumeClaimStatus{}
		switch existing := s.Claims[claim.Name]; {
		case existing == nil:
			all = append(all, s.owning(claim, s.ownsClaims()))
		case existing.DeletionTimestamp != nil:
			return nil
		}
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == template.Name })
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: template.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
		}})
	}
	return append(all, s.owning(pod, true))
}

func merged(a, b map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, a)
	maps.Copy(all, b)
	return all
}
