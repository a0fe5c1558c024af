// Package apply brings one object to its desired form. [Object] takes the place of
// controllerutil.CreateOrUpdate, with nothing to construct and nothing to start.
//
// You give it the object as you want it, and no mutate function. It writes by server-side apply,
// and only if something differs: a server's default or a webhook's rewrite does not. A field that
// you stop setting is removed, and a change that an apply alone cannot make is made in place.
// It never deletes. Add package waves for order and readiness, and prune.Owned for the children
// that you no longer want. For a teardown in order, or children outside the owner's namespace, use a reconcilekit.Kit.
//
// The usual mistake is to pass an object that was read from the cluster, or that
// an earlier call has filled. Render a new one each time.
package apply

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/internal/fail"
)

// ErrNotOwned is the refusal of an object that exists, and that the owner neither controls nor made.
var ErrNotOwned = errors.New("it exists, and is not this owner's")

// Options tune [Object]. Only Manager is required.
type Options struct {
	// Manager is the field manager, such as your operator's name. To change it, list the old name in OldManagers.
	Manager string
	// OldManagers are field managers whose fields become yours, so that those that you do not set
	// go. What they wrote in a Pod template stays until that has to change anyway. The code that
	// you replace wrote under the name of its binary, often "manager". List none that is still at work on the object.
	OldManagers []string
	// Adopt takes an object that exists, unless it has another controller, is in another
	// parent's set, or was applied for another owner that still exists.
	Adopt bool
	// IgnoreFields are set when the object is created, and then left to others. A path reads like
	// spec.replicas, spec.template.spec.containers[name=app].image or metadata.annotations["a.b/c"].
	IgnoreFields []string
	// ExactPodTemplates removes what other field managers have added to the Pod template of a built-in
	// workload, such as a command for debugging. That restarts its Pods. Ignored fields stay, and so
	// do the annotation of kubectl rollout restart and whatever admission would put back.
	ExactPodTemplates bool
	// IgnoreKeepMarkers is as in prune.Options. Give both the same.
	IgnoreKeepMarkers []string
}

// Object creates or updates obj for owner, and leaves the live object in obj. After an error,
// obj is as it was. If obj needs a namespace and has none, it gets the owner's.
//
// obj gets a controller reference to owner, so Owns and prune.Owned work. One that it has
// stays as it is. A PersistentVolumeClaim, Namespace or CRD gets none unless you set it. An object with a keep
// marker gets none either, and loses the one that it has; reconcilekit.io/keep: prune is the exception.
// An object that is being deleted or is paused is left alone, and the result is none.
//
// It reads through c. With a manager's cache, an unchanged typed object costs no request. Before
// it changes an object it reads that and the owner from the server, and a stale owner gives [report.ErrStale].
// In a test, wrap the fake client with package clustertest/fakeclient.
func Object(ctx context.Context, c client.Client, owner, obj client.Object, opts Options) (controllerutil.OperationResult, error) {
	child, err := newChild(c, owner, obj, opts)
	if err != nil {
		return controllerutil.OperationResultNone, err
	}
	op, err := child.apply(ctx)
	return op, fail.On(child.form.Ref, err)
}
