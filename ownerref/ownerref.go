// Package ownerref records which object owns a child, wherever the two live.
//
// Where the garbage collector would read it correctly, ownership is a native
// controller reference. Across namespaces, scopes or clusters it is a hashed
// label and an annotation, which [Owners.List] and [Owners.Handler] understand
// as well. A native reference names the owner's UID. The label form names the
// owner without it, so that it survives a restore from backup, and names the
// child too, so that a copy on another object counts for nothing.
//
// Prefer package apply for a child in its owner's namespace. A Kit's members need neither.
//
// The usual mistake is to expect the garbage collector to remove a child that is
// owned by label. It cannot: give the owner a finalizer and delete the child there.
package ownerref

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// ErrOwned means that the child has another owner already.
var ErrOwned = errors.New("it has another owner")

// Owners reads and edits ownership. Set and Remove change only the child in
// memory; writing it is up to the caller.
type Owners struct {
	// Client talks to the cluster of the children. Its scheme must know the owners' types.
	Client client.Client
	// Origin names the owners' cluster if that is another one. It is stored on
	// each child, so it must never change.
	Origin string
}

// Set makes owner the one owner of child. The owner must have been read from
// the cluster, and the child needs its namespace and name. A native reference
// does not set blockOwnerDeletion, which would take further rights.
func (o Owners) Set(owner, child client.Object) error {
	ownerRef, ownerKind, err := object.Identify(owner, o.Client.Scheme())
	if err != nil {
		return err
	}
	ref, err := o.scoped(child)
	if err != nil {
		return err
	}
	if owner.GetUID() == "" {
		return fail.Permanent(ownerRef, "it has no UID: read the owner from the cluster first")
	}
	if o.Origin == "" && ref == ownerRef {
		return fail.Permanent(ref, "it cannot own itself")
	}
	if c := metav1.GetControllerOfNoCopy(child); c != nil && c.UID != owner.GetUID() {
		return fail.Permanent(ref, "%w, %s %s (UID %s)", ErrOwned, c.Kind, c.Name, c.UID)
	}
	if link, ok := keys.ReadLink(ref, child); ok && !o.linksTo(link, ownerRef) {
		return fail.Permanent(ref, "%w, %s", ErrOwned, link.Owner())
	}
	if o.Origin == "" {
		if _, err := o.scoped(owner); err != nil {
			return err
		}
	}

	others := withoutOwner(child.GetOwnerReferences(), owner)
	if o.native(ownerRef, ref.Namespace) {
		native := metav1.OwnerReference{APIVersion: ownerKind.GroupVersion().String(), Kind: ownerKind.Kind,
			Name: ownerRef.Name, UID: owner.GetUID(), Controller: ptr.To(true)}
		if !metav1.IsControlledBy(child, owner) {
			child.SetOwnerReferences(append(others, native))
		}
		return nil
	}
	link, err := json.Marshal(keys.Link{Origin: o.Origin, Group: ownerRef.Group, Kind: ownerRef.Kind,
		Namespace: ownerRef.Namespace, Name: ownerRef.Name, Child: keys.Path(ref)})
	if err != nil {
		return fail.On(ref, err)
	}
	child.SetOwnerReferences(others)
	child.SetLabels(withOwnerKey(child.GetLabels(), o.label(ownerRef)))
	child.SetAnnotations(withOwnerKey(child.GetAnnotations(), string(link)))
	return nil
}

// Has reports whether owner owns child, in either form.
func (o Owners) Has(owner, child client.Object) bool {
	ownerRef, _, err := object.Identify(owner, o.Client.Scheme())
	if err != nil || object.IsNil(child) {
		return false
	}
	if owner.GetUID() != "" && o.native(ownerRef, child.GetNamespace()) && metav1.IsControlledBy(child, owner) {
		return true
	}
	link, ok := o.link(child)
	return ok && link.Owner() == ownerRef
}

// Remove ends owner's ownership of child, and reports whether child changed.
func (o Owners) Remove(owner, child client.Object) bool {
	ownerRef, _, err := object.Identify(owner, o.Client.Scheme())
	if err != nil || object.IsNil(child) {
		return false
	}
	changed := false
	if rest := withoutOwner(child.GetOwnerReferences(), owner); len(rest) < len(child.GetOwnerReferences()) {
		child.SetOwnerReferences(rest)
		changed = true
	}
	if link, ok := o.link(child); ok && link.Owner() == ownerRef {
		child.SetLabels(withOwnerKey(child.GetLabels(), ""))
		child.SetAnnotations(withOwnerKey(child.GetAnnotations(), ""))
		changed = true
	}
	return changed
}

// scoped identifies obj, and refuses a namespace that does not fit the scope of its kind.
// The namespaces decide between an ownerReference and a label, so they must be right.
func (o Owners) scoped(obj client.Object) (report.Ref, error) {
	ref, _, err := object.Identify(obj, o.Client.Scheme())
	if err != nil {
		return ref, err
	}
	namespaced, err := o.Client.IsObjectNamespaced(obj)
	switch {
	case err != nil:
		return ref, fail.On(ref, err)
	case namespaced && ref.Namespace == "":
		return ref, fail.Permanent(ref, "its kind is namespaced, but it has no namespace")
	case !namespaced && ref.Namespace != "":
		return ref, fail.Permanent(ref, "its kind is cluster-scoped, but it has a namespace")
	}
	return ref, nil
}

// native reports whether the garbage collector would resolve a reference to owner from that namespace.
func (o Owners) native(owner report.Ref, childNamespace string) bool {
	return o.Origin == "" && (owner.Namespace == "" || owner.Namespace == childNamespace) &&
		object.GroupKind(owner) != schema.GroupKind{Kind: "Event"}
}

// link reads the owner annotation on child. It is false unless the label agrees with it, and the origin is ours.
func (o Owners) link(child client.Object) (keys.Link, bool) {
	ref, _, err := object.Identify(child, o.Client.Scheme())
	if err != nil {
		return keys.Link{}, false
	}
	link, ok := keys.ReadLink(ref, child)
	return link, ok && link.Origin == o.Origin && child.GetLabels()[keys.Owner] == o.label(link.Owner())
}

func (o Owners) linksTo(link keys.Link, owner report.Ref) bool {
	return link.Origin == o.Origin && link.Owner() == owner
}

// label hashes the owner, as a name can be longer than a label value.
func (o Owners) label(owner report.Ref) string {
	sum := sha256.Sum256([]byte(keys.Path(owner) + "/" + o.Origin))
	return hex.EncodeToString(sum[:20])
}

func withoutOwner(refs []metav1.OwnerReference, owner client.Object) []metav1.OwnerReference {
	rest := slices.DeleteFunc(slices.Clone(refs), func(r metav1.OwnerReference) bool { return r.UID == owner.GetUID() })
	if len(rest) == 0 {
		return nil
	}
	return rest
}

// withOwnerKey sets the owner key, or removes it if value is "". It returns a copy,
// since a child's label map is often shared with its selector.
func withOwnerKey(old map[string]string, value string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, old)
	all[keys.Owner] = value
	if value == "" {
		delete(all, keys.Owner)
	}
	return all
}
