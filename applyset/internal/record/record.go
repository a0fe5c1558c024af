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
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/patch"
)

// The KEP's lists on a parent.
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

// kep reports whether the set is the one that kubectl would see on the parent.
func (s Set) kep() bool { return s.Name == "" && s.Target == "" }

// Record is what a parent says about a set.
type Record struct {
	Scope Scope
	// Exists is true if the parent bears any trace of the set.
	Exists bool
	// Tool is who manages the set, or "".
	Tool string

	set    Set
	parent client.Object
	// damage is why Scope cannot be relied on.
	damage error
}

// Read reads our own annotation. Its errors are permanent. The scope is not
// known before [Record.Complete].
func (s Set) Read(parent client.Object) (*Record, error) {
	annotations := parent.GetAnnotations()
	text, present := annotations[s.key()]
	rec, scope, damage := stored{}, Scope(nil), errors.New("it is missing")
	if present {
		rec, scope, damage = parse(text)
	}
	switch {
	case rec.Version > formatVersion:
		return nil, fmt.Errorf("annotation %s is in format %d, and this program reads format %d", s.key(), rec.Version, formatVersion)
	case damage != nil:
		rec = stored{}
	case rec.Target != s.Target:
		return nil, fmt.Errorf("its set is in the cluster %q, not %q", cmp.Or(rec.Target, "of the parent"), cmp.Or(s.Target, "of the parent"))
	case rec.ID != s.ID:
		return nil, fmt.Errorf("annotation %s is for the set %s, not %s; if it was copied from another parent, remove it with the applyset.kubernetes.io keys and the finalizer", s.key(), rec.ID, s.ID)
	}
	r := &Record{Scope: scope.Clone(), Tool: rec.Tool, set: s, parent: parent, damage: damage,
		Exists: present || slices.Contains(parent.GetFinalizers(), keys.Finalizer(s.Name))}
	if !s.kep() {
		return r, nil
	}
	id, tooling := parent.GetLabels()[keys.ID], annotations[keys.Tooling]
	if id != "" && id != s.ID {
		return nil, fmt.Errorf("label %s is %s, not %s", keys.ID, id, s.ID)
	}
	r.Exists = r.Exists || id != "" || tooling != ""
	if i := strings.LastIndex(tooling, "/"); i >= 0 {
		tooling = tooling[:i]
	}
	r.Tool = cmp.Or(r.Tool, tooling)
	return r, nil
}

// OtherTool reports whether another tool than the set's manages it so far.
func (r *Record) OtherTool() bool { return r.Tool != "" && r.Tool != r.set.Tool }

// ErrDamaged means that nothing on the parent tells where its members are.
var ErrDamaged = errors.New("the record of its members is damaged")

// Lookup resolves an item of the KEP's lists, which names a kind or a plural.
// The kind is empty if the server has none such.
type Lookup func(name schema.GroupKind, plural bool) (kind schema.GroupKind, namespaced bool, err error)

// Complete lets the scope that was last cached, and the KEP's lists, stand in
// for what is damaged or missing.
func (r *Record) Complete(cached Scope, lookup Lookup) error {
	if r.damage != nil && cached != nil {
		r.Scope, r.damage, r.Exists = cached.Clone(), nil, true
	}
	if r.set.kep() {
		sound, err := r.addHints(lookup)
		if err != nil {
			return err
		}
		// Erased lists cannot stand in for a record that was there.
		if _, present := r.parent.GetAnnotations()[r.set.key()]; sound && (len(r.Scope) > 0 || !present && r.OtherTool()) {
			r.damage = nil
		}
	}
	if r.damage != nil && r.Exists {
		return fmt.Errorf("%w (annotation %s: %w); restore it, or remove the set's keys and finalizer from the parent to start anew from the desired objects", ErrDamaged, r.set.key(), r.damage)
	}
	return nil
}

// addHints widens the scope by what only the KEP's lists have, and reports whether they are sound.
func (r *Record) addHints(lookup Lookup) (bool, error) {
	annotations, home := r.parent.GetAnnotations(), r.parent.GetNamespace()
	kindList, modern := annotations[kepKinds]
	namespaceList, hasNamespaces := annotations[kepNamespaces]
	if k, n := hints(r.Scope, home); r.damage == nil && k == kindList && n == namespaceList {
		return true, nil
	}
	if !modern {
		var present bool
		if kindList, present = annotations[kepResources]; !present {
			return false, nil
		}
	}
	names, namespaces, err := parseHints(kindList, namespaceList)
	if err != nil || !hasNamespaces && !r.OtherTool() {
		return false, nil //nolint:nilerr // unsound lists are an answer; the caller judges the damage
	}
	knownKinds, knownNamespaces := map[schema.GroupKind]bool{}, map[string]bool{home: true}
	for p := range r.Scope {
		knownKinds[p.Kind], knownNamespaces[p.Namespace] = true, true
	}
	if home != "" {
		namespaces = append(namespaces, home)
	}
	for _, name := range names {
		switch kind, namespaced, err := lookup(name, !modern); {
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
func (r *Record) Patch(scope Scope) patch.Meta {
	s := r.set
	text, _ := json.Marshal(stored{Version: formatVersion, ID: s.ID, Tool: s.Tool, Target: s.Target, Scope: encodeScope(scope)}) // only strings
	change := patch.Meta{Annotations: map[string]*string{s.key(): ptr.To(string(text))}}
	if s.kep() {
		kinds, namespaces := hints(scope, r.parent.GetNamespace())
		change.Labels = map[string]*string{keys.ID: &s.ID}
		maps.Copy(change.Annotations, map[string]*string{keys.Tooling: ptr.To(s.Tool + "/v1"), kepKinds: &kinds, kepNamespaces: &namespaces, kepResources: nil})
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
	change, size := r.Patch(scope).Annotations, 0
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
	change := r.Patch(nil)
	for _, section := range []map[string]*string{change.Labels, change.Annotations} {
		for key := range section {
			section[key] = nil
		}
	}
	return change
}
