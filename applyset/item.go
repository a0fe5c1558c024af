package applyset

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// digestKey holds the digest of the desired object that was last applied.
const digestKey = "reconcilekit.io/applied"

// Values of OwnershipAnnotation.
const (
	shared   = "shared"
	external = "external"
)

// itemType is what the desired objects of one kind and version share during one pass.
type itemType struct {
	gvk schema.GroupVersionKind
	res resource
	// unresolved is why res is not known.
	unresolved error
	// outdatedCRD means that its desired CRD exists without this version, and is not to be updated.
	outdatedCRD bool
	// ignoredByKind is from Options.IgnoreFields.
	ignoredByKind []fields.Path
	// salt is the hash of the version and of the options that shape what is applied.
	salt uint64
}

// item is one desired object during one pass. Each pass makes one for every member, so keep it small.
type item struct {
	*itemType
	ref report.Ref
	obj client.Object
	// err keeps it from being applied in this pass.
	err       error
	hash      uint64
	ownership string
	paused    bool

	watcher *watcher
	// known is from an earlier look. fresh says that the object has not changed since.
	known *memo
	fresh bool
	// seen says that the object is believed to exist. Its absence proves nothing.
	seen bool
	// live is set if a list has just brought the object, and it needs work.
	live *unstructured.Unstructured

	// These are filled by prepare, which an idle pass never reaches.
	content map[string]any
	form    string
	ignore  []fields.Path
}

func (it *item) readAnnotations() {
	var errOwnership, errPaused error
	it.ownership, errOwnership = object.Choice(it.obj, OwnershipAnnotation, shared, external)
	it.paused, errPaused = object.Flag(it.obj, keys.Paused, false)
	if err := cmp.Or(errOwnership, errPaused); err != nil {
		it.err = fail.Permanent(it.ref, "%w", err)
	}
}

// prepare works out the body and its digest.
func (it *item) prepare() error {
	if it.content != nil {
		return nil
	}
	gk := it.gvk.GroupKind()
	content, err := body.Of(it.obj, gk)
	if err != nil {
		return fail.Permanent(it.ref, "%w", err)
	}
	_, errUpdate := object.Flag(it.obj, UpdateAnnotation, true)
	_, errKeep := object.Choice(it.obj, keys.Keep, "never", "prune", "teardown", "always")
	paths, errPaths := fields.ParsePaths(object.Annotation(it.obj, IgnoreFieldsAnnotation))
	if err := cmp.Or(errUpdate, errKeep, errPaths, keys.CheckSpelling(content)); err != nil {
		return fail.Permanent(it.ref, "%w", err)
	}
	it.ignore = slices.Concat(it.ignoredByKind, paths)
	content["apiVersion"], content["kind"] = it.gvk.GroupVersion().String(), it.gvk.Kind
	dropBookkeeping(it.ref, &unstructured.Unstructured{Object: content})
	tracked := content
	if len(it.ignore) > 0 {
		tracked = runtime.DeepCopyJSON(content)
		fields.Leave(it.ignore, tracked, nil, "")
	}
	if it.form, err = body.Digest(tracked, gk); err != nil {
		return fail.Permanent(it.ref, "%w", err)
	}
	it.content = content
	return nil
}

// dropBookkeeping removes what came with a manifest exported from a cluster, or with a copy of the parent's metadata.
func dropBookkeeping(ref report.Ref, obj *unstructured.Unstructured) {
	labels := []string{keys.PartOf, keys.ManagedBy}
	// A parent that is prepared for kubectl has its own ID, and names its tool.
	if obj.GetLabels()[keys.ID] != setID(ref, "") || !object.HasAnnotation(obj, keys.Tooling) {
		labels = append(labels, keys.ID)
	}
	for _, key := range labels {
		unstructured.RemoveNestedField(obj.Object, "metadata", "labels", key)
	}
	for _, key := range []string{keys.Member, keys.CreatedBy, keys.Holds, digestKey} {
		unstructured.RemoveNestedField(obj.Object, "metadata", "annotations", key)
	}
	// An empty map must have the same digest as none.
	if len(obj.GetLabels()) == 0 {
		obj.SetLabels(nil)
	}
	if len(obj.GetAnnotations()) == 0 {
		obj.SetAnnotations(nil)
	}
	if finalizers := obj.GetFinalizers(); slices.ContainsFunc(finalizers, keys.IsOnParent) {
		if finalizers = slices.DeleteFunc(finalizers, keys.IsOnParent); len(finalizers) == 0 {
			finalizers = nil // which removes the field
		}
		obj.SetFinalizers(finalizers)
	}
}

// bodyFor returns what to apply over live, or to create if live is nil.
func (s *Set) bodyFor(it *item, live *unstructured.Unstructured) *unstructured.Unstructured {
	u := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(it.content)}
	if it.ownership != "" {
		return u
	}
	if live != nil {
		fields.Leave(it.ignore, u.Object, live.Object, s.tracker.name)
	}
	set := func(section, key, value string) {
		meta := u.Object["metadata"].(map[string]any)
		all, ok := meta[section].(map[string]any)
		if !ok {
			all = map[string]any{}
			meta[section] = all
		}
		all[key] = value
	}
	set("labels", keys.PartOf, s.id)
	set("labels", keys.ManagedBy, s.tracker.name)
	set("annotations", keys.Member, s.marker(it.ref))
	set("annotations", digestKey, it.form)
	if it.gvk.GroupKind() == object.Namespace && (live == nil || object.Annotation(live, keys.CreatedBy) == s.id) {
		set("annotations", keys.CreatedBy, s.id)
	}
	// The gate's note is ours only if a takeover has folded the manager that wrote it.
	if it.gvk.GroupKind() == object.Namespace && live != nil && fields.Owns(live.Object, []string{s.tracker.name}, "annotations", keys.Holds) {
		set("annotations", keys.Holds, object.Annotation(live, keys.Holds))
	}
	if s.wantsOwnerRef(it, live) && !metav1.IsControlledBy(u, s.parent) {
		u.SetOwnerReferences(append(u.GetOwnerReferences(), metav1.OwnerReference{APIVersion: s.kind.GroupVersion().String(),
			Kind: s.kind.Kind, Name: s.ref.Name, UID: s.parent.GetUID(), Controller: ptr.To(true)}))
	}
	return u
}

func (s *Set) marker(ref report.Ref) string {
	return keys.Marker{Set: s.id, Self: ref, Parent: s.ref}.String()
}

// wantsOwnerRef withholds the reference from what the garbage collector must not get at.
func (s *Set) wantsOwnerRef(it *item, live *unstructured.Unstructured) bool {
	return s.opts.OwnerRefs && s.tracker.config.Remote == nil && s.parent.GetUID() != "" &&
		(s.ref.Namespace == "" || s.ref.Namespace == it.ref.Namespace) &&
		!object.HoldsData(it.gvk.GroupKind()) && !keys.MayBeKept(it.obj) && (live == nil || !keys.MayBeKept(live))
}

// Digest returns a digest of all desired objects that is the same in every
// process. It leaves out ignored fields and the values of Secrets.
func (s *Set) Digest() (string, error) {
	var sum [sha256.Size]byte
	for _, it := range s.items {
		if it.ownership != "" {
			continue
		}
		form := it.form
		if form == "" && it.known != nil && it.known.hash == it.hash {
			form = it.known.form
		}
		if form == "" {
			if err := it.prepare(); err != nil {
				return "", fmt.Errorf("digest of the set: %w", err)
			}
			form = it.form
		}
		for i, b := range sha256.Sum256([]byte(form)) {
			sum[i] ^= b // each form holds its object's name, so none cancels another
		}
	}
	return base64.RawURLEncoding.EncodeToString(sum[:16]), nil
}
