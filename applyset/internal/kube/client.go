package kube

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

// ForClient returns an API that has only c, whose reads must be live. It cannot watch.
func ForClient(c client.Client, namespaces []string) API { return api{clientReader{c}, c, namespaces} }

type clientReader struct{ c client.Client }

func (r clientReader) Find(_ context.Context, gvk schema.GroupVersionKind) (Resource, error) {
	var versions []string
	if gvk.Version != "" {
		versions = append(versions, gvk.Version)
	}
	mapping, err := r.c.RESTMapper().RESTMapping(gvk.GroupKind(), versions...)
	if meta.IsNoMatchError(err) && object.IsBuiltIn(gvk.Group) && r.lacksEvenConfigMaps() {
		return Resource{}, errors.New("the client's RESTMapper does not know it; " + fail.WrapTheFake)
	}
	if err != nil {
		return Resource{}, lookupError(err)
	}
	return resourceOf(mapping), nil
}

func (r clientReader) lacksEvenConfigMaps() bool {
	_, err := r.c.RESTMapper().RESTMapping(schema.GroupKind{Kind: "ConfigMap"})
	return meta.IsNoMatchError(err)
}

func (r clientReader) FindPlural(ctx context.Context, name schema.GroupResource) (Resource, error) {
	gvk, err := r.c.RESTMapper().KindFor(name.WithVersion(""))
	if err != nil {
		return Resource{}, lookupError(err)
	}
	return r.Find(ctx, gvk)
}

// Kinds goes by the scheme, as a RESTMapper cannot list its kinds.
func (r clientReader) Kinds(ctx context.Context) (all []Resource, unknown []string, err error) {
	kinds := sets.New[schema.GroupKind]()
	for gvk := range r.c.Scheme().AllKnownTypes() {
		if r.c.Scheme().Recognizes(gvk.GroupVersion().WithKind(gvk.Kind + "List")) {
			kinds.Insert(gvk.GroupKind())
		}
	}
	for gk := range kinds {
		switch res, err := r.Find(ctx, gk.WithVersion("")); {
		case err == nil:
			all = append(all, res)
		case !errors.Is(err, ErrNotServed):
			unknown = append(unknown, gk.String())
		}
	}
	return all, append(unknown, "the kinds that the client's scheme lacks"), nil
}

// lookupError does not let a failed discovery pass for a missing kind or object, as the mapper's can.
func lookupError(err error) error {
	var failed *apiutil.ErrResourceDiscoveryFailed
	if meta.IsNoMatchError(err) && !errors.As(err, &failed) {
		return ErrNotServed
	}
	return errors.New("discovering it: " + err.Error())
}

func (clientReader) forget(schema.GroupKind) {}

func (clientReader) prefer(schema.GroupVersionKind) {}

func (r clientReader) get(ctx context.Context, res Resource, namespace, name string) (*unstructured.Unstructured, error) {
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(res.GroupVersionKind)
	return live, r.c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, live)
}

func (r clientReader) page(ctx context.Context, res Resource, q Query, visit func(client.Object)) (metav1.ListMeta, error) {
	var list client.ObjectList = &metav1.PartialObjectMetadataList{}
	if q.Whole {
		list = &unstructured.UnstructuredList{}
	}
	list.GetObjectKind().SetGroupVersionKind(res.GroupVersion().WithKind(res.Kind + "List"))
	opts := &client.ListOptions{Namespace: q.Namespace, Limit: q.Options.Limit, Continue: q.Options.Continue}
	var errLabels, errFields error
	opts.LabelSelector, errLabels = labels.Parse(q.Options.LabelSelector)
	if q.Options.FieldSelector != "" {
		opts.FieldSelector, errFields = fields.ParseSelector(q.Options.FieldSelector)
	}
	err := errors.Join(errLabels, errFields)
	if err == nil {
		err = r.c.List(ctx, list, opts)
	}
	if err != nil {
		return metav1.ListMeta{}, err
	}
	return visitAll(list, visit)
}

func (clientReader) watch(context.Context, Resource, Query) (watch.Interface, error) {
	return nil, errors.New("there is no manager to watch with")
}
