package inputs

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/reconcilekit/reconcilekit/internal/direct"
)

type reader struct {
	*Tracker
	parent parent
	// err is why the parent could not be identified.
	err error
}

// request is one Get or List.
type request struct {
	gvk             schema.GroupVersionKind
	namespace, name string
	// options and selector are those of a List.
	options  string
	selector labels.Selector
	send     func(into runtime.Object) error
}

func (r reader) Get(ctx context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	gvk, err := apiutil.GVKForObject(obj, r.from.GetScheme())
	if err != nil {
		return err
	}
	if key.Name == "" {
		return fmt.Errorf("inputs: a %s cannot be read without a name", gvk.Kind)
	}
	// The options are left out: they can only ask for an older version than the latest.
	return r.read(ctx, obj, request{gvk: gvk, namespace: key.Namespace, name: key.Name, send: func(into runtime.Object) error {
		return direct.Reader(r.from.GetAPIReader()).Get(ctx, key, into.(client.Object))
	}})
}

func (r reader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	gvk, err := apiutil.GVKForObject(list, r.from.GetScheme())
	if err != nil {
		return err
	}
	gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	all := (&client.ListOptions{}).ApplyOptions(opts)
	raw := all.AsListOptions()
	selector, err := labels.Parse(raw.LabelSelector)
	if err != nil {
		return err
	}
	send := func(into runtime.Object) error {
		return direct.Reader(r.from.GetAPIReader()).List(ctx, into.(client.ObjectList), opts...)
	}
	return r.read(ctx, list, request{gvk: gvk, namespace: all.Namespace, options: raw.String(), selector: selector, send: send})
}

func (r reader) read(ctx context.Context, into runtime.Object, req request) error {
	if r.err != nil {
		return r.err
	}
	mapping, err := r.mapping(ctx, req.gvk)
	if err != nil {
		r.store.wakeAfter(r.parent, poll) // the kind may yet be installed
		return err
	}
	namespaced := mapping.Scope.Name() != meta.RESTScopeNameRoot
	if !namespaced {
		req.namespace = ""
	}
	key := client.ObjectKey{Namespace: req.namespace, Name: req.name}
	if err := r.namespaces.CheckInput(req.gvk.GroupKind(), namespaced, key); err != nil {
		return err
	}
	q := query{target{scope{req.gvk.GroupKind(), req.namespace}, req.name}, req.gvk.Version, reflect.TypeOf(into), req.options}
	held, seen, tracked := r.store.read(r.parent, q, req.selector)
	if !tracked {
		return req.send(into)
	}
	if held == nil {
		// The watch comes first, so that no change falls between it and the read.
		watched := r.watches.cover(ctx, q.scope, mapping.Resource)
		held = fetch(into, req)
		r.store.noteAnswer(q, held)
		if watched && (held.err == nil || apierrors.IsNotFound(held.err)) {
			held = r.store.hold(q, seen, held)
		} else {
			r.store.wakeAfter(r.parent, poll)
		}
	}
	if held.err == nil {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(held.value.DeepCopyObject()).Elem())
	}
	return held.err
}

// mapping remembers what it has found, as a client does, so that a RESTMapper that is stuck holds up no kind that is in use.
func (t *Tracker) mapping(ctx context.Context, gvk schema.GroupVersionKind) (*meta.RESTMapping, error) {
	if known, ok := t.mappings.Load(gvk); ok {
		return known.(*meta.RESTMapping), nil
	}
	found, err := t.mapper.Mapping(ctx, gvk.GroupKind(), gvk.Version)
	if err == nil {
		t.mappings.Store(gvk, found)
	}
	return found, err
}

// fetch reads into a new object, as decoding would keep what the caller's has in its maps.
func fetch(like runtime.Object, req request) *answer {
	a := &answer{value: reflect.New(reflect.TypeOf(like).Elem()).Interface().(runtime.Object)}
	a.value.GetObjectKind().SetGroupVersionKind(like.GetObjectKind().GroupVersionKind())
	if a.err = req.send(a.value); a.err != nil {
		return a
	}
	a.version, a.err = meta.NewAccessor().ResourceVersion(a.value)
	a.items = map[client.ObjectKey]string{}
	if req.name != "" {
		a.items[client.ObjectKey{Namespace: req.namespace, Name: req.name}] = a.version
	} else if a.err == nil {
		a.err = meta.EachListItem(a.value, func(item runtime.Object) error {
			obj, err := meta.Accessor(item)
			if err == nil {
				a.items[client.ObjectKey{Namespace: obj.GetNamespace(), Name: obj.GetName()}] = obj.GetResourceVersion()
			}
			return err
		})
	}
	return a
}
