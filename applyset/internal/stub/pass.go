package stub

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/reconcilekit/reconcilekit/applyset/internal/marks"
	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/applyset/internal/memory"
	"github.com/reconcilekit/reconcilekit/applyset/internal/notes"
	"github.com/reconcilekit/reconcilekit/applyset/internal/observe"
	"github.com/reconcilekit/reconcilekit/applyset/internal/parent"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/applyset/internal/watch"
	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/report"
)

// The names that the parts are built with.
const (
	Namespace = "ns"
	Manager   = "shop"
	ParentUID = "parent-uid"
)

// Parts are those of one set, whose parent is a ConfigMap in a fake client. A test builds its own part on top of them.
type Parts struct {
	API    *API
	Kinds  *members.Kinds
	Memory *memory.Memory
	Marks  *marks.Set
	Engine *converge.Engine
	Parent *parent.Parent
	Notes  *notes.Keeper

	t testing.TB
}

// New returns the parts for a parent that was never synced, in an empty cluster.
func New(t testing.TB) *Parts {
	t.Helper()
	obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: "parent", UID: ParentUID, ResourceVersion: "1"}}
	ref, kind := Ref("ConfigMap", obj.Name), corev1.SchemeGroupVersion.WithKind("ConfigMap")
	id, owner := keys.SetID(ref, ""), converge.Owner{Ref: ref, Kind: kind, UID: ParentUID, Manager: Manager}

	p := &Parts{API: &API{}, Marks: &marks.Set{Owner: owner, ID: id}, t: t}
	p.Kinds = members.NewKinds(p.API)
	p.Memory = memory.New(p.API, &watch.Pool{API: p.API, Wake: func(string, time.Duration) {}})
	p.Engine = &converge.Engine{Server: p.Kinds, Manager: Manager, Hasher: body.NewHasher(), Owner: owner, Marks: p.Marks}
	p.Parent = &parent.Parent{
		Client: fake.NewClientBuilder().WithObjects(obj.DeepCopy()).Build(),
		Object: obj,
		Ref:    ref,
		Kind:   kind,
		Set:    record.Set{ID: id, Tool: Manager},
		Cache:  p.Memory.Open(id, ref, ParentUID, true),
		Forget: func() { p.Memory.Forget(id, ParentUID) },
	}
	p.Notes = &notes.Keeper{Engine: p.Engine, Marks: p.Marks, Cache: p.Parent.Cache}
	p.Must(p.Parent.Read(t.Context(), "", p.Kinds))
	return p
}

// Must ends the test on an error.
func (p *Parts) Must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// Record puts those kinds in the parent's record.
func (p *Parts) Record(kinds ...string) {
	p.t.Helper()
	p.Must(p.Parent.Write(p.t.Context(), Scope(kinds...), "", nil))
	p.Must(p.Parent.Read(p.t.Context(), "", p.Kinds))
}

// Desired reads the desired objects of a pass.
func (p *Parts) Desired(objs ...client.Object) *members.List {
	p.t.Helper()
	list, err := members.Read(p.t.Context(), objs, members.Options{Scheme: scheme.Scheme, Kinds: p.Kinds, Engine: p.Engine})
	p.Must(err)
	return list
}

// View returns one that is yet to observe.
func (p *Parts) View(desired ...client.Object) *observe.View {
	p.t.Helper()
	return &observe.View{
		API: p.API, Memory: p.Memory, Notes: p.Notes, Record: p.Parent.Record, Desired: p.Desired(desired...), Concurrency: 1,
	}
}

// Observed returns a view that has observed, and forgets the requests that this took.
func (p *Parts) Observed(desired ...client.Object) *observe.View {
	p.t.Helper()
	view := p.View(desired...)
	view.Observe(p.t.Context())
	p.API.Requests()
	return view
}

// Store puts obj itself in the cluster, with a UID and a version.
func (p *Parts) Store(obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj.SetUID(types.UID("uid-" + obj.GetName()))
	obj.SetResourceVersion("1")
	p.API.Objects = append(p.API.Objects, obj)
	return obj
}

// Member stores what a create of desired would, and returns it for the test to edit.
func (p *Parts) Member(desired client.Object) *unstructured.Unstructured {
	p.t.Helper()
	list := p.Desired(desired)
	form, err := list.FormOf(list.All[0])
	p.Must(err)
	live := p.Engine.Body(form, nil)
	owned, err := json.Marshal(fieldsOf(live.Object))
	p.Must(err)
	live.SetManagedFields([]metav1.ManagedFieldsEntry{{
		Manager: Manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: "v1", FieldsV1: &metav1.FieldsV1{Raw: owned},
	}})
	return p.Store(live)
}

// fieldsOf takes each list for an atomic one.
func fieldsOf(content map[string]any) map[string]any {
	owned := map[string]any{}
	for key, value := range content {
		if !slices.Contains([]string{"apiVersion", "kind", "name", "namespace"}, key) {
			section, _ := value.(map[string]any)
			owned["f:"+key] = fieldsOf(section)
		}
	}
	return owned
}

// Object returns one of a core kind in the parent's namespace. The annotations are keys and values in turn.
func Object(kind, name string, annotations ...string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
	obj.SetNamespace(Namespace)
	obj.SetName(name)
	all := map[string]string{}
	for pair := range slices.Chunk(annotations, 2) {
		all[pair[0]] = pair[1]
		obj.SetAnnotations(all)
	}
	return obj
}

// Ref names what Object returns.
func Ref(kind, name string) report.Ref {
	return report.Ref{Kind: kind, Namespace: Namespace, Name: name}
}

// Scope has those core kinds in the parent's namespace.
func Scope(kinds ...string) record.Scope {
	scope := record.Scope{}
	for _, kind := range kinds {
		scope.Insert(record.PairOf(Ref(kind, "")))
	}
	return scope
}

// Owners returns one reference, to the ConfigMap of that name as a controller. The parent's name is "parent".
func Owners(name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{
		{APIVersion: "v1", Kind: "ConfigMap", Name: name, UID: types.UID(name + "-uid"), Controller: ptr.To(true)},
	}
}
