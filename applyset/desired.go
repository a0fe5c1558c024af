package applyset

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

// readDesired makes the items. It is done with one object before it goes to the
// next, since a large set does not stay in the processor's cache between two loops.
func (s *Set) readDesired(ctx context.Context, desired []client.Object) error {
	typeOf, err := s.types(ctx)
	if err != nil {
		return err
	}
	h := s.tracker.hasher
	store := make([]item, len(desired))
	s.items = make([]*item, len(desired))
	var unresolved []*item
	add := func(it *item) error {
		s.place(ctx, it)
		it.readAnnotations()
		it.hash = h.Join(it.salt, h.Object(it.obj)) | 1
		return s.index(it)
	}
	for i, obj := range desired {
		ref, gvk, err := object.Identify(obj, s.tracker.scheme)
		if err != nil {
			return err
		}
		it := &store[i]
		it.itemType, it.ref, it.obj, s.items[i] = typeOf(gvk), ref, obj, it
		if gvk.GroupKind() == object.CRD {
			gk, _ := object.Defines(obj)
			s.defined[gk] = obj
		}
		if it.unresolved != nil {
			unresolved = append(unresolved, it) // a later CRD may tell its scope
		} else if err := add(it); err != nil {
			return err
		}
	}
	for _, it := range unresolved {
		if err := add(it); err != nil {
			return err
		}
	}
	return nil
}

// types checks the options, and returns a function that looks up each type once.
func (s *Set) types(ctx context.Context) (func(schema.GroupVersionKind) *itemType, error) {
	ignored := map[schema.GroupKind][]fields.Path{}
	for gk, paths := range s.opts.IgnoreFields {
		var err error
		if ignored[gk], err = fields.ParsePaths(strings.Join(paths, ",")); err != nil {
			return nil, fail.Permanent(s.ref, "IgnoreFields for %s: %w", gk, err)
		}
	}
	h := s.tracker.hasher
	salt := h.Value([]any{s.opts.NoUpdate, s.opts.OwnerRefs, strings.Join(s.earlierManagers(), "\n")})
	known := map[schema.GroupVersionKind]*itemType{}
	return func(gvk schema.GroupVersionKind) *itemType {
		t := known[gvk]
		if t == nil {
			t = &itemType{gvk: gvk, ignoredByKind: ignored[gvk.GroupKind()]}
			t.salt = h.Join(salt, h.Join(h.Value(gvk.Version), h.Value(strings.Join(s.opts.IgnoreFields[gvk.GroupKind()], ","))))
			t.res, t.unresolved = s.resolve(ctx, gvk)
			known[gvk] = t
		}
		return t
	}, nil
}

func (s *Set) index(it *item) error {
	before := len(s.byRef)
	if s.byRef[it.ref] = it; len(s.byRef) == before {
		return fail.Permanent(it.ref, "it is in the desired list twice")
	}
	if it.ref == s.ref && s.tracker.config.Remote == nil {
		return fail.Permanent(it.ref, "it is the parent, so it cannot be a member")
	}
	return nil
}

// place gives it the namespace that its kind's real scope calls for.
func (s *Set) place(ctx context.Context, it *item) {
	it.err = it.unresolved
	namespaced := it.res.namespaced
	if it.err != nil {
		if crd := s.defined[it.gvk.GroupKind()]; crd != nil {
			_, namespaced = object.Defines(crd)
			if !s.updates(crd) || object.Annotation(crd, OwnershipAnnotation) != "" {
				_, err := s.resolve(ctx, it.gvk.GroupKind().WithVersion(""))
				it.outdatedCRD = err == nil
			}
		} else {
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
