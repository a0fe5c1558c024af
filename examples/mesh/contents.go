package main

import (
	"context"
	"fmt"
	"reflect"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/reconcilekit/reconcilekit/examples/internal/operator"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// meshField is the index of nodes and services by their Mesh.
const meshField = "spec.mesh"

// order puts a service after the node that it routes to, so it is deleted first.
var order = waves.Options{Wave: func(obj client.Object) (int, error) {
	if _, isService := obj.(*VirtualService); isService {
		return 2, nil
	}
	return 1, nil
}}

// deleteContents deletes a Mesh's services and, once they are gone, its nodes.
// Each cleans up its own remote object on the way out.
//
// The index is in the cache, which may lag. That is safe here: the same cache
// feeds the other controllers, so what it has not seen has no remote object.
func deleteContents(ctx context.Context, c client.Client, mesh client.Object) (report.Status, error) {
	list := func(ctx context.Context) ([]client.Object, error) { return contents(ctx, c, mesh) }
	remove := func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		entries := make(report.Entries, len(objs))
		for i, obj := range objs {
			entries[i] = report.Entry{Action: report.Pending, Waiting: true}
			if obj.GetDeletionTimestamp() != nil {
				continue
			}
			uid := obj.GetUID()
			if err := c.Delete(ctx, obj, client.Preconditions{UID: &uid}); client.IgnoreNotFound(err) != nil {
				return nil, fmt.Errorf("delete %s: %w", client.ObjectKeyFromObject(obj), err)
			}
			entries[i].Action = report.Deleted
		}
		return entries, nil
	}
	entries, err := waves.Backward(ctx, c.Scheme(), list, remove, order)
	return entries.Status(), err
}

func contents(ctx context.Context, c client.Reader, mesh client.Object) ([]client.Object, error) {
	in := []client.ListOption{client.InNamespace(mesh.GetNamespace()), client.MatchingFields{meshField: mesh.GetName()}}
	nodes, services := &operator.List[VirtualNode]{}, &operator.List[VirtualService]{}
	for _, list := range []client.ObjectList{nodes, services} {
		if err := c.List(ctx, list, in...); err != nil {
			return nil, fmt.Errorf("list the contents of Mesh %s: %w", client.ObjectKeyFromObject(mesh), err)
		}
	}
	var all []client.Object
	for i := range nodes.Items {
		all = append(all, &nodes.Items[i])
	}
	for i := range services.Items {
		all = append(all, &services.Items[i])
	}
	return all, nil
}

// wakeMesh lets a Mesh's deletion go on when a node or a service is gone.
func wakeMesh(_ context.Context, obj client.Object) []ctrl.Request {
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace(), Name: obj.(resource).mesh()}}}
}

// wakeContents wakes the resources of one kind that may be waiting for their Mesh.
func wakeContents(c client.Reader, kind resource) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, mesh client.Object) []ctrl.Request {
		all, err := contents(ctx, c, mesh)
		if err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot wake the contents of a Mesh")
		}
		var requests []ctrl.Request
		for _, obj := range all {
			if reflect.TypeOf(obj) == reflect.TypeOf(kind) {
				requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(obj)})
			}
		}
		return requests
	})
}
