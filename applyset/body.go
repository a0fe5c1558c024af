package applyset

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/idlabel"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// marks makes the labels, annotations and ownerRef that tie a member to its set. It does no I/O.
type marks struct {
	id, manager string
	parent      report.Ref
	parentKind  schema.GroupVersionKind
	parentUID   types.UID
	ownerRefs   bool
	ownerRefIf  func(client.Object) bool
	idLabel     idlabel.Label
}

func (k marks) marker(ref report.Ref) string {
	return keys.Marker{Set: k.id, Self: ref, Parent: k.parent}.String()
}

// isMember reports whether obj is proven to be in the set.
func (k marks) isMember(ref report.Ref, obj client.Object) bool { return keys.SetOf(ref, obj) == k.id }

// selector selects the members, and whatever has copied their label.
func (k marks) selector() metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: keys.PartOf + "=" + k.id}
}

// body returns what to apply over live, or to create if live is nil.
func (k marks) body(m *member, live *unstructured.Unstructured) *unstructured.Unstructured {
	u := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(m.content)}
	if m.ownership != decide.Member {
		return u
	}
	var stored map[string]any
	if live != nil {
		stored = live.Object
		fields.Leave(m.ignore, u.Object, stored, k.manager)
		k.idLabel.Keep(u.Object, stored)
		// A list that says nothing of the mark may not have the volumes that it is there for.
		if mark := object.Annotation(live, keys.WithVolumes); mark != "" && object.HasAnnotation(m.obj, keys.Generate) && !object.HasAnnotation(m.obj, keys.WithVolumes) {
			_ = unstructured.SetNestedField(u.Object, mark, "metadata", "annotations", keys.WithVolumes) // it has annotations
		}
		if m.gvk.GroupKind() == object.Job {
			keepPodLabels(u.Object, fields.Applied(stored, k.manager))
		}
		// To correct the text in a Job would take a second run.
		if object.Annotation(live, digestKey) == m.applied || m.gvk.GroupKind() == object.Job {
			body.KeepFolded(u.Object, stored)
		}
	}
	fields.LeavePlaceholders(m.gvk.GroupKind(), u.Object, stored, k.manager)
	set := func(section, key, value string) {
		meta := u.Object["metadata"].(map[string]any)
		all, ok := meta[section].(map[string]any)
		if !ok {
			all = map[string]any{}
			meta[section] = all
		}
		all[key] = value
	}
	set("labels", keys.PartOf, k.id)
	set("labels", keys.ManagedBy, k.manager)
	set("annotations", keys.Member, k.marker(m.Ref))
	set("annotations", digestKey, m.applied)
	if m.gvk.GroupKind() == object.Namespace && (live == nil || object.Annotation(live, keys.CreatedBy) == k.id) {
		set("annotations", keys.CreatedBy, k.id)
	}
	// The gate's note is ours only if a takeover has folded the manager that wrote it.
	if m.gvk.GroupKind() == object.Namespace && live != nil && fields.Owns(live.Object, []string{k.manager}, "annotations", keys.Holds) {
		set("annotations", keys.Holds, object.Annotation(live, keys.Holds))
	}
	parentRef{k}.set(u, m, live)
	return u
}

// keepPodLabels goes on sending a Job's map of Pod labels, if only empty, as when the parent's ID label
// was left out. To drop the map would drop the labels that the server has put there, which takes a new Job.
func keepPodLabels(want, applied map[string]any) {
	path := []string{"spec", "template", "metadata", "labels"}
	_, had, _ := unstructured.NestedFieldNoCopy(applied, path...)
	if _, has, _ := unstructured.NestedFieldNoCopy(want, path...); had && !has {
		_ = unstructured.SetNestedField(want, map[string]any{}, path...) // the server refuses a malformed template
	}
}

// membership returns the patch that makes an object a member.
func (k marks) membership(ref report.Ref) patch.Meta {
	return patch.Meta{
		Labels:      map[string]*string{keys.PartOf: &k.id, keys.ManagedBy: &k.manager},
		Annotations: map[string]*string{keys.Member: ptr.To(k.marker(ref))},
	}
}

// steering are the annotations that order a member and protect it when it has no manifest any more.
var steering = func() []string {
	all := []string{"reconcilekit.io/wave", "reconcilekit.io/stage", "argocd.argoproj.io/sync-wave",
		"config.kubernetes.io/depends-on", "reconcilekit.io/skip-finalizers", keys.Keep}
	for _, marker := range keys.ForeignKeeps {
		all = append(all, marker.Key)
	}
	return all
}()

// patch returns the part of an apply that tracks, orders and protects a member, and
// whether live needs it. A shared or external object that used to be a member is released.
func (k marks) patch(m *member, live *unstructured.Unstructured) (patch.Meta, bool) {
	if m.ownership != decide.Member {
		if !k.isMember(m.Ref, live) {
			return patch.Meta{}, false
		}
		return patch.Release(m.Ref, live, k.parent, k.parentUID).Against(live)
	}
	change := k.membership(m.Ref)
	for _, key := range steering {
		if value := object.Annotation(m.obj, key); value != "" {
			change.Annotations[key] = &value
		} else if fields.Owns(live.Object, []string{k.manager, direct.Marker(k.manager)}, "annotations", key) {
			change.Annotations[key] = nil
		}
	}
	if mark := object.Annotation(m.obj, keys.WithVolumes); mark != "" {
		change.Annotations[keys.WithVolumes] = &mark
	}
	if (parentRef{k}).outdated(m, live) {
		change.OwnerReferences = patch.Release(m.Ref, live, k.parent, k.parentUID).OwnerReferences
	}
	return change.Against(live)
}

func refOf(gk schema.GroupKind, obj client.Object) report.Ref {
	return report.Ref{Group: gk.Group, Kind: gk.Kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}
}
