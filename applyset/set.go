package applyset

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Set is one parent's set during one pass. Call its methods one at a time.
type Set struct {
	// OnCreate has functions for some of the desired objects. One is called only
	// after a live read has shown its object missing. It may edit obj, which is
	// about to be created, or return false to leave it missing.
	OnCreate map[report.Ref]func(ctx context.Context, obj *unstructured.Unstructured, dryRun bool) (bool, error)
	// Replace is called for a member that cannot be updated, once the desired
	// object is known to be valid as a new one. It may delete live, as
	// prune.Gate.Replace does. With a zero entry, the update's error is reported.
	Replace func(ctx context.Context, desired, live client.Object, dryRun bool) report.Entry

	tracker *Tracker
	opts    Options
	parent  client.Object
	ref     report.Ref
	kind    schema.GroupVersionKind
	id      string
	mem     *memory

	items  []*item
	byRef  map[report.Ref]*item
	groups map[pair]*group
	// remembered counts the items that had a memo when the pass began. This pass deletes none of those.
	remembered int
	// resolved keeps this pass's lookups, so that a missing kind is asked for once.
	resolved map[schema.GroupVersionKind]lookup
	// defined has the desired CRDs, by the kind that each defines.
	defined map[schema.GroupKind]client.Object

	// scope is what the parent's record covers.
	scope scope
	// recorded is true if the parent bears any trace of a set.
	recorded, takingOver, tookOver, widened bool
	// failed is set once an apply has failed, which rules out a prune.
	failed bool

	confirming sync.Once
	stale      error
	replacing  sync.Mutex
}

type lookup struct {
	res resource
	err error
}

// Open starts a pass on parent's set. It writes nothing. desired is every object
// that should be in the set, or nil for a teardown; none of them is modified.
// One of a namespaced kind without a namespace gets the parent's.
//
// Later writes to the parent update only its metadata in the object given here.
func (t *Tracker) Open(ctx context.Context, parent client.Object, desired []client.Object, opts Options) (*Set, error) {
	ref, kind, err := object.Identify(parent, t.home.GetScheme())
	if err != nil {
		return nil, err
	}
	if parent.GetDeletionTimestamp() != nil && len(desired) > 0 {
		return nil, fail.Permanent(ref, "it is being deleted, so its members can only be torn down")
	}
	s := &Set{tracker: t, opts: opts, parent: parent, ref: ref, kind: kind, id: t.id(ref),
		byRef: make(map[report.Ref]*item, len(desired)), groups: map[pair]*group{},
		resolved: map[schema.GroupVersionKind]lookup{}, defined: map[schema.GroupKind]client.Object{}}
	s.mem = t.remember(s.id, ref, parent.GetUID())
	if err = s.readRecord(ctx); err == nil {
		err = s.readDesired(ctx, desired)
	}
	if err != nil {
		if !s.mem.confirmed.Load() {
			t.forget(s.id, parent.GetUID()) // the parent may be gone already
		}
		return nil, err
	}
	s.observe(ctx)
	return s, nil
}

// Desired returns the desired objects in their order, each with the namespace
// that it will have. Do not modify them.
func (s *Set) Desired() []client.Object {
	objs := make([]client.Object, len(s.items))
	for i, it := range s.items {
		objs[i] = it.obj
	}
	return objs
}

// FromApplyConfigurations converts apply configurations to desired objects.
func FromApplyConfigurations(configs ...runtime.ApplyConfiguration) ([]client.Object, error) {
	objs := make([]client.Object, len(configs))
	for i, config := range configs {
		content, err := object.Content(config)
		if err != nil {
			return nil, fmt.Errorf("applyset: apply configuration %d: %w", i, err)
		}
		objs[i] = &unstructured.Unstructured{Object: content}
	}
	return objs, nil
}

func (s *Set) resolve(ctx context.Context, gvk schema.GroupVersionKind) (resource, error) {
	found, ok := s.resolved[gvk]
	if !ok {
		found.res, found.err = s.tracker.api.find(ctx, gvk)
		s.resolved[gvk] = found
	}
	return found.res, found.err
}

// awaitsCRD reports whether it is of a kind and version that a desired CRD will bring.
func (s *Set) awaitsCRD(it *item) bool {
	if !errors.Is(it.err, errNotServed) {
		return false
	}
	crd := s.defined[it.gvk.GroupKind()]
	return crd != nil && object.Serves(crd, it.gvk.Version) && !it.outdatedCRD
}
