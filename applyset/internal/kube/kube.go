// Package kube sends the requests that concern members. Writes go through the
// caller's client. Reads are never answered from a cache.
package kube

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/confine"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/fail"
)

// API is all that a set asks of the members' cluster.
type API interface {
	// Find resolves a kind. With no version, any that is served will do.
	Find(ctx context.Context, gvk schema.GroupVersionKind) (Resource, error)
	// FindPlural resolves a resource's name.
	FindPlural(ctx context.Context, name schema.GroupResource) (Resource, error)
	// Kinds returns one resource for each kind whose objects can be listed and deleted, and names what it could not look into.
	Kinds(ctx context.Context) (all []Resource, unknown []string, err error)
	// Get returns nil if the object does not exist.
	Get(ctx context.Context, res Resource, namespace, name string) (*unstructured.Unstructured, error)
	// List visits each object in turn, and returns the list's resourceVersion.
	List(ctx context.Context, q Query, visit func(client.Object)) (string, error)
	// Watch follows the metadata of what q selects.
	Watch(ctx context.Context, q Query) (watch.Interface, error)
	// Patch patches the object that obj names, and returns it as it then is.
	Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) (*unstructured.Unstructured, error)
	// ValidateNew asks whether obj could be created if its name were free.
	ValidateNew(ctx context.Context, obj *unstructured.Unstructured) error
}

// ErrNotServed means that the server has said that there is no such kind. A failed
// discovery request is never turned into it.
var ErrNotServed = errors.New("the server has no such kind")

// IgnoreNotServed returns nil for [ErrNotServed], and any other error as it is.
func IgnoreNotServed(err error) error {
	if errors.Is(err, ErrNotServed) {
		return nil
	}
	return err
}

// Resource is a kind at one version, as the server has it.
type Resource struct {
	schema.GroupVersionKind
	Plural     string
	Namespaced bool
	// HasStatus is true if it is known to have a status subresource.
	HasStatus bool
	// unfit is true if it is known to lack a verb that a member needs.
	unfit bool
}

// GVR returns the resource's name.
func (r Resource) GVR() schema.GroupVersionResource { return r.GroupVersion().WithResource(r.Plural) }

// Query selects objects of one kind.
type Query struct {
	// Kind may lack a version.
	Kind schema.GroupVersionKind
	// Namespace is "" for all of them.
	Namespace string
	Options   metav1.ListOptions
	// Whole asks for unstructured objects in place of their metadata.
	Whole bool
}

// pageSize suits even whole objects of 1 MB each, since those are decoded one at a time.
const pageSize = 500

// reader is where kinds and objects are read from.
type reader interface {
	Find(ctx context.Context, gvk schema.GroupVersionKind) (Resource, error)
	FindPlural(ctx context.Context, name schema.GroupResource) (Resource, error)
	Kinds(ctx context.Context) (all []Resource, unknown []string, err error)
	// forget drops what is known of a kind, so that the next Find asks the server.
	forget(gk schema.GroupKind)
	// prefer makes this version the answer to a Find that names none.
	prefer(gvk schema.GroupVersionKind)
	get(ctx context.Context, res Resource, namespace, name string) (*unstructured.Unstructured, error)
	page(ctx context.Context, res Resource, q Query, visit func(client.Object)) (metav1.ListMeta, error)
	watch(ctx context.Context, res Resource, q Query) (watch.Interface, error)
}

type api struct {
	reader
	writer     client.Client
	namespaces confine.Namespaces
}

func (a api) Get(ctx context.Context, res Resource, namespace, name string) (*unstructured.Unstructured, error) {
	if err := a.namespaces.CheckMember(res.GVR().GroupResource(), res.Namespaced, namespace); err != nil {
		return nil, err
	}
	live, err := a.get(ctx, res, namespace, name)
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return live, nil
}

// List takes a 404 to mean that the resource has moved or gone, and discovers it anew.
func (a api) List(ctx context.Context, q Query, visit func(client.Object)) (string, error) {
	version, err := a.list(ctx, q, visit)
	if apierrors.IsNotFound(err) {
		a.forget(q.Kind.GroupKind())
		q.Kind.Version = ""
		return a.list(ctx, q, visit)
	}
	if stored := fail.ConvertedFrom(err); stored != "" && q.Kind.Version == "" {
		// Any version will do, and this one needs no conversion webhook. If it is not served, the first failure stands.
		q.Kind.Version = stored
		if version, err := a.list(ctx, q, visit); err == nil {
			a.prefer(q.Kind)
			return version, nil
		}
	}
	return version, err
}

func (a api) list(ctx context.Context, q Query, visit func(client.Object)) (string, error) {
	res, err := a.Find(ctx, q.Kind)
	if err != nil {
		return "", err
	}
	if !res.Namespaced && q.Namespace != "" {
		return "", ErrNotServed // there is no namespaced kind of that name
	}
	if err := a.namespaces.CheckMember(res.GVR().GroupResource(), res.Namespaced, q.Namespace); err != nil {
		return "", err
	}
	// Each object is visited as it arrives, so the pager gets empty pages.
	pages := pager.ListPager{PageSize: pageSize, PageFn: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		page, err := a.page(ctx, res, Query{Namespace: q.Namespace, Options: opts, Whole: q.Whole}, func(obj client.Object) {
			obj.GetObjectKind().SetGroupVersionKind(res.GroupVersionKind)
			visit(obj)
		})
		return &metav1.List{ListMeta: page}, err
	}}
	list, _, err := pages.List(ctx, q.Options)
	if err != nil {
		return "", err
	}
	return list.(metav1.ListInterface).GetResourceVersion(), nil
}

// visitAll hands on the items of a page that has arrived whole.
func visitAll(page client.ObjectList, visit func(client.Object)) (metav1.ListMeta, error) {
	return metav1.ListMeta{ResourceVersion: page.GetResourceVersion(), Continue: page.GetContinue()},
		meta.EachListItem(page, func(item runtime.Object) error {
			visit(item.(client.Object))
			return nil
		})
}

func (a api) Watch(ctx context.Context, q Query) (watch.Interface, error) {
	res, err := a.Find(ctx, q.Kind)
	if err != nil {
		return nil, err
	}
	return a.watch(ctx, res, q)
}

func (a api) Patch(
	ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption,
) (*unstructured.Unstructured, error) {
	live, err := converge.ForClient(a.writer).Patch(ctx, obj, patch, opts...)
	if err != nil {
		return nil, a.explain(ctx, obj.GetObjectKind().GroupVersionKind(), err)
	}
	return live, nil
}

// explain looks into a failed write that may have gone to a resource that is no more.
func (a api) explain(ctx context.Context, gvk schema.GroupVersionKind, err error) error {
	var status apierrors.APIStatus
	answered := errors.As(err, &status)
	if answered && !fail.IsNoResource(err) {
		return err
	}
	res, errFind := a.Find(ctx, gvk)
	if answered || meta.IsNoMatchError(err) {
		a.forget(gvk.GroupKind())
	}
	mapping, errMap := a.writer.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
	if errFind == nil && errMap == nil && (res.Plural != mapping.Resource.Resource || res.Namespaced != resourceOf(mapping).Namespaced) {
		return fmt.Errorf("its kind was defined anew with another scope or plural, "+
			"which a controller-runtime client learns only at a restart: %w", err)
	}
	return err
}

func (a api) ValidateNew(ctx context.Context, obj *unstructured.Unstructured) error {
	return converge.ForClient(a.writer).ValidateNew(ctx, obj)
}

func resourceOf(m *meta.RESTMapping) Resource {
	namespaced := m.Scope.Name() == meta.RESTScopeNameNamespace
	return Resource{GroupVersionKind: m.GroupVersionKind, Plural: m.Resource.Resource, Namespaced: namespaced}
}
