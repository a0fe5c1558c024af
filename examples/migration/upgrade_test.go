package main

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/internal/exampletest"
	"github.com/reconcilekit/reconcilekit/examples/migration/api"
	"github.com/reconcilekit/reconcilekit/examples/migration/render"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestMain(m *testing.M) { exampletest.Main(m, main, api.AddToScheme, "testdata") }

func database(name string) *rig.Object {
	return rig.YAML(`{apiVersion: migration.example.com/v1, kind: Database, metadata: {name: %q}, spec: {image: "db:1", replicas: 1, storage: 1Gi}}`, name)
}

// fleet is a namespace of Databases, and what has been seen of their children.
type fleet struct {
	*rig.Hands
	// seen is by kind and name.
	seen map[string]*rig.Object
	// rung is the version that runs.
	rung string
}

func (f *fleet) list(apiVersion, kind string) []rig.Object {
	list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind + "List"}}
	rig.Must(f.T, f.Client.List(f.T.Context(), list, client.InNamespace(f.NS)))
	return list.Items
}

func (f *fleet) children() map[string]*rig.Object {
	all := map[string]*rig.Object{}
	for _, child := range slices.Concat(f.list("v1", "ConfigMap"), f.list("v1", "Secret"), f.list("v1", "Service"),
		f.list("apps/v1", "StatefulSet"), f.list("monitoring.coreos.com/v1", render.ServiceMonitorKind.Kind)) {
		all[child.GetKind()+" "+child.GetName()] = &child
	}
	return all
}

// settle waits until each Database has been reconciled since now, and the namespace
// holds their children, the kept passwords and nothing else. No child may have been replaced, and only
// the named Databases may have another Pod template.
func (f *fleet) settle(mayRestart ...string) map[string]*rig.Object {
	f.T.Helper()
	var want []string
	databases := f.list("migration.example.com/v1", "Database")
	for _, db := range databases {
		f.PatchStatus(&db, `status: null`)
		name := db.GetName()
		want = append(want, "ConfigMap "+name+"-config", "Secret "+name+"-credentials", "Service "+name, "Service "+name+"-peers", "StatefulSet "+name)
		if rig.Field(&db, "spec.metrics") == true {
			want = append(want, "Service "+name+"-metrics", "ServiceMonitor "+name)
		}
	}
	for _, db := range databases {
		exampletest.AwaitCondition(f.Hands, &db, "Ready=True")
		f.WantField(&db, "metadata.finalizers", nil)
	}
	for name, child := range f.seen {
		if child.GetKind() == "Secret" && len(child.GetOwnerReferences()) == 0 {
			want = append(want, name) // the later version has it stay with the volumes
		}
	}
	slices.Sort(want)
	want = slices.Compact(want)
	var children map[string]*rig.Object
	rig.Eventually(f.T, func() error {
		children = f.children()
		if got := slices.Sorted(maps.Keys(children)); !slices.Equal(got, want) {
			return fmt.Errorf("the children are %q, want %q", got, want)
		}
		return nil
	})
	for name, child := range children {
		was := f.seen[name]
		switch {
		case was == nil:
		case was.GetUID() != child.GetUID():
			f.T.Errorf("%s was re-created", name)
		case !reflect.DeepEqual(rig.Field(was, "data.password"), rig.Field(child, "data.password")):
			f.T.Errorf("%s has another password", name)
		case !slices.Contains(mayRestart, child.GetName()) && !reflect.DeepEqual(rig.Field(was, "spec.template"), rig.Field(child, "spec.template")):
			f.T.Errorf("the Pods of %s were restarted:\n was %v\n now %v", name, rig.Field(was, "spec.template"), rig.Field(child, "spec.template"))
		case !f.hasSameOwnerRefs(was, child):
			f.T.Errorf("the ownerRefs of %s went from %v to %v", name, was.GetOwnerReferences(), child.GetOwnerReferences())
		}
	}
	f.seen = children
	return children
}

// hasSameOwnerRefs allows for a kept password, and for what the first version does to a reference that a Kit has created.
func (f *fleet) hasSameOwnerRefs(was, is *rig.Object) bool {
	want := was.GetOwnerReferences()
	if f.rung == "before" && len(want) == 1 {
		want[0].BlockOwnerDeletion = ptr.To(true)
	}
	kept := is.GetAnnotations()["generate.reconcilekit.io/keep"] == "true"
	return kept || reflect.DeepEqual(want, is.GetOwnerReferences())
}

func TestUpAndDownTheLadder(t *testing.T) {
	f := &fleet{Hands: exampletest.ApplySample(t)}
	simulated := make(chan error, 1)
	go func() { simulated <- f.Cluster.SimulateWorkloads(t.Context(), f.NS, 0) }()
	t.Cleanup(func() { rig.Must(t, <-simulated) })

	// Each phase adds three Databases. The first lives to the end, the second is
	// deleted in the same phase, and the third in the next one.
	name := func(role string, phase int) string { return fmt.Sprintf("%s-%d", role, phase) }
	// This goes from each rung to each other one.
	for phase, rung := range []string{"before", "small", "after", "before", "after", "small", "before"} {
		t.Logf("phase %d: %s", phase, rung)
		f.rung = rung
		stop := exampletest.Start(t, fmt.Sprint("-before=", rung == "before"), fmt.Sprint("-small=", rung == "small"))
		for child, live := range f.settle() {
			applied, member := live.GetAnnotations()["reconcilekit.io/applied"] != "", live.GetLabels()["applyset.kubernetes.io/part-of"] != ""
			if rung == "small" && !applied || rung == "after" && !member {
				t.Errorf("%s was not taken over", child)
			}
		}

		lasting := database(name("lasting", phase))
		for _, role := range []string{"lasting", "brief", "passing"} {
			f.Create(rig.Set(database(name(role, phase)), "spec.metrics", role != "lasting"))
		}
		f.settle()

		// The earlier version answers a new configuration with a stamp in the Pod template, which the later one does not render.
		f.Patch(lasting, `spec: {config: "a = 1"}`)
		f.Patch(database("shop"), `spec: {image: "db:%d"}`, phase+2)
		f.Delete(database(name("brief", phase)))
		if phase > 0 {
			f.Patch(database(name("lasting", phase-1)), `spec: {replicas: 2, metrics: true}`)
			f.Delete(database(name("passing", phase-1)))
		}
		children := f.settle("shop", lasting.GetName())
		rig.WantText(t, fmt.Sprint(rig.Field(children["StatefulSet shop"], "spec.template")), fmt.Sprint("db:", phase+2))
		f.WantField(rig.ConfigMap(lasting.GetName()+"-config"), "data", map[string]any{"db.conf": "a = 1"})
		stop()

		// With no operator running, a child that the last one made loses its reason to exist.
		if phase > 0 {
			f.Patch(database(name("lasting", phase-1)), `spec: {metrics: false}`)
		}
	}

	for _, db := range f.list("migration.example.com/v1", "Database") {
		f.Delete(&db)
		f.Want(rig.Gone, &db)
	}
	f.settle()
}
