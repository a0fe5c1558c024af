package fakeclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

func (w *wrapper) Apply(ctx context.Context, config runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
	obj := &unstructured.Unstructured{}
	if err := convert(config, obj); err != nil {
		return err
	}
	data, err := json.Marshal(obj)
	if err != nil {
		return err
	}
	options := &client.PatchOptions{Raw: (&client.ApplyOptions{}).ApplyOptions(opts).AsPatchOptions()}
	if err := w.Patch(ctx, obj, client.RawPatch(types.ApplyPatchType, data), options); err != nil {
		return err
	}
	if data, err = json.Marshal(obj); err != nil {
		return err
	}
	return json.Unmarshal(data, config)
}

func (w *wrapper) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	ctx, unlock := w.lock(ctx)
	defer unlock()
	options := (&client.PatchOptions{}).ApplyOptions(opts).AsPatchOptions()
	data, err := patch.Data(obj)
	if err != nil {
		return err
	}
	live, err := w.live(ctx, obj)
	applying := patch.Type() == types.ApplyPatchType
	if err != nil && (!applying || !apierrors.IsNotFound(err)) {
		return err
	}
	var next *unstructured.Unstructured
	switch {
	case !applying:
		next, err = w.patched(live, patch.Type(), data, options.FieldManager)
	case err != nil:
		live = named(live.GroupVersionKind(), client.ObjectKeyFromObject(obj))
		fallthrough
	default:
		next, err = w.applied(live, data, options.FieldManager, ptr.Deref(options.Force, false))
	}
	if err != nil {
		return err
	}
	switch {
	case isDryRun(options.DryRun):
	case patch.Type() == types.MergePatchType || patch.Type() == types.StrategicMergePatchType:
		// These go to the fake as they are, for its interceptors. The others may edit managedFields.
		err = w.store(live, next, func(reply *unstructured.Unstructured) error {
			return w.passPatch(ctx, obj, reply, client.RawPatch(patch.Type(), data), opts)
		})
	case live.GetUID() == "":
		next.SetUID(uuid.NewUUID())
		err = w.store(live, next, func(reply *unstructured.Unstructured) error { return w.WithWatch.Create(ctx, reply) })
	case !equality.Semantic.DeepEqual(live.Object, next.Object):
		err = w.store(live, next, func(reply *unstructured.Unstructured) error { return w.WithWatch.Update(ctx, reply) })
	}
	if err != nil {
		return err
	}
	return convert(next, obj)
}

// passPatch shows the fake's interceptors the caller's own type where it can.
func (w *wrapper) passPatch(
	ctx context.Context, obj client.Object, reply *unstructured.Unstructured, patch client.Patch, opts []client.PatchOption,
) error {
	gvk := reply.GroupVersionKind()
	err := w.forward(obj, func(whole client.Object) error {
		if err := w.WithWatch.Patch(ctx, whole, patch, opts...); err != nil {
			return err
		}
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(whole)
		reply.Object = runtime.DeepCopyJSON(content)
		return err
	})
	reply.SetGroupVersionKind(gvk)
	return err
}

// store writes next, and leaves in it the reply with the managedFields that it had.
func (w *wrapper) store(live, next *unstructured.Unstructured, write func(reply *unstructured.Unstructured) error) error {
	gk, fields := next.GroupVersionKind().GroupKind(), next.GetManagedFields()
	next.SetManagedFields(nil)
	if err := write(next); err != nil {
		return err
	}
	next.SetManagedFields(fields)
	w.ledger.note(live, next)
	w.ledger.complete(gk, next)
	return nil
}

// applied returns the result of a server-side apply. live has no UID if it does not exist.
func (w *wrapper) applied(live *unstructured.Unstructured, data []byte, manager string, force bool) (*unstructured.Unstructured, error) {
	if manager == "" {
		return nil, apierrors.NewBadRequest("an apply needs a field manager")
	}
	config := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(data, config); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	version := config.GetResourceVersion()
	switch {
	case live.GetUID() == "":
		version = "" // the server ignores it when it creates
	case version == "1" && config.GetUID() == "":
		// No object on a server has this version, so it means "create only". The fake gives it to each new one.
		return nil, apierrors.NewConflict(resourceOf(live), live.GetName(), errors.New("it exists already"))
	}
	if err := checkSame(live, config.GetUID(), version); err != nil {
		return nil, err
	}
	config.SetResourceVersion("")
	fields, err := fieldManager(live.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	result, err := fields.Apply(withoutStatus(live), withoutStatus(config), manager, force)
	if err != nil {
		return nil, err
	}
	next := result.(*unstructured.Unstructured)
	if status, present := live.Object["status"]; present {
		next.Object["status"] = status
	}
	return w.normalised(next)
}

// patched returns the result of any other patch.
func (w *wrapper) patched(
	live *unstructured.Unstructured, kind types.PatchType, data []byte, manager string,
) (*unstructured.Unstructured, error) {
	doc, err := json.Marshal(live)
	if err != nil {
		return nil, err
	}
	switch kind {
	case types.MergePatchType:
		doc, err = jsonpatch.MergePatch(doc, data)
	case types.JSONPatchType:
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(data); err == nil {
			doc, err = operations.Apply(doc)
		}
	case types.StrategicMergePatchType:
		var typed runtime.Object
		if typed, err = w.Scheme().New(live.GroupVersionKind()); err == nil {
			doc, err = strategicpatch.StrategicMergePatch(doc, data, typed)
		}
	default:
		err = fmt.Errorf("the patch type %s is not supported", kind)
	}
	next := &unstructured.Unstructured{}
	if err == nil {
		err = next.UnmarshalJSON(doc)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if err := checkSame(live, next.GetUID(), next.GetResourceVersion()); err != nil {
		return nil, err
	}
	if next, err = w.normalised(next); err != nil {
		return nil, err
	}
	return updated(live, next, manager)
}

// normalised returns obj as the fake would store it, which is by way of its Go type.
func (w *wrapper) normalised(obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	kind, known := w.Scheme().AllKnownTypes()[obj.GroupVersionKind()]
	if !known {
		return obj, nil
	}
	typed, stored := reflect.New(kind).Interface(), &unstructured.Unstructured{}
	if err := convert(obj, typed); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return stored, convert(typed, stored)
}
