// Package record reads and encodes what a parent stores about its set: our own
// annotation, and the KEP's keys beside it. It sends no request.
package record

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/patch"
)

// The KEP's lists on a parent. They are called hints here, since they are less exact than our own record.
const (
	kepKinds      = "applyset.kubernetes.io/contains-group-kinds"
	kepResources  = "applyset.kubernetes.io/contains-group-resources"
	kepNamespaces = "applyset.kubernetes.io/additional-namespaces"
)

const formatVersion = 1

// stored is the parent's annotation for one set.
type stored struct {
	Version int    `json:"v"`
	ID      string `json:"id"`
	Tool    string `json:"tool"`
	Target  string `json:"target,omitempty"`
	// Scope has the exact pairs. The KEP's lists give only their product, which could need permissions that applying did not.
	Scope map[string][]string `json:"scope"`
	// Witness is the parent's UID if the entry of package witness was written along with this record, and else empty.
	// It saves a read where a cache strips managedFields. Earlier releases erase it, so its absence shows their work.
	Witness *types.UID `json:"witness"`
}

func parse(text string) (stored, Scope, error) {
	var r stored
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		// The fields of a later format need not fit, and Unmarshal fills those that do.
		return stored{Version: r.Version}, nil, errors.New("it is not the JSON that was written")
	}
	if r.Version < 1 || r.ID == "" || r.Tool == "" || r.Scope == nil {
		return r, nil, errors.New("fields are missing")
	}
	s, err := decodeScope(r.Scope)
	return r, s, err
}

// Set names one set on a parent.
type Set struct {
	// Name is "" for the default set.
	Name string
	ID   string
	Tool string
	// Target names the members' cluster if it is not the parent's.
	Target string
}

func (s Set) key() string { return keys.OnParent("set", s.Name) }

// usesKEPKeys reports whether the set is the one that kubectl would see on the parent.
func (s Set) usesKEPKeys() bool { return s.Name == "" && s.Target == "" }

// Record is what a parent says about a set.
type Record struct {
	Scope Scope
	// Exists is true if the parent has any label, annotation or finalizer of the set.
	Exists bool
	// Present is true if it has the set's own annotation, even a damaged one.
	Present bool
	// Witnessed is true if the entry of package witness was written along with the annotation.
	Witnessed bool
	// ByEarlierRelease is true if such a release was the last to write the annotation.
	ByEarlierRelease bool
	// Tool is who manages the set, or "".
	Tool string
	// CopiedFrom is the set's ID in a record that was copied from another parent. Such a record counts as missing.
	CopiedFrom  string
	CopiedScope Scope

	set    Set
	parent client.Object
	// damage is why Scope cannot be relied on.
	damage error
	// kepKeysOfOtherSet means that the KEP's keys on the parent must be ignored.
	kepKeysOfOtherSet bool
}

var errMissing = errors.New("it is missing")

// Read reads our own annotation. Its errors are permanent. The scope is not
// known before [Record.Complete].
func (s Set) Read(parent client.Object) (*Record, error) {
	annotations := parent.GetAnnotations()
	text, present := annotations[s.key()]
	rec, scope, damage := stored{}, Scope{}, errMissing
	if present {
		rec, scope, damage = parse(text)
	}
	switch {
	case rec.Version > formatVersion:
		return nil, fmt.Errorf("annotation %s is in format %d, and this program reads format %d", s.key(), rec.Version, formatVersion)
	case damage != nil:
		rec, scope = stored{}, Scope{}
	case rec.Target != s.Target:
		recorded, configured := cmp.Or(rec.Target, "of the parent"), cmp.Or(s.Target, "of the parent")
		return nil, fmt.Errorf("its set is in the cluster %q, not %q", recorded, configured)
	case rec.ID != s.ID && s.Target != "":
		// The ID of a remote set also changes with its origin, and its members would be left behind.
		return nil, fmt.Errorf("annotation %s is for the set %s, not %s; "+
			"if it was copied from another parent, remove it with the finalizer", s.key(), rec.ID, s.ID)
	case rec.ID != s.ID:
		return &Record{
			Scope:             Scope{},
			CopiedFrom:        rec.ID,
			CopiedScope:       scope,
			set:               s,
			parent:            parent,
			damage:            errMissing,
			kepKeysOfOtherSet: true,
		}, nil
	}
	r := &Record{Scope: scope, Tool: rec.Tool, set: s, parent: parent, damage: damage,
		Present: present, Witnessed: ptr.Deref(rec.Witness, "") != "" && *rec.Witness == parent.GetUID(),
		ByEarlierRelease: damage == nil && rec.Witness == nil,
		Exists:           present || slices.Contains(parent.GetFinalizers(), keys.Finalizer(s.Name))}
	id, tooling := parent.GetLabels()[keys.ID], annotations[keys.Tooling]
	// The parent may have inherited the ID label from its own owner.
	r.kepKeysOfOtherSet = id != "" && id != s.ID && damage != nil
	if !s.usesKEPKeys() || r.kepKeysOfOtherSet {
		return r, nil
	}
	r.Exists = r.Exists || id != "" || tooling != ""
	if i := strings.LastIndex(tooling, "/"); i >= 0 {
		tooling = tooling[:i]
	}
	r.Tool = cmp.Or(r.Tool, tooling)
	return r, nil
}

// OtherTool reports whether the set is still managed by a tool other than ours.
func (r *Record) OtherTool() bool { return r.Tool != "" && r.Tool != r.set.Tool }

// Known reports whether Scope can be relied on. That is false for a new parent too.
func (r *Record) Known() bool { return r.damage == nil }

// Rebuilt replaces a damaged or missing scope with one that was found by searching for the members.
func (r *Record) Rebuilt(scope Scope) { r.Scope, r.damage, r.Exists = scope, nil, true }

// ErrDamaged means that another tool's record is unusable. It cannot be rebuilt, as that tool's members lack our marker.
var ErrDamaged = errors.New("the record of its members is damaged")

// Lookup resolves an item of the KEP's lists, which names a kind or a plural.
// The kind is empty if the server has none such.
type Lookup func(name schema.GroupKind, plural bool) (kind schema.GroupKind, namespaced bool, err error)

// Complete fills in a damaged or missing scope from the one that was last cached, and from the KEP's lists.
func (r *Record) Complete(cached Scope, lookup Lookup) error {
	if r.damage != nil && cached != nil {
		r.Rebuilt(cached.Clone())
	}
	if r.set.usesKEPKeys() && !r.kepKeysOfOtherSet {
		valid, err := r.addHints(lookup)
		if err != nil {
			return err
		}
		// Empty lists may have been erased. Trust them only if another tool manages the set, and we never wrote a record.
		if valid && (len(r.Scope) > 0 || !r.Present && r.OtherTool()) {
			r.damage = nil
		}
	}
	if r.damage != nil && r.OtherTool() {
		return fmt.Errorf("%w (annotation %s: %w); restore it, or remove the set's keys and finalizer from the parent "+
			"to start anew from the desired objects", ErrDamaged, r.set.key(), r.damage)
	}
	return nil
}

// addHints widens the scope by what only the KEP's lists have, and reports whether they are valid.
func (r *Record) addHints(lookup Lookup) (bool, error) {
	annotations, home := r.parent.GetAnnotations(), r.parent.GetNamespace()
	kindList, hasKinds := annotations[kepKinds]
	namespaceList, hasNamespaces := annotations[kepNamespaces]
	if k, n := hints(r.Scope, home); r.damage == nil && k == kindList && n == namespaceList {
		return true, nil
	}
	if !hasKinds {
		var present bool
		if kindList, present = annotations[kepResources]; !present {
			return false, nil
		}
	}
	names, namespaces, err := parseHints(kindList, namespaceList)
	if err != nil || !hasNamespaces && !r.OtherTool() {
		return false, nil // invalid lists are no error here: the caller decides whether it needs them
	}
	knownKinds, knownNamespaces := map[schema.GroupKind]bool{}, map[string]bool{home: true}
	for p := range r.Scope {
		knownKinds[p.Kind], knownNamespaces[p.Namespace] = true, true
	}
	if home != "" {
		namespaces = append(namespaces, home)
	}
	for _, name := range names {
		switch kind, namespaced, err := lookup(name, !hasKinds); {
		case err != nil:
			return false, err
		case kind.Empty():
		case !namespaced:
			r.Scope.Insert(Pair{Kind: kind})
		case len(namespaces) == 0:
			return false, nil
		default:
			for _, ns := range namespaces {
				if !knownKinds[kind] || !knownNamespaces[ns] {
					r.Scope.Insert(Pair{kind, ns})
				}
			}
		}
	}
	return true, nil
}

// Patch returns the change that stores scope on the parent.
func (r *Record) Patch(scope Scope, witnessed bool) patch.Meta {
	s := r.set
	rec := stored{Version: formatVersion, ID: s.ID, Tool: s.Tool, Target: s.Target, Scope: encodeScope(scope), Witness: new(types.UID)}
	if witnessed {
		*rec.Witness = r.parent.GetUID()
	}
	text, _ := json.Marshal(rec) // only strings
	change := patch.Meta{Annotations: map[string]*string{s.key(): ptr.To(string(text))}}
	if s.usesKEPKeys() {
		kinds, namespaces := hints(scope, r.parent.GetNamespace())
		change.Labels = map[string]*string{keys.ID: &s.ID}
		maps.Copy(change.Annotations, map[string]*string{
			keys.Tooling:  ptr.To(s.Tool + "/v1"),
			kepKinds:      &kinds,
			kepNamespaces: &namespaces,
			kepResources:  nil,
		})
	}
	return change
}

// maxAnnotations is the server's limit, less some room for what a teardown has to store.
const maxAnnotations = validation.TotalAnnotationSizeLimitB - 1024

// CheckSize refuses a scope that is wider than the record, and does not fit on the parent.
func (r *Record) CheckSize(scope Scope) error {
	if r.Scope.IsSuperset(scope) {
		return nil
	}
	change, size := r.Patch(scope, true).Annotations, 0
	for key, value := range r.parent.GetAnnotations() {
		if _, replaced := change[key]; !replaced {
			size += len(key) + len(value)
		}
	}
	for key, value := range change {
		size += len(key) + len(ptr.Deref(value, ""))
	}
	if size > maxAnnotations {
		return fmt.Errorf("recording %d pairs of kind and namespace would take its annotations to %d bytes, and the limit is %d; "+
			"drop some members first, or spread them over several parents", len(scope), size, maxAnnotations)
	}
	return nil
}

// Erase returns the change that removes all that Patch stores.
func (r *Record) Erase() patch.Meta {
	change := r.Patch(nil, false)
	for _, section := range []map[string]*string{change.Labels, change.Annotations} {
		for key := range section {
			section[key] = nil
		}
	}
	return change
}
