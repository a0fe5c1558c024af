// Package keys holds the parts of the stored format that several packages
// read. docs/reference.md describes them; none may change.
package keys

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Labels and annotations on members and children.
const (
	PartOf    = "applyset.kubernetes.io/part-of"
	ManagedBy = "reconcilekit.io/managed-by"
	Member    = "reconcilekit.io/member"
	Applied   = "reconcilekit.io/applied"
	CreatedBy = "reconcilekit.io/created-by"
	Holds     = "reconcilekit.io/holds"
	Owner     = "reconcilekit.io/owner"
	Paused    = "reconcilekit.io/paused"
	Ownership = "reconcilekit.io/ownership"
	Generate  = "reconcilekit.io/generate"
	RunOnce   = "reconcilekit.io/run-once"
	Recreate  = "reconcilekit.io/recreate"
	Wait      = "reconcilekit.io/wait"
	// ManagedKeys is on a generated Secret.
	ManagedKeys  = "generate.reconcilekit.io/managed-keys"
	Update       = "reconcilekit.io/update"
	Revision     = "reconcilekit.io/revision"
	IgnoreFields = "reconcilekit.io/ignore-fields"
)

// The KEP's keys for a parent's default set.
const (
	KEPPrefix = "applyset.kubernetes.io/"
	// ID is a label.
	ID = KEPPrefix + "id"
	// Tooling is the annotation that names the set's manager.
	Tooling = KEPPrefix + "tooling"
)

// SetID returns the ID of a set on parent. With no suffix, it is kubectl's, and the value of [ID].
func SetID(parent report.Ref, suffix string) string {
	sum := sha256.Sum256([]byte(strings.Join([]string{parent.Name, parent.Namespace, parent.Kind, parent.Group}, ".") + suffix))
	return "applyset-" + base64.RawURLEncoding.EncodeToString(sum[:]) + "-v1"
}

// HasReceipts returns the key of the parent's annotation that is present while the set's progress has a Job's receipt.
func HasReceipts(set string) string { return besideProgress("Jobs", set) }

// Handover returns the key of the parent's annotation that holds a workload while it is recreated with its Pods left running.
func Handover(set string) string { return besideProgress("Handover", set) }

// besideProgress returns a key that every release leaves out when a render copies it. The capital letter of what keeps
// it apart from every set's name. The set's name is hashed, because it may already be as long as a key can be.
func besideProgress(what, set string) string {
	if set == "" {
		return OnParent("progress", what)
	}
	sum := sha256.Sum256([]byte(set))
	return OnParent("progress", what+"-"+hex.EncodeToString(sum[:8]))
}

// Finalizer returns the finalizer that a set puts on its parent.
func Finalizer(set string) string {
	if set == "" {
		return "reconcilekit.io/teardown"
	}
	return "teardown.reconcilekit.io/" + set
}

// OnParent returns the key of a parent's annotation for the default or a named set.
func OnParent(what, set string) string {
	if set == "" {
		return "reconcilekit.io/" + what
	}
	return what + ".reconcilekit.io/" + set
}

// IsOnParent reports whether key is one that [OnParent] or [Finalizer] gives for any set.
func IsOnParent(key string) bool {
	prefix, name, _ := strings.Cut(key, "/")
	what, named := strings.CutSuffix(prefix, ".reconcilekit.io")
	if prefix == "reconcilekit.io" {
		what = name
	} else if !named {
		return false
	}
	return what == "set" || what == "progress" || what == "teardown" || what == "resize"
}

// Marker proves membership. It names the object that it is on, so a
// copy of it on another object can be recognized.
type Marker struct {
	Set          string
	Self, Parent report.Ref
}

// String joins with slashes, which no group, kind, namespace or name can hold.
func (m Marker) String() string {
	return strings.Join([]string{m.Set,
		m.Self.Group, m.Self.Kind, m.Self.Namespace, m.Self.Name,
		m.Parent.Group, m.Parent.Kind, m.Parent.Namespace, m.Parent.Name}, "/")
}

// ReadMarker returns the marker on obj, or the zero value if it has none that parses.
func ReadMarker(obj client.Object) Marker {
	p := strings.SplitN(object.Annotation(obj, Member), "/", 10)
	if len(p) != 9 {
		return Marker{}
	}
	return Marker{Set: p[0],
		Self:   report.Ref{Group: p[1], Kind: p[2], Namespace: p[3], Name: p[4]},
		Parent: report.Ref{Group: p[5], Kind: p[6], Namespace: p[7], Name: p[8]}}
}

// SetOf returns the ID of the set that obj is proven to be in, or "".
func SetOf(ref report.Ref, obj client.Object) string {
	if m := ReadMarker(obj); m.Self == ref && m.Set == obj.GetLabels()[PartOf] {
		return m.Set
	}
	return ""
}

// Link records an owner where an ownerReference is not allowed. Like Marker, it names the object that it is on.
type Link struct {
	Origin    string `json:"origin,omitempty"`
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Child     string `json:"child"`
}

// Owner returns the identity of the owner.
func (l Link) Owner() report.Ref {
	return report.Ref{Group: l.Group, Kind: l.Kind, Namespace: l.Namespace, Name: l.Name}
}

// ReadLink returns the link on obj. It is false for a garbled or a copied one.
func ReadLink(ref report.Ref, obj client.Object) (Link, bool) {
	var l Link
	text := object.Annotation(obj, Owner)
	if text == "" || json.Unmarshal([]byte(text), &l) != nil || l.Kind == "" || l.Name == "" || l.Child != Path(ref) {
		return Link{}, false
	}
	return l, true
}

// Path returns ref in its stored form, group/Kind/namespace/name.
func Path(ref report.Ref) string {
	return ref.Group + "/" + ref.Kind + "/" + ref.Namespace + "/" + ref.Name
}
