package ownerref

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

// List returns owner's children of the kind that list holds, sorted by
// namespace and name. list itself is not filled. It looks in all namespaces,
// unless opts has a client.InNamespace.
//
// Pass the manager's API reader when an empty answer lets a finalizer go: a
// cache may not have seen a child yet.
func (o Owners) List(
	ctx context.Context, r client.Reader, owner client.Object, list client.ObjectList, opts ...client.ListOption,
) ([]client.Object, error) {
	ownerRef, _, err := object.Identify(owner, o.Client.Scheme())
	if err != nil {
		return nil, err
	}
	base := *(&client.ListOptions{}).ApplyOptions(opts)
	base.Limit, base.Continue = 0, "" // a partial list would read as "no more children"

	// Children in the native form carry no label, so they need a list of their own.
	var queries []client.ListOptions
	nativeQuery := base
	if nativeQuery.Namespace == "" {
		nativeQuery.Namespace = ownerRef.Namespace
	}
	if o.native(ownerRef, nativeQuery.Namespace) {
		queries = append(queries, nativeQuery)
	}
	if queries == nil || nativeQuery.Namespace != base.Namespace {
		labelled := base
		if labelled.LabelSelector == nil {
			labelled.LabelSelector = labels.NewSelector()
		}
		ours, _ := labels.SelectorFromSet(labels.Set{keys.Owner: o.label(ownerRef)}).Requirements()
		labelled.LabelSelector = labelled.LabelSelector.Add(ours...)
		queries = append(queries, labelled)
	}

	var children []client.Object
	for _, query := range queries {
		page := list.DeepCopyObject().(client.ObjectList)
		if err := r.List(ctx, page, &query); err != nil {
			return nil, fail.On(ownerRef, fmt.Errorf("listing its children: %w", err))
		}
		err := meta.EachListItem(page, func(item runtime.Object) error {
			if child, ok := item.(client.Object); ok && o.Has(owner, child) {
				children = append(children, child)
			}
			return nil
		})
		if err != nil {
			return nil, fail.On(ownerRef, err)
		}
	}
	compare := func(a, b client.Object) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	}
	slices.SortFunc(children, compare)
	return slices.CompactFunc(children, func(a, b client.Object) bool { return compare(a, b) == 0 }), nil
}

// Handler maps an event on a child to a request for its owner, if that is of
// ownerType's kind. When a child changes hands, both owners are woken.
func (o Owners) Handler(ownerType client.Object) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, child client.Object) []reconcile.Request {
		key, err := o.ownerOf(child, ownerType)
		if err != nil {
			log.FromContext(ctx).Error(err, "Cannot map a child to its owner", "object", client.ObjectKeyFromObject(child))
		}
		if key.Name == "" {
			return nil
		}
		return []reconcile.Request{{NamespacedName: key}}
	})
}

func (o Owners) ownerOf(child, ownerType client.Object) (types.NamespacedName, error) {
	gvk, err := object.Kind(ownerType, o.Client.Scheme())
	if err != nil {
		return types.NamespacedName{}, err
	}
	if link, ok := o.link(child); ok && object.GroupKind(link.Owner()) == gvk.GroupKind() {
		return types.NamespacedName{Namespace: link.Namespace, Name: link.Name}, nil
	}
	c := metav1.GetControllerOfNoCopy(child)
	if o.Origin != "" || c == nil || schema.FromAPIVersionAndKind(c.APIVersion, c.Kind).GroupKind() != gvk.GroupKind() {
		return types.NamespacedName{}, nil
	}
	namespaced, err := o.Client.IsObjectNamespaced(ownerType)
	if err != nil {
		return types.NamespacedName{}, err
	}
	if !namespaced {
		return types.NamespacedName{Name: c.Name}, nil
	}
	return types.NamespacedName{Namespace: child.GetNamespace(), Name: c.Name}, nil
}
