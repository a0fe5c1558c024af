package applyset

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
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
	// resolved keeps this pass's lookups, so that a missing kind is asked for once.
	resolved map[schema.GroupVersionKind]lookup
	// defined has the kinds of the desired CRDs, and whether each is namespaced.
	defined map[schema.GroupKind]bool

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
		resolved: map[schema.GroupVersionKind]lookup{}, defined: map[schema.GroupKind]bool{}}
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

func (s *Set) readDesired(ctx context.Context, desired []client.Object) error {
	h := s.tracker.hasher
	// The options that shape what is applied are part of each object's hash.
	salt := h.Value([]any{s.opts.NoUpdate, s.opts.OwnerRefs, strings.Join(s.earlierManagers(), "\n")})
	ignored := map[schema.GroupKind][]fields.Path{}
	ignoredHash := map[schema.GroupKind]uint64{}
	for gk, paths := range s.opts.IgnoreFields {
		text := strings.Join(paths, ",")
		var err error
		if ignored[gk], err = fields.ParsePaths(text); err != nil {
			return fail.Permanent(s.ref, "IgnoreFields for %s: %w", gk, err)
		}
		ignoredHash[gk] = h.Value(text)
	}

	store := make([]item, len(desired))
	s.items = make([]*item, len(desired))
	for i, obj := range desired {
		ref, gvk, err := object.Identify(obj, s.tracker.scheme)
		if err != nil {
			return err
		}
		store[i], s.items[i] = item{ref: ref, gvk: gvk, obj: obj, ignore: ignored[gvk.GroupKind()]}, &store[i]
		if gvk.GroupKind() == object.CRD {
			gk, namespaced := object.Defines(obj)
			s.defined[gk] = namespaced
		}
	}
	for _, it := range s.items {
		s.place(ctx, it)
		if s.byRef[it.ref] != nil {
			return fail.Permanent(it.ref, "it is in the desired list twice")
		}
		if it.ref == s.ref && s.tracker.config.Remote == nil {
			return fail.Permanent(it.ref, "it is the parent, so it cannot be a member")
		}
		s.byRef[it.ref] = it
		it.readAnnotations()
		it.hash = h.Join(h.Join(salt, h.Value(it.gvk.Version)+ignoredHash[it.gvk.GroupKind()]), h.Object(it.obj)) | 1
	}
	return nil
}

// place gives it the namespace that its kind's real scope calls for.
func (s *Set) place(ctx context.Context, it *item) {
	it.res, it.err = s.resolve(ctx, it.gvk)
	namespaced := it.res.namespaced
	if it.err != nil {
		var defined bool
		if namespaced, defined = s.defined[it.gvk.GroupKind()]; !defined {
			other, err := s.resolve(ctx, it.gvk.GroupKind().WithVersion(""))
			namespaced = err != nil || other.namespaced
		}
	}
	namespace := it.ref.Namespace
	if !namespaced {
		namespace = ""
	} else if namespace == "" {
		namespace = s.ref.Namespace
	}
	if namespace != it.ref.Namespace {
		it.ref.Namespace, it.obj = namespace, object.Shallow(it.obj)
		it.obj.SetNamespace(namespace)
	}
	switch name := it.ref.Name; {
	case it.err != nil:
	case namespaced && namespace == "":
		it.err = fail.Permanent(it.ref, "its kind is namespaced, and neither it nor the parent has a namespace")
	case name == "." || name == ".." || strings.ContainsAny(name, "/%"):
		it.err = fail.Permanent(it.ref, "no object can have that name")
	}
}

// find returns the item for one of the desired objects, as given or as Desired returns it.
func (s *Set) find(obj client.Object) (*item, error) {
	ref, _, err := object.Identify(obj, s.tracker.scheme)
	if err != nil {
		return nil, err
	}
	other := ref
	if other.Namespace = ""; ref.Namespace == "" {
		other.Namespace = s.ref.Namespace
	}
	if it := s.byRef[ref]; it != nil {
		return it, nil
	}
	if it := s.byRef[other]; it != nil {
		return it, nil
	}
	return nil, fail.Permanent(ref, "it is not among the desired objects")
}

// awaitsCRD reports whether it is of a kind that a desired CRD will bring.
func (s *Set) awaitsCRD(it *item) bool {
	_, defined := s.defined[it.gvk.GroupKind()]
	return defined && errors.Is(it.err, errNotServed)
}
