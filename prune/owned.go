package prune

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Owned is [Run] for the children that have a controller reference to parent. It lists
// them itself: kinds has an empty list, such as &corev1.SecretList{}, for each kind
// that a child may have, also one that is no longer desired. It looks only in a
// namespaced parent's namespace, and not for children that package ownerref owns by label.
// An empty desired list is refused only if there is a child to delete.
//
// With a manager's client and typed lists, it sends no request until there is something
// to delete. It then reads the parent from the server, since desired may have been rendered
// from a stale one; that gives [report.ErrStale]. A teardown lists from the server too. Before it deletes
// what Pods can need, it also reads each desired workload. The object is in use while that names it, or is in a rollout.
func Owned(
	ctx context.Context, c client.Client, parent client.Object, desired []client.Object, kinds []client.ObjectList, opts Options,
) (report.Entries, error) {
	ref, _, err := object.Identify(parent, c.Scheme())
	if err != nil {
		return nil, err
	}
	if len(kinds) == 0 || parent.GetUID() == "" {
		return nil, fail.Permanent(ref, "finding its children takes the parent as read from the cluster, and at least one kind")
	}
	var live []client.Object
	for _, kind := range kinds {
		children, err := controlled(ctx, c, parent, kind)
		if err != nil {
			return nil, fail.On(ref, fmt.Errorf("listing its children: %w", err))
		}
		live = append(live, children...)
	}
	if len(desired) == 0 && len(live) == 0 {
		return nil, nil
	}
	extra, err := Diff(c.Scheme(), desired, live)
	if err != nil {
		return nil, err
	}
	confirm := func(ctx context.Context) error {
		_, err := direct.Confirm(ctx, c, parent)
		return fail.On(ref, err)
	}
	if len(extra) > 0 {
		if err := confirm(ctx); err != nil {
			return nil, err
		}
	}
	gate := Gate{Client: c, Parent: parent, Desired: desired, Live: live, Options: opts, doubtsRollouts: true}
	if opts.BeforeDelete != nil {
		gate.Confirm = confirm // the parent may change while BeforeDelete runs
	}
	return gate.Delete(ctx, extra)
}

func controlled(ctx context.Context, c client.Client, parent client.Object, kind client.ObjectList) ([]client.Object, error) {
	gvk, err := apiutil.GVKForObject(kind, c.Scheme())
	if err != nil {
		return nil, err
	}
	list := kind.DeepCopyObject().(client.ObjectList)
	if parent.GetDeletionTimestamp() != nil {
		// A cache may lack the newest child, and a manager's client caches nothing unstructured.
		list = &unstructured.UnstructuredList{}
		list.GetObjectKind().SetGroupVersionKind(gvk)
	}
	if err := c.List(ctx, list, client.InNamespace(parent.GetNamespace())); err != nil {
		return nil, err
	}
	gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	var children []client.Object
	err = meta.EachListItem(list, func(item runtime.Object) error {
		if child, ok := item.(client.Object); ok && metav1.IsControlledBy(child, parent) {
			child.GetObjectKind().SetGroupVersionKind(gvk)
			children = append(children, child)
		}
		return nil
	})
	return children, err
}
