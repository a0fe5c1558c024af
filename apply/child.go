package apply

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/idlabel"
	"github.com/reconcilekit/reconcilekit/internal/keep"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// child is one call: a desired object that has been checked, and the engine to take it through.
type child struct {
	client client.Client
	owner  client.Object
	// obj is the caller's argument.
	obj    client.Object
	adopt  bool
	engine *converge.Engine
	form   *converge.Form
}

// newChild refuses bad input. It sends no request, but for a first lookup of the kind.
func newChild(c client.Client, owner, obj client.Object, opts Options) (*child, error) {
	ref, gvk, err := object.Identify(obj, c.Scheme())
	if err != nil {
		return nil, err
	}
	ownerRef, ownerKind, err := object.Identify(owner, c.Scheme())
	if err != nil {
		return nil, fail.Permanent(ref, "its owner: %w", err)
	}
	if err := cmp.Or(checkOptions(opts), checkOwner(ownerRef, owner), checkDesired(obj, owner)); err != nil {
		return nil, fail.Permanent(ref, "%w", err)
	}
	ignored, err := fields.ParsePaths(strings.Join(opts.IgnoreFields, ","))
	if err != nil {
		return nil, fail.Permanent(ref, "IgnoreFields: %w", err)
	}
	if ref.Namespace, err = namespaceOf(c, ref, gvk, ownerRef); err != nil {
		return nil, fail.On(ref, err)
	}
	desired := object.Shallow(obj)
	desired.SetNamespace(ref.Namespace)

	// Claims, Namespaces and CRDs are left to the engine, which knows whether one has a reference already.
	rules := keep.Rules{Teardown: true, DeletePVCs: true, DeleteNamespaces: true, DeleteCRDs: true, IgnoredMarkers: opts.IgnoreKeepMarkers}
	goesWithOwner := func(obj client.Object) bool { return rules.Because(gvk.GroupKind(), obj) == "" }
	unreachable := ownerRef.Namespace != "" && ownerRef.Namespace != ref.Namespace
	if unreachable && goesWithOwner(desired) && !object.HoldsData(gvk.GroupKind()) {
		return nil, fail.Permanent(ref, "%s cannot own it, as no ownerRef reaches outside that namespace; "+
			"give it the annotation %s: always to have it outlive its owner, or use a Kit", ownerRef, keys.Keep)
	}
	engine := &converge.Engine{
		Manager:           opts.Manager,
		Hasher:            body.NewHasher(),
		Earlier:           opts.OldManagers,
		KeepPodTemplates:  true,
		ExactPodTemplates: opts.ExactPodTemplates,
		IDLabel:           converge.IDLabel{Label: idlabel.Of(ownerRef, owner, false), Seen: &atomic.Bool{}},
		Owner: converge.Owner{
			Ref:          ownerRef,
			Kind:         ownerKind,
			UID:          owner.GetUID(),
			Manager:      opts.Manager,
			Refer:        true,
			If:           goesWithOwner,
			IgnoredKeeps: opts.IgnoreKeepMarkers,
			Standalone:   true,
		},
	}
	form, err := engine.Prepare(ref, gvk, desired, ignored)
	if err != nil {
		return nil, err
	}
	return &child{client: c, owner: owner, obj: obj, adopt: opts.Adopt, engine: engine, form: form}, nil
}

// namespaceOf returns the namespace that the kind's real scope calls for.
func namespaceOf(c client.Client, ref report.Ref, gvk schema.GroupVersionKind, owner report.Ref) (string, error) {
	mapping, err := c.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
	if _, static := c.RESTMapper().(*meta.DefaultRESTMapper); err != nil && static {
		return ref.Namespace, fmt.Errorf("%w; %s", err, fail.WrapTheFake)
	}
	switch {
	case err != nil:
		return ref.Namespace, err
	case mapping.Scope.Name() == meta.RESTScopeNameRoot:
		return "", nil
	case ref.Namespace == "" && owner.Namespace == "":
		return "", fail.Permanent(ref, "its kind is namespaced, and neither it nor its owner has a namespace")
	}
	return cmp.Or(ref.Namespace, owner.Namespace), nil
}

// apply goes by the client's cache only to do nothing, or to try a create. A cache may lag, lack the object or strip its managedFields.
func (c *child) apply(ctx context.Context) (controllerutil.OperationResult, error) {
	const none = controllerutil.OperationResultNone
	cached, err := c.readCached(ctx)
	if client.IgnoreNotFound(err) != nil {
		return none, err
	}
	exists := err == nil
	if exists && cached.GetUID() == "" {
		return none, fail.Permanent(c.form.Ref, "it has no UID; %s", fail.WrapTheFake)
	}
	if exists && c.needsNothing(ctx, cached) {
		reflect.ValueOf(c.obj).Elem().Set(reflect.ValueOf(cached).Elem())
		return none, nil
	}

	out, err := c.converge(ctx, exists)
	if err != nil {
		return none, err
	}
	if err := c.fill(out.Live); err != nil {
		return none, err
	}
	switch out.Entry.Action {
	case report.Created:
		return controllerutil.OperationResultCreated, nil
	case report.Configured:
		return controllerutil.OperationResultUpdated, nil
	}
	return none, nil
}

// empty returns an object of the argument's Go type and kind.
func (c *child) empty() client.Object {
	obj := reflect.New(reflect.TypeOf(c.obj).Elem()).Interface().(client.Object)
	if _, untyped := obj.(runtime.Unstructured); untyped {
		obj.GetObjectKind().SetGroupVersionKind(c.form.GVK)
	}
	return obj
}

func (c *child) readCached(ctx context.Context) (client.Object, error) {
	cached := c.empty()
	return cached, c.client.Get(ctx, client.ObjectKey{Namespace: c.form.Ref.Namespace, Name: c.form.Ref.Name}, cached)
}

func (c *child) needsNothing(ctx context.Context, cached client.Object) bool {
	// The entry of whoever writes the status is often the largest part of an object, and plays no part.
	cached = object.Shallow(cached)
	cached.SetManagedFields(slices.DeleteFunc(slices.Clone(cached.GetManagedFields()), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "status"
	}))
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(cached)
	if err != nil {
		return false
	}
	live := &unstructured.Unstructured{Object: content}
	live.SetGroupVersionKind(c.form.GVK)
	first, _ := c.engine.Examine(ctx, converge.Request{Form: c.form, Live: live, Claim: c.claim})
	return first.Step == decide.Nothing
}

// converge runs the engine against the server. exists is what the cache says.
func (c *child) converge(ctx context.Context, exists bool) (converge.Outcome, error) {
	live, owner := direct.Join(c.client, direct.Uncached(c.client), c.engine.Manager), c.engine.Owner
	confirm := sync.OnceValue(func() error { return direct.ConfirmGeneration(ctx, live, owner.Kind, c.owner) })
	// A stale owner could take a Pod template back, or give the garbage collector a child that
	// was just orphaned. What is created with an ownerRef needs no check: if the owner is gone, it goes too.
	mustConfirm := exists || !owner.Wants(c.form.Ref, c.form.Object, nil)
	c.engine.Server = converge.ForClient(live)
	c.engine.BeforeWrite = func(context.Context) error {
		if !mustConfirm {
			return nil
		}
		if err := confirm(); err != nil {
			return fmt.Errorf("its owner %s: %w", owner.Ref, err)
		}
		return nil
	}
	req := converge.Request{Form: c.form, ReadFirst: exists}
	req.Claim = func(ctx context.Context, live *unstructured.Unstructured) converge.Claim {
		mustConfirm = true
		return c.claim(ctx, live)
	}
	out, err := c.engine.Run(ctx, req)
	switch {
	case err != nil:
		return out, err
	case out.Live.GetUID() == "":
		return out, fail.Permanent(c.form.Ref, "it has no UID; %s", fail.WrapTheFake)
	case out.Reason == decide.Terminating:
		return out, c.claim(ctx, out.Live).Refusal // the engine waits for any object to go, whoever's it is
	}
	return out, nil
}

func (c *child) claim(ctx context.Context, live *unstructured.Unstructured) converge.Claim {
	isGone := func(maker report.Ref) (bool, error) { return c.isGone(ctx, maker) }
	return converge.Claim{Refusal: checkLive(c.form, live, c.engine.Owner, c.adopt, isGone)}
}

// isGone asks the server, as a cache may not have that object.
func (c *child) isGone(ctx context.Context, ref report.Ref) (bool, error) {
	mapping, err := c.client.RESTMapper().RESTMapping(object.GroupKind(ref))
	if err == nil {
		key := client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}
		_, err = direct.Get(ctx, direct.Uncached(c.client), mapping.GroupVersionKind, key)
	}
	switch {
	case meta.IsNoMatchError(err), apierrors.IsNotFound(err) && !fail.IsNoResource(err):
		return true, nil
	case err != nil:
		return false, fmt.Errorf("looking for %s, for which it was made: %w", ref, err)
	}
	return false, nil
}

// fill replaces the argument's content.
func (c *child) fill(live *unstructured.Unstructured) error {
	result := c.empty()
	if untyped, ok := result.(runtime.Unstructured); ok {
		untyped.SetUnstructuredContent(live.Object)
	} else if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, result); err != nil {
		return fmt.Errorf("decoding the server's reply: %w", err)
	}
	reflect.ValueOf(c.obj).Elem().Set(reflect.ValueOf(result).Elem())
	return nil
}
