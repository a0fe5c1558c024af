package replicas

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// roll carries out plans until there is nothing to do, and returns what it did.
func roll(t *testing.T, s *Set) string {
	t.Helper()
	s.Revision = Revision(s.StatefulSet)
	s.Templates[s.Revision] = s.Spec.Template
	var did []string
	store := func(verb string, objs []client.Object) {
		for _, obj := range objs {
			switch o := obj.(type) {
			case *corev1.Pod:
				s.Pods[o.Name] = o
				did = append(did, verb+o.Name+"@"+o.Annotations["v"])
			case *corev1.PersistentVolumeClaim:
				s.Claims[o.Name] = o
				did = append(did, verb+o.Name)
			}
		}
	}
	for range 5 {
		plan := s.Next()
		store("~", plan.Reown)
		for _, obj := range plan.Delete {
			delete(s.Pods, obj.GetName())
			delete(s.Claims, obj.GetName())
			did = append(did, "-"+obj.GetName())
		}
		store("+", plan.Create)
	}
	s.Status = s.NextStatus()
	if !s.RolledOut() {
		t.Errorf("it is not rolled out after %q", did)
	}
	return strings.Join(did, " ")
}

func TestNext(t *testing.T) {
	type policy = appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy
	newTemplate := func(s *Set) { s.Spec.Template.Annotations = map[string]string{"v": "b"} }
	for name, c := range map[string]struct {
		change  func(*Set)
		want    string
		updated int32
	}{
		"a rolling update": {newTemplate, "-db-0 -db-1 +db-0@b +db-1@b", 2},
		"OnDelete": {func(s *Set) {
			newTemplate(s)
			s.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
			delete(s.Pods, "db-1")
		}, "+db-1@b", 1},
		"a Pod below the partition comes back as it was": {func(s *Set) {
			newTemplate(s)
			s.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: ptr.To[int32](1)}
			delete(s.Pods, "db-0")
		}, "-db-1 +db-0@a +db-1@b", 1},
		"a scale-down keeps the claim": {func(s *Set) { s.Spec.Replicas = ptr.To[int32](1) }, "-db-1", 1},
		"whenScaled": {func(s *Set) {
			s.Spec.Replicas, s.Spec.PersistentVolumeClaimRetentionPolicy = ptr.To[int32](1), &policy{WhenScaled: "Delete"}
		}, "-db-1 -data-db-1", 1},
		"whenDeleted":                     {func(s *Set) { s.Spec.PersistentVolumeClaimRetentionPolicy = &policy{WhenDeleted: "Delete"} }, "~data-db-0 ~data-db-1", 2},
		"an orphan is adopted":            {func(s *Set) { s.Pods["db-0"].OwnerReferences = nil }, "~db-0@a", 2},
		"a claim comes only with its Pod": {func(s *Set) { delete(s.Claims, "data-db-0") }, "", 2},
		"another set's Pod is left alone": {func(s *Set) { s.Pods["db-7"] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "db-7"}} }, "", 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := &Set{
				StatefulSet: &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "db", UID: "u"}, Spec: appsv1.StatefulSetSpec{
					Replicas: ptr.To[int32](2), Selector: &metav1.LabelSelector{},
					Template:             corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"v": "a"}}},
					VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}},
				}},
				Pods: map[string]*corev1.Pod{}, Claims: map[string]*corev1.PersistentVolumeClaim{}, Templates: map[string]corev1.PodTemplateSpec{},
			}
			if got, want := roll(t, s), "+data-db-0 +db-0@a +data-db-1 +db-1@a"; got != want {
				t.Fatalf("at first got %q, want %q", got, want)
			}
			c.change(s)
			if got := roll(t, s); got != c.want || s.Status.UpdatedReplicas != c.updated {
				t.Errorf("got %q and %d updated, want %q and %d", got, s.Status.UpdatedReplicas, c.want, c.updated)
			}
		})
	}
}
