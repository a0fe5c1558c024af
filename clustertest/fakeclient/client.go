// Package fakeclient lets code that uses reconcilekit run on controller-runtime's
// fake client. It starts no process, and does not link envtest.
//
// [Wrap] adds what the fake lacks and the library relies on:
//
//   - a RESTMapper that knows the scheme's kinds
//   - a UID for each object, and its preconditions
//   - managedFields, and a server-side apply that claims only what it is sent
//   - the generation of built-in workloads
//   - dry runs that return their result
//
// It is still a fake: there are no defaults, no validation and no garbage collector,
// and no workload becomes ready unless the test sets its status.
//
// The usual mistake is to go on using the client that was wrapped. Give the
// wrapper to both the test and the code under test.
package fakeclient

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// Wrap returns c, which comes from fake.NewClientBuilder, with the additions.
//
// A kind is served if it is in c's scheme or RESTMapper when Wrap is called. A custom
// kind is namespaced unless that mapper says otherwise. c's interceptors still run,
// and see an apply as a Create or an Update. Watch events come as c sends them.
func Wrap(c client.WithWatch) client.WithWatch {
	mapper := newMapper(c)
	return &wrapper{WithWatch: c, mapper: mapper, ledger: newLedger(mapper)}
}

type wrapper struct {
	client.WithWatch
	mapper meta.RESTMapper
	ledger *ledger
	// mu guards the ledger, and makes a write one step with the read before it.
	mu sync.Mutex
}

// nested marks the context of a call that holds the lock, from which an interceptor may call the wrapper again.
type nested struct{}

func (w *wrapper) lock(ctx context.Context) (_ context.Context, unlock func()) {
	if ctx.Value(nested{}) == w {
		return ctx, func() {}
	}
	w.mu.Lock()
	return context.WithValue(ctx, nested{}, w), w.mu.Unlock
}

func (w *wrapper) RESTMapper() meta.RESTMapper { return w.mapper }

func (w *wrapper) IsObjectNamespaced(obj runtime.Object) (bool, error) {
	return apiutil.IsObjectNamespaced(obj, w.Scheme(), w.mapper)
}

func (w *wrapper) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	ctx, unlock := w.lock(ctx)
	defer unlock()
	return w.forward(obj, func(whole client.Object) error { return w.WithWatch.Get(ctx, key, whole, opts...) })
}

func (w *wrapper) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	ctx, unlock := w.lock(ctx)
	defer unlock()
	gvk, err := w.GroupVersionKindFor(list)
	if err != nil {
		return err
	}
	gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	whole := list
	if _, partial := list.(*metav1.PartialObjectMetadataList); partial {
		whole = &unstructured.UnstructuredList{}
		whole.GetObjectKind().SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
	}
	if err := w.WithWatch.List(ctx, whole, opts...); err != nil {
		return err
	}
	err = meta.EachListItem(whole, func(item runtime.Object) error {
		w.ledger.complete(gvk.GroupKind(), item.(client.Object))
		return nil
	})
	if err != nil || whole == list {
		return err
	}
	return convert(whole, list)
}

// forward runs a call of the fake on obj, and completes the reply. The fake never
// sees a metadata-only object, which it would register as the type of an unknown kind.
func (w *wrapper) forward(obj client.Object, call func(whole client.Object) error) error {
	gvk, err := w.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	whole := obj
	if _, partial := obj.(*metav1.PartialObjectMetadata); partial {
		whole = named(gvk, client.ObjectKeyFromObject(obj))
	}
	if err := call(whole); err != nil {
		return err
	}
	w.ledger.complete(gvk.GroupKind(), whole)
	if whole == obj {
		return nil
	}
	return convert(whole, obj)
}

// live returns the stored object that obj names.
func (w *wrapper) live(ctx context.Context, obj client.Object) (*unstructured.Unstructured, error) {
	gvk, err := w.GroupVersionKindFor(obj)
	if err != nil {
		return nil, err
	}
	live := named(gvk, client.ObjectKeyFromObject(obj))
	return live, w.Get(ctx, client.ObjectKeyFromObject(obj), live)
}

func (w *wrapper) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	ctx, unlock := w.lock(ctx)
	defer unlock()
	options := (&client.CreateOptions{}).ApplyOptions(opts)
	if isDryRun(options.DryRun) {
		live, err := w.live(ctx, obj)
		if err == nil {
			return apierrors.NewAlreadyExists(resourceOf(live), obj.GetName())
		}
		return client.IgnoreNotFound(err)
	}
	given := obj.GetUID()
	if given == "" {
		obj.SetUID(uuid.NewUUID())
	}
	if err := w.WithWatch.Create(ctx, obj, opts...); err != nil {
		obj.SetUID(given)
		return err
	}
	return w.credit(nil, obj, options.FieldManager)
}

func (w *wrapper) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	ctx, unlock := w.lock(ctx)
	defer unlock()
	options := (&client.UpdateOptions{}).ApplyOptions(opts)
	live, err := w.live(ctx, obj)
	if apierrors.IsNotFound(err) {
		return w.forward(obj, func(whole client.Object) error { return w.WithWatch.Update(ctx, whole, opts...) })
	}
	if err == nil {
		err = checkSame(live, obj.GetUID(), obj.GetResourceVersion())
	}
	if err != nil || isDryRun(options.DryRun) {
		return err
	}
	obj.SetUID(live.GetUID())
	if err := w.WithWatch.Update(ctx, obj, opts...); err != nil {
		return err
	}
	return w.credit(live, obj, options.FieldManager)
}

func (w *wrapper) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	ctx, unlock := w.lock(ctx)
	defer unlock()
	live, err := w.live(ctx, obj)
	if guard := (&client.DeleteOptions{}).ApplyOptions(opts).Preconditions; err == nil && guard != nil && guard.UID != nil {
		if err := checkSame(live, *guard.UID, ""); err != nil {
			return err
		}
	}
	if _, partial := obj.(*metav1.PartialObjectMetadata); partial && live != nil {
		obj = live
	}
	return w.WithWatch.Delete(ctx, obj, opts...)
}

func (w *wrapper) Status() client.SubResourceWriter { return w.SubResource("status") }

func (w *wrapper) SubResource(name string) client.SubResourceClient {
	return subResource{w.WithWatch.SubResource(name), w, name}
}

// subResource completes the replies. A write to the status adds nothing to managedFields.
type subResource struct {
	client.SubResourceClient
	w    *wrapper
	name string
}

// Get takes the subresource with no name for the object itself, as a server does.
func (s subResource) Get(ctx context.Context, obj, reply client.Object, opts ...client.SubResourceGetOption) error {
	if s.name == "" {
		return s.w.Get(ctx, client.ObjectKeyFromObject(obj), reply)
	}
	return s.SubResourceClient.Get(ctx, obj, reply, opts...)
}

func (s subResource) Update(ctx context.Context, obj client.Object, opts ...client.SubResourceUpdateOption) error {
	ctx, unlock := s.w.lock(ctx)
	defer unlock()
	return s.w.forward(obj, func(whole client.Object) error { return s.SubResourceClient.Update(ctx, whole, opts...) })
}

func (s subResource) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	ctx, unlock := s.w.lock(ctx)
	defer unlock()
	return s.w.forward(obj, func(whole client.Object) error { return s.SubResourceClient.Patch(ctx, whole, patch, opts...) })
}

func isDryRun(option []string) bool { return slices.Contains(option, metav1.DryRunAll) }

func resourceOf(obj *unstructured.Unstructured) schema.GroupResource {
	plural, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
	return plural.GroupResource()
}

// checkSame enforces the preconditions that are not empty.
func checkSame(live *unstructured.Unstructured, uid types.UID, version string) error {
	switch {
	case uid != "" && uid != live.GetUID():
		return apierrors.NewConflict(resourceOf(live), live.GetName(), fmt.Errorf("its UID is %s, not %s", live.GetUID(), uid))
	case version != "" && version != live.GetResourceVersion():
		cause := fmt.Errorf("its resourceVersion is %s, not %s", live.GetResourceVersion(), version)
		return apierrors.NewConflict(resourceOf(live), live.GetName(), cause)
	}
	return nil
}

func named(gvk schema.GroupVersionKind, key client.ObjectKey) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(gvk)
	u.SetNamespace(key.Namespace)
	u.SetName(key.Name)
	return u
}

// convert replaces the content of to, a pointer, with that of from.
func convert(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	reflect.ValueOf(to).Elem().SetZero()
	return json.Unmarshal(data, to)
}
