package converge

import (
	"slices"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/idlabel"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// Marks are the labels and annotations by which the caller finds its objects again.
type Marks interface {
	// For returns those to apply over live, which is nil for a create.
	For(ref report.Ref, live *unstructured.Unstructured) (labels, annotations map[string]string)
	// Has reports whether live bears them.
	Has(ref report.Ref, live client.Object) bool
	// Patch returns the change that gives them to an object whose content is left
	// alone, or takes them from one that is not ours, and whether live needs it.
	Patch(f *Form, live *unstructured.Unstructured) (patch.Meta, bool)
}

// IDLabel is the owner's ID label, which a render may have copied into a template or selector.
// It is left out there, unless an object has it already. The zero value is no label.
type IDLabel struct {
	idlabel.Label
	// Always sends it.
	Always bool
	// Seen is set once any of the owner's objects has it. One decides for all, as a Service must go on selecting its Pods.
	Seen *atomic.Bool
}

// Sent reports whether the label stays where a render has put it.
func (l IDLabel) Sent() bool { return l.Always || l.Seen != nil && l.Seen.Load() }

// Note takes in a live object of the owner's.
func (l IDLabel) Note(live *unstructured.Unstructured) {
	if l.Seen != nil && l.In(live.Object) {
		l.Seen.Store(true)
	}
}

// Body returns what to apply over live, or to create if live is nil. No other code makes an apply's body.
func (e *Engine) Body(f *Form, live *unstructured.Unstructured) *unstructured.Unstructured {
	u := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(f.Content)}
	if f.Ownership != decide.Member {
		return u
	}
	var stored map[string]any
	if live != nil {
		stored = live.Object
		e.keepFromLive(u, f, live)
	}
	fields.LeavePlaceholders(f.GVK.GroupKind(), u.Object, stored, e.Manager)
	setMeta(u, "annotations", keys.Applied, e.Owner.applied(f))
	if e.Marks != nil {
		labels, annotations := e.Marks.For(f.Ref, live)
		for key, value := range labels {
			setMeta(u, "labels", key, value)
		}
		for key, value := range annotations {
			setMeta(u, "annotations", key, value)
		}
	}
	e.Owner.set(u, f, live)
	return u
}

// keepFromLive edits the body so that an apply leaves as it is what must not change.
func (e *Engine) keepFromLive(u *unstructured.Unstructured, f *Form, live *unstructured.Unstructured) {
	fields.Leave(f.Ignored, u.Object, live.Object, e.Manager)
	e.IDLabel.Keep(u.Object, live.Object)
	if mark := keys.LastingKeep(f.Object, live); mark != "" {
		setMeta(u, "annotations", keys.WithVolumes, mark)
	}
	if e.Owner.Standalone {
		e.keepSetMarks(u, live)
	}
	isJob := f.GVK.GroupKind() == object.Job
	if isJob {
		keepPodLabels(u.Object, fields.Applied(live.Object, e.Manager))
	}
	// To correct the text in a Job would take a second run.
	if f.isAppliedTo(live) || isJob {
		body.KeepFolded(u.Object, live.Object)
	}
}

// Over edits what [Sendable] has returned, for an apply to live beside an Engine of that manager.
// The marks and ownerRefs that the Engine has applied then stay, and so do the fields that obj's annotation ignores.
func Over(obj, live *unstructured.Unstructured, manager string) error {
	ignored, err := fields.ParsePaths(object.Annotation(obj, keys.IgnoreFields))
	if err != nil {
		return err
	}
	fields.Leave(ignored, obj.Object, live.DeepCopy().Object, manager)
	applied := &unstructured.Unstructured{Object: fields.Applied(live.Object, manager)}
	for section, all := range map[string]map[string]string{"labels": applied.GetLabels(), "annotations": applied.GetAnnotations()} {
		for key, value := range all {
			if slices.Contains(bookkeeping, key) {
				setMeta(obj, section, key, value)
			}
		}
	}
	if obj.GetOwnerReferences() == nil {
		obj.SetOwnerReferences(applied.GetOwnerReferences())
	}
	return nil
}

// setMeta sets a key in the section "labels" or "annotations".
func setMeta(u *unstructured.Unstructured, section, key, value string) {
	meta := u.Object["metadata"].(map[string]any)
	all, ok := meta[section].(map[string]any)
	if !ok {
		all = map[string]any{}
		meta[section] = all
	}
	all[key] = value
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

// Diff has a line for each field that differs. It leaves out what the server and this library keep for themselves.
func Diff(gk schema.GroupKind, before, after map[string]any) []string {
	return fields.Diff(withoutBookkeeping(before), withoutBookkeeping(after), func(path string) bool {
		// Other tools keep the whole manifest in an annotation.
		return gk == object.Secret && (strings.HasPrefix(path, "data") || strings.HasPrefix(path, "metadata.annotations"))
	})
}

var bookkeeping = []string{keys.PartOf, keys.ManagedBy, keys.Member, keys.CreatedBy, keys.WithVolumes, keys.Applied, body.LastApplied}

func withoutBookkeeping(content map[string]any) map[string]any {
	content = runtime.DeepCopyJSON(content)
	for _, field := range []string{"status", "apiVersion", "kind"} {
		delete(content, field)
	}
	meta, _ := content["metadata"].(map[string]any)
	for _, field := range []string{"name", "namespace", "managedFields", "resourceVersion", "generation"} {
		delete(meta, field)
	}
	for _, section := range []string{"labels", "annotations"} {
		all, _ := meta[section].(map[string]any)
		for _, key := range bookkeeping {
			delete(all, key)
		}
		if len(all) == 0 {
			delete(meta, section)
		}
	}
	return content
}
