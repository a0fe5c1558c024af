// Package object reads and copies typed and unstructured objects alike,
// without the deep copies that would dominate an idle pass.
package object

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/reconcilekit/reconcilekit/report"
)

// IsNil reports whether obj is nil or a nil pointer.
func IsNil(obj client.Object) bool {
	v := reflect.ValueOf(obj)
	return obj == nil || v.Kind() == reflect.Pointer && v.IsNil()
}

// Identify returns the identity and the type of obj. A nil scheme means client-go's.
func Identify(obj client.Object, scheme *runtime.Scheme) (report.Ref, schema.GroupVersionKind, error) {
	if IsNil(obj) {
		err := &report.Error{Ref: report.Ref{Kind: "object", Name: "<nil>"}, Err: errors.New("it is nil"), Permanent: true}
		return report.Ref{}, schema.GroupVersionKind{}, err
	}
	gvk, err := Kind(obj, scheme)
	ref := report.Ref{Group: gvk.Group, Kind: gvk.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}
	if err == nil && ref.Name == "" {
		err = errors.New("it has no metadata.name")
	}
	if err != nil {
		if ref.Kind == "" {
			ref.Kind = "object"
		}
		return ref, gvk, &report.Error{Ref: ref, Err: err, Permanent: true}
	}
	return ref, gvk, nil
}

// Kind returns the type of obj, from the object itself or else from the scheme.
func Kind(obj client.Object, scheme *runtime.Scheme) (schema.GroupVersionKind, error) {
	if gvk := obj.GetObjectKind().GroupVersionKind(); gvk.Kind != "" && gvk.Version != "" {
		return gvk, nil
	}
	if _, ok := obj.(runtime.Unstructured); ok {
		return schema.GroupVersionKind{}, errors.New("it needs an apiVersion and a kind")
	}
	if scheme == nil {
		scheme = clientgoscheme.Scheme
	}
	gvk, err := apiutil.GVKForObject(obj, scheme)
	if err != nil {
		return gvk, fmt.Errorf("its type %T is not in the scheme and it sets no apiVersion and kind", obj)
	}
	return gvk, nil
}

// Annotation returns one annotation. Unlike Unstructured.GetAnnotations, it
// does not lose all of them when one value is not a string.
func Annotation(obj client.Object, key string) string {
	value, _ := lookup(obj, key)
	return value
}

// HasAnnotation reports whether the key is there, even if it is empty.
func HasAnnotation(obj client.Object, key string) bool {
	_, ok := lookup(obj, key)
	return ok
}

func lookup(obj client.Object, key string) (value string, ok bool) {
	u, ok := obj.(*unstructured.Unstructured)
	if !ok {
		value, ok = obj.GetAnnotations()[key]
		return value, ok
	}
	meta, _ := u.Object["metadata"].(map[string]any)
	switch all := meta["annotations"].(type) {
	case map[string]string:
		value, ok = all[key]
		return value, ok
	case map[string]any:
		raw, ok := all[key]
		if text, isText := raw.(string); isText || raw == nil {
			return text, ok
		}
		return fmt.Sprint(raw), true
	}
	return "", false
}

// Choice returns an annotation that must be absent or one of allowed.
func Choice(obj client.Object, key string, allowed ...string) (string, error) {
	v := Annotation(obj, key)
	if v != "" && !slices.Contains(allowed, v) {
		return "", fmt.Errorf("annotation %s is %q, and must be one of: %s", key, v, strings.Join(allowed, ", "))
	}
	return v, nil
}

// Flag returns an annotation that must be "true" or "false", or fallback if it is absent.
func Flag(obj client.Object, key string, fallback bool) (bool, error) {
	v, err := Choice(obj, key, "true", "false")
	if v == "" {
		return fallback, err
	}
	return v == "true", nil
}

// Shallow returns a copy whose type and scalar metadata can be set without touching obj.
func Shallow(obj client.Object) client.Object {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		content := maps.Clone(u.Object)
		if meta, ok := content["metadata"].(map[string]any); ok {
			content["metadata"] = maps.Clone(meta)
		}
		return &unstructured.Unstructured{Object: content}
	}
	v := reflect.ValueOf(obj).Elem()
	c := reflect.New(v.Type())
	c.Elem().Set(v)
	return c.Interface().(client.Object)
}

// Annotated returns a shallow copy of obj with one annotation set.
func Annotated(obj client.Object, key, value string) client.Object {
	obj = Shallow(obj)
	u, ok := obj.(*unstructured.Unstructured)
	if !ok {
		all := map[string]string{}
		maps.Copy(all, obj.GetAnnotations())
		all[key] = value
		obj.SetAnnotations(all)
		return obj
	}
	meta, ok := u.Object["metadata"].(map[string]any)
	if !ok {
		return obj // nameless, so Identify refuses it
	}
	all := map[string]any{}
	switch old := meta["annotations"].(type) {
	case map[string]any:
		maps.Copy(all, old)
	case map[string]string:
		for k, v := range old {
			all[k] = v
		}
	}
	all[key] = value
	meta["annotations"] = all
	return obj
}

// Terminating returns the entry for an object that is being deleted. Its
// message holds no elapsed time, so that it is the same on every pass.
func Terminating(ref report.Ref, obj client.Object) report.Entry {
	since := obj.GetDeletionTimestamp().Time
	msg := "terminating since " + since.UTC().Format(time.RFC3339)
	if f := obj.GetFinalizers(); len(f) > 0 {
		msg += ", held by " + strings.Join(f, ", ")
	}
	return report.Entry{Ref: ref, Action: report.Pending, Waiting: true, Message: msg, Since: since}
}

// AwaitStatus turns a provisional entry into a wait, for when something comes after the object.
func AwaitStatus(e *report.Entry) {
	if e.Provisional > 0 && !e.Waiting && e.Err == nil {
		e.Waiting, e.Message, e.RetryAfter = true, "it has no status yet", e.Provisional
	}
}

// SameButForStatus reports whether live is the object that was read, with at most another status.
// For a kind without a generation, any change makes it false, as nothing shows what changed.
// It is also false if live has an older resourceVersion, as after a restore of etcd.
func SameButForStatus(read, live client.Object) bool {
	order, err := resourceversion.CompareResourceVersion(read.GetResourceVersion(), live.GetResourceVersion())
	if read.GetUID() != live.GetUID() || err == nil && order > 0 {
		return false
	}
	return read.GetResourceVersion() == live.GetResourceVersion() ||
		read.GetGeneration() > 0 && read.GetGeneration() == live.GetGeneration() &&
			maps.Equal(read.GetLabels(), live.GetLabels()) &&
			maps.Equal(read.GetAnnotations(), live.GetAnnotations()) &&
			slices.Equal(read.GetFinalizers(), live.GetFinalizers()) &&
			equality.Semantic.DeepEqual(read.GetOwnerReferences(), live.GetOwnerReferences())
}

// IsOrphaning reports whether obj is being deleted, and still has the finalizer of --cascade=orphan.
func IsOrphaning(obj client.Object) bool {
	return obj.GetDeletionTimestamp() != nil && slices.Contains(obj.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

// AppliedOwner reports whether manager's apply gave live its reference to that owner.
func AppliedOwner(live client.Object, manager string, owner types.UID) bool {
	return WroteOwner(live, manager, metav1.ManagedFieldsOperationApply, owner)
}

// WroteOwner is [AppliedOwner] for either operation, Apply or Update.
func WroteOwner(live client.Object, manager string, how metav1.ManagedFieldsOperationType, owner types.UID) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		if entry.Operation != how || entry.Manager != manager || entry.FieldsV1 == nil {
			return false
		}
		fields, err := entry.FieldsV1.MarshalJSON()
		return err == nil && bytes.Contains(fields, []byte(owner))
	})
}

// EntryOf finds the entry of a desired object, which may lack the default namespace, or have one that its kind does not.
func EntryOf(entries report.Entries, desired client.Object, scheme *runtime.Scheme, defaultNamespace string) (report.Entry, bool) {
	ref, _, err := Identify(desired, scheme)
	if err != nil {
		return report.Entry{}, false
	}
	placed, clusterScoped := ref, ref
	placed.Namespace, clusterScoped.Namespace = cmp.Or(ref.Namespace, defaultNamespace), ""
	for _, entry := range entries {
		if entry.Ref == placed || entry.Ref == clusterScoped {
			return entry, true
		}
	}
	return report.Entry{}, false
}

// Written reports whether the object is there in its desired form, so that only its readiness is in question.
func Written(a report.Action) bool {
	return a == report.Created || a == report.Configured || a == report.Recreated || a == report.Unchanged
}

// Clip shortens text to at most n bytes, on a rune boundary.
func Clip(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return strings.ToValidUTF8(text[:n-3], "") + "..."
}

// RefOf names an object of that kind.
func RefOf(gk schema.GroupKind, obj client.Object) report.Ref {
	return report.Ref{Group: gk.Group, Kind: gk.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// Named returns an object that has only ref's kind, in that version, and its name.
func Named(ref report.Ref, version string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(GroupKind(ref).WithVersion(version))
	u.SetNamespace(ref.Namespace)
	u.SetName(ref.Name)
	return u
}
