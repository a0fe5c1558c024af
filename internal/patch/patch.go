// Package patch writes metadata under a guard against a stale or re-created object.
package patch

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/dryrun"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Meta is a change to metadata. A nil map value removes the key; a nil list is left alone.
type Meta struct {
	Labels          map[string]*string           `json:"labels,omitempty"`
	Annotations     map[string]*string           `json:"annotations,omitempty"`
	Finalizers      *[]string                    `json:"finalizers,omitempty"`
	OwnerReferences *[]metav1.OwnerReference     `json:"ownerReferences,omitempty"`
	ManagedFields   *[]metav1.ManagedFieldsEntry `json:"managedFields,omitempty"`
}

// Against drops the keys that obj already agrees with, and reports whether anything is left.
func (m Meta) Against(obj client.Object) (Meta, bool) {
	m.Labels = differing(m.Labels, obj.GetLabels())
	m.Annotations = differing(m.Annotations, obj.GetAnnotations())
	return m, len(m.Labels) > 0 || len(m.Annotations) > 0 || m.Finalizers != nil || m.OwnerReferences != nil || m.ManagedFields != nil
}

func differing(want map[string]*string, have map[string]string) map[string]*string {
	want = maps.Clone(want)
	maps.DeleteFunc(want, func(k string, v *string) bool {
		old, ok := have[k]
		return v == nil && !ok || v != nil && ok && old == *v
	})
	return want
}

// Body returns a merge patch that only the version of obj that was read accepts.
func (m Meta) Body(obj client.Object) ([]byte, error) {
	if obj.GetResourceVersion() == "" {
		return nil, errors.New("it has no resourceVersion: read it from the cluster first")
	}
	type guarded struct {
		Meta
		UID             types.UID `json:"uid,omitempty"`
		ResourceVersion string    `json:"resourceVersion"`
	}
	return json.Marshal(map[string]guarded{"metadata": {m, obj.GetUID(), obj.GetResourceVersion()}})
}

// Send writes m, unless it changes nothing, and mirrors it in obj. The reply is
// decoded elsewhere, so the caller's pending spec and status stay as they are.
// A stale or missing object gives report.ErrStale.
func Send(ctx context.Context, c client.Client, obj client.Object, m Meta) error {
	ref, _, err := object.Identify(obj, c.Scheme())
	if err != nil {
		return err
	}
	m, needed := m.Against(obj)
	if !needed {
		return nil
	}
	body, err := m.Body(obj)
	if err != nil {
		return fail.Permanent(ref, "%w", err)
	}
	return send(ctx, c, obj, m, client.RawPatch(types.MergePatchType, body))
}

// send writes a patch that does what m says.
func send(ctx context.Context, c client.Client, obj client.Object, m Meta, patch client.Patch) error {
	ref, gvk, err := object.Identify(obj, c.Scheme())
	if err != nil {
		return err
	}
	reply := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}
	reply.SetGroupVersionKind(gvk)
	var dry dryrun.Witness
	err = c.Patch(ctx, reply, patch, direct.NoInformer, &dry)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		err = report.ErrStale
	}
	if err != nil {
		return fail.On(ref, err)
	}
	if dry.Saw() {
		return nil // obj must go on showing what the server has
	}
	obj.SetResourceVersion(reply.ResourceVersion)
	obj.SetGeneration(reply.Generation)
	if obj.GetManagedFields() != nil {
		obj.SetManagedFields(reply.ManagedFields)
	}
	if len(m.Labels) > 0 {
		obj.SetLabels(merged(obj.GetLabels(), m.Labels))
	}
	if len(m.Annotations) > 0 {
		obj.SetAnnotations(merged(obj.GetAnnotations(), m.Annotations))
	}
	if m.Finalizers != nil {
		obj.SetFinalizers(*m.Finalizers)
	}
	if m.OwnerReferences != nil {
		obj.SetOwnerReferences(*m.OwnerReferences)
	}
	return nil
}

func merged(old map[string]string, change map[string]*string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, old)
	for k, v := range change {
		if v == nil {
			delete(all, k)
		} else {
			all[k] = *v
		}
	}
	return all
}

// Release returns the change that removes the labels and references that link obj to the parent.
// The member marker stays, so that the same set can take the object back.
func Release(ref report.Ref, obj client.Object, parent report.Ref, parentUID types.UID) Meta {
	m := Meta{Labels: map[string]*string{}}
	if keys.SetOf(ref, obj) != "" && keys.ReadMarker(obj).Parent == parent {
		m.Labels[keys.PartOf], m.Labels[keys.ManagedBy] = nil, nil
	}
	if link, ok := keys.ReadLink(ref, obj); ok && link.Owner() == parent {
		m.Labels[keys.Owner] = nil
		m.Annotations = map[string]*string{keys.Owner: nil}
	}
	refs := obj.GetOwnerReferences()
	rest := slices.DeleteFunc(slices.Clone(refs), func(r metav1.OwnerReference) bool { return r.UID == parentUID })
	if len(rest) < len(refs) {
		m.OwnerReferences = &rest
	}
	return m
}

// WithoutFinalizers returns the change that removes the named finalizers from obj.
func WithoutFinalizers(obj client.Object, names []string) Meta {
	all := obj.GetFinalizers()
	rest := slices.DeleteFunc(slices.Clone(all), func(f string) bool { return slices.Contains(names, f) })
	if len(rest) == len(all) {
		return Meta{}
	}
	return Meta{Finalizers: &rest}
}

// Values returns the change that sets these keys, and removes those whose value is "".
func Values(all map[string]string) map[string]*string {
	change := make(map[string]*string, len(all))
	for key, value := range all {
		change[key] = nil
		if value != "" {
			change[key] = &value
		}
	}
	return change
}
