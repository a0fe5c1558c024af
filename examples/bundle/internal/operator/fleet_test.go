package operator

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// site is a namespace. All go through the same steps, each until its Bundles are deleted.
type site struct {
	*rig.Hands
	collect bool
	end     ending
	// seen is what the namespace held after the last step.
	seen snapshot
}

// fleet is the sites that have not ended.
type fleet struct {
	t       *testing.T
	cluster *clustertest.Cluster
	sites   []*site
	// conditions has, for each Bundle's name, its reason at rest and parts of its message.
	conditions map[string][]string
	// ran has the namespace and name of each Job that has run.
	ran map[client.ObjectKey]types.UID
}

func (f *fleet) each(do func(*site)) {
	for _, s := range f.sites {
		do(s)
	}
}

func (f *fleet) list(apiVersion, kind string, opts ...client.ListOption) []rig.Object {
	list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind + "List"}}
	rig.Must(f.t, f.cluster.Client().List(f.t.Context(), list, opts...))
	return list.Items
}

// runNodes stands in for kubelets and storage. No Job can end without it, so it sees every run.
func (f *fleet) runNodes() {
	f.t.Helper()
	due := f.list("v1", "Pod", client.MatchingFields{"status.phase": "Pending"})
	due = slices.DeleteFunc(due, func(pod rig.Object) bool { return pod.GetLabels()["app"] == "broken" })
	for _, claim := range f.list("v1", "PersistentVolumeClaim") {
		if rig.Field(&claim, "status.phase") == "Pending" {
			due = append(due, claim)
		}
	}
	for _, job := range f.list("batch/v1", "Job") {
		key := client.ObjectKeyFromObject(&job)
		if uid, ran := f.ran[key]; !ran {
			f.ran[key], due = job.GetUID(), append(due, job)
		} else if uid != job.GetUID() {
			f.t.Fatalf("Job %s runs again", key)
		}
	}
	for _, obj := range due {
		rig.Must(f.t, client.IgnoreNotFound(f.cluster.MarkReady(f.t.Context(), &obj)))
	}
}

// reconciled erases each Bundle's status, and waits until it is back. Both builds write
// it under an optimistic lock, so it can only come from a pass that began after this call.
func (f *fleet) reconciled() {
	f.t.Helper()
	f.each(func(s *site) {
		for name := range f.conditions {
			s.PatchStatus(bundleNamed(name), `status: null`)
		}
	})
	rig.Eventually(f.t, func() (err error) {
		f.runNodes()
		for _, obj := range f.list(GroupVersion.String(), "Bundle") {
			var b Bundle
			rig.Must(f.t, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &b))
			got, want := meta.FindStatusCondition(b.Status.Conditions, "Ready"), f.conditions[b.Name]
			if got == nil || got.ObservedGeneration != b.Generation || got.Reason != want[0] ||
				slices.ContainsFunc(want[1:], func(part string) bool { return !strings.Contains(got.Message, part) }) {
				err = errors.Join(err, fmt.Errorf("Bundle %s/%s of generation %d has the condition %+v, want %q", b.Namespace, b.Name, b.Generation, got, want))
			}
		}
		return err
	})
}

type snapshot map[types.UID]*rig.Object

// look returns a snapshot of each namespace.
func (f *fleet) look() map[string]snapshot {
	all := map[string]snapshot{}
	for apiVersion, kinds := range map[string][]string{
		"v1":                  {"ConfigMap", "Secret", "Service", "PersistentVolumeClaim", "Pod"},
		"apps/v1":             {"Deployment", "ReplicaSet", "StatefulSet", "ControllerRevision"},
		"batch/v1":            {"Job"},
		GroupVersion.String(): {"Bundle"},
	} {
		for _, kind := range kinds {
			for _, obj := range f.list(apiVersion, kind) {
				if all[obj.GetNamespace()] == nil {
					all[obj.GetNamespace()] = snapshot{}
				}
				all[obj.GetNamespace()][obj.GetUID()] = &obj
			}
		}
	}
	return all
}

// nameOf gives an object with a random name that of its workload.
func nameOf(obj *rig.Object) string {
	if isDerived(obj) {
		return obj.GetKind() + " " + obj.GetLabels()["app"]
	}
	return obj.GetKind() + " " + obj.GetName()
}

func isDerived(obj *rig.Object) bool {
	return slices.Contains([]string{"Pod", "ReplicaSet", "ControllerRevision"}, obj.GetKind())
}

// aspects are the parts of an object that are compared.
func aspects(obj *rig.Object) map[string]any {
	if isDerived(obj) {
		return nil // they only come and go
	}
	all := map[string]any{"deletion": obj.GetDeletionTimestamp() != nil}
	if obj.GetKind() == "Bundle" {
		return all
	}
	spec, _, _ := unstructured.NestedMap(obj.Object, "spec")
	all["template"], all["generation"], all["data"], all["spec"] = spec["template"], obj.GetGeneration(), obj.Object["data"], spec
	delete(spec, "template")
	return all
}

// changes goes by UID, so an object that was replaced is both "deleted" and "created".
func (before snapshot) changes(after snapshot) (all []string) {
	for uid, obj := range after {
		if before[uid] == nil {
			all = append(all, nameOf(obj)+": created")
		}
	}
	for uid, obj := range before {
		if after[uid] == nil {
			all = append(all, nameOf(obj)+": deleted")
			continue
		}
		now := aspects(after[uid])
		for aspect, was := range aspects(obj) {
			if !reflect.DeepEqual(was, now[aspect]) {
				all = append(all, nameOf(obj)+": "+aspect)
			}
		}
	}
	slices.Sort(all)
	return all
}

// without takes from a one item for each in b.
func without(a, b []string) []string {
	a = slices.Clone(a)
	for _, item := range b {
		if i := slices.Index(a, item); i >= 0 {
			a = slices.Delete(a, i, i+1)
		}
	}
	return a
}

// step waits for the operator, and wants exactly these changes in each site since
// the last step. Each is like "Deployment web: template, generation".
func (f *fleet) step(name string, changes ...string) {
	f.t.Helper()
	f.t.Log(name)
	var want []string
	for _, change := range changes {
		object, list, _ := strings.Cut(change, ": ")
		for aspect := range strings.SplitSeq(list, ", ") {
			want = append(want, object+": "+aspect)
		}
	}
	f.reconciled()
	var now map[string]snapshot
	// Kubernetes' own controllers may have yet to do their part.
	rig.Eventually(f.t, func() (err error) {
		now = f.look()
		f.each(func(s *site) {
			got := s.seen.changes(now[s.NS])
			if unwanted := without(got, want); len(unwanted) > 0 {
				f.t.Errorf("%s: %s has the unwanted changes %q", name, s.NS, unwanted)
			}
			if missing := without(want, got); len(missing) > 0 {
				err = errors.Join(err, fmt.Errorf("%s: %s lacks the changes %q", name, s.NS, missing))
			}
		})
		if f.t.Failed() {
			f.t.FailNow()
		}
		return err
	})
	f.each(func(s *site) { s.seen = now[s.NS] })
}

// marks returns what a write to a member leaves in its metadata. The resourceVersion would move with the status too.
func (f *fleet) marks() map[string]any {
	all := map[string]any{}
	f.each(func(s *site) {
		for _, obj := range s.seen {
			if isMember(obj) {
				managers := slices.DeleteFunc(obj.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Subresource == "status" })
				all[s.NS+": "+nameOf(obj)] = []any{obj.GetLabels(), obj.GetAnnotations(), obj.GetOwnerReferences(), managers}
			}
		}
	})
	return all
}

func isMember(obj *rig.Object) bool { return obj.GetLabels()["applyset.kubernetes.io/part-of"] != "" }

// wantCollect checks who would tear each Bundle down. kept names the members that the garbage collector must not get.
func (f *fleet) wantCollect(kept ...string) {
	f.t.Helper()
	f.each(func(s *site) {
		for _, obj := range s.seen {
			if obj.GetKind() == "Bundle" && (len(obj.GetFinalizers()) == 0) != s.collect {
				f.t.Fatalf("%s: %s has the finalizers %q", s.NS, nameOf(obj), obj.GetFinalizers())
			}
			if isMember(obj) && (len(obj.GetOwnerReferences()) > 0) != (s.collect && !slices.Contains(kept, obj.GetName())) {
				f.t.Fatalf("%s: %s has the owners %v", s.NS, nameOf(obj), obj.GetOwnerReferences())
			}
		}
	})
}

// end deletes the Bundles of the sites with that ending. The function that it
// returns waits until those sites hold only what is meant to stay.
func (f *fleet) end(end ending, stayIn func(*site) []string) (wait func()) {
	var ended []*site
	f.each(func(s *site) {
		if s.end == end {
			ended = append(ended, s)
			for name := range f.conditions {
				s.Delete(bundleNamed(name))
			}
		}
	})
	f.sites = slices.DeleteFunc(f.sites, func(s *site) bool { return s.end == end })
	return func() {
		f.t.Helper()
		f.t.Log("teardown", end)
		rig.Eventually(f.t, func() (err error) {
			f.runNodes()
			now := f.look()
			for _, s := range ended {
				stay := stayIn(s)
				maps.DeleteFunc(s.seen, func(_ types.UID, obj *rig.Object) bool { return !slices.Contains(stay, nameOf(obj)) })
				if len(s.seen) != len(stay) {
					f.t.Fatalf("%s did not have all of %q", s.NS, stay)
				}
				if wrong := s.seen.changes(now[s.NS]); len(wrong) > 0 {
					err = errors.Join(err, fmt.Errorf("%s differs from what should stay (\"created\" is a leak): %q", s.NS, wrong))
				}
			}
			return err
		})
	}
}
