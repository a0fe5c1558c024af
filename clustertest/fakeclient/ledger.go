package fakeclient

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

type identity struct {
	schema.GroupKind
	client.ObjectKey
}

// ledger holds the metadata that the fake cannot store, or not without a new resourceVersion.
type ledger struct {
	mapper meta.RESTMapper
	// uids are for the objects that the fake was built with.
	uids    map[identity]types.UID
	written map[identity]*metav1.ObjectMeta
}

func newLedger(mapper meta.RESTMapper) *ledger {
	return &ledger{mapper: mapper, uids: map[identity]types.UID{}, written: map[identity]*metav1.ObjectMeta{}}
}

func (l *ledger) uid(id identity) types.UID {
	if l.uids[id] == "" {
		l.uids[id] = uuid.NewUUID()
	}
	return l.uids[id]
}

// note remembers the managedFields and the generation after a write from live to next.
func (l *ledger) note(live, next *unstructured.Unstructured) {
	generation := live.GetGeneration()
	if !equality.Semantic.DeepEqual(live.Object["spec"], next.Object["spec"]) {
		generation++
	}
	id := identity{next.GroupVersionKind().GroupKind(), client.ObjectKeyFromObject(next)}
	l.written[id] = &metav1.ObjectMeta{ManagedFields: next.GetManagedFields(), Generation: generation}
}

// complete fills in an object as it comes from the fake.
func (l *ledger) complete(gk schema.GroupKind, obj client.Object) {
	id := identity{gk, client.ObjectKeyFromObject(obj)}
	if obj.GetUID() == "" {
		obj.SetUID(l.uid(id))
	}
	generation := max(obj.GetGeneration(), 1)
	if written := l.written[id].DeepCopy(); written != nil {
		obj.SetManagedFields(written.ManagedFields)
		generation = max(generation, written.Generation)
	}
	// Readiness needs a workload's generation. Tests set those of their own kinds by hand.
	if object.IsWorkload(gk) {
		obj.SetGeneration(generation)
	}
	// A test that builds a parent and its child without UIDs gives the reference none either.
	refs := obj.GetOwnerReferences()
	if !slices.ContainsFunc(refs, func(ref metav1.OwnerReference) bool { return ref.UID == "" }) {
		return
	}
	for i, ref := range refs {
		kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
		owner := identity{kind, client.ObjectKey{Namespace: id.Namespace, Name: ref.Name}}
		if mapping, err := l.mapper.RESTMapping(owner.GroupKind); err == nil && mapping.Scope.Name() == meta.RESTScopeNameRoot {
			owner.Namespace = ""
		}
		if ref.UID == "" {
			refs[i].UID = l.uid(owner)
		}
	}
	obj.SetOwnerReferences(refs)
}
