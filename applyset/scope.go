package applyset

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// pair is a kind in one namespace, or a cluster-scoped kind.
type pair struct {
	kind      schema.GroupKind
	namespace string
}

func pairOf(ref report.Ref) pair { return pair{object.GroupKind(ref), ref.Namespace} }

func (p pair) String() string {
	if p.namespace == "" {
		return p.kind.String()
	}
	return p.kind.String() + " in namespace " + p.namespace
}

// scope is where a set's members may be.
type scope = sets.Set[pair]

func sorted(s scope) []pair {
	pairs := s.UnsortedList()
	slices.SortFunc(pairs, func(a, b pair) int {
		return cmp.Or(strings.Compare(a.kind.Kind, b.kind.Kind), strings.Compare(a.kind.Group, b.kind.Group), strings.Compare(a.namespace, b.namespace))
	})
	return pairs
}

// encodeScope returns the namespaces by kind.
func encodeScope(s scope) map[string][]string {
	byKind := map[string][]string{}
	for _, p := range sorted(s) {
		byKind[p.kind.String()] = append(byKind[p.kind.String()], p.namespace)
	}
	return byKind
}

func decodeScope(byKind map[string][]string) (scope, error) {
	s := scope{}
	for text, namespaces := range byKind {
		kind, err := parseKind(text)
		if err != nil {
			return nil, err
		}
		if len(namespaces) == 0 {
			return nil, fmt.Errorf("%s has no namespaces", kind)
		}
		for _, ns := range namespaces {
			if ns != "" && !isNamespace(ns) {
				return nil, fmt.Errorf("%q is no namespace", object.Clip(ns, 80))
			}
			s.Insert(pair{kind, ns})
		}
	}
	return s, nil
}

var kindName = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]{0,62}$`)

// parseKind reads Kind.group, or plural.group.
func parseKind(text string) (schema.GroupKind, error) {
	kind, group, dotted := strings.Cut(text, ".")
	if !kindName.MatchString(kind) || dotted && len(validation.IsDNS1123Subdomain(group)) > 0 {
		return schema.GroupKind{}, fmt.Errorf("%q is no kind", object.Clip(text, 80))
	}
	return schema.GroupKind{Group: group, Kind: kind}, nil
}

func isNamespace(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

// hints returns the KEP's two lists as kubectl writes them.
func hints(s scope, parentNamespace string) (kinds, namespaces string) {
	allKinds, allNamespaces := sets.New[string](), sets.New[string]()
	for p := range s {
		allKinds.Insert(p.kind.String())
		allNamespaces.Insert(p.namespace)
	}
	allNamespaces.Delete("", parentNamespace)
	return strings.Join(sets.List(allKinds), ","), strings.Join(sets.List(allNamespaces), ",")
}

// parseHints reads the KEP's two lists.
func parseHints(kindList, namespaceList string) (kinds []schema.GroupKind, namespaces []string, err error) {
	comma := func(r rune) bool { return r == ',' }
	for _, text := range strings.FieldsFunc(kindList, comma) {
		kind, err := parseKind(text)
		if err != nil {
			return nil, nil, err
		}
		kinds = append(kinds, kind)
	}
	namespaces = strings.FieldsFunc(namespaceList, comma)
	for _, ns := range namespaces {
		if !isNamespace(ns) {
			return nil, nil, fmt.Errorf("%q is no namespace", object.Clip(ns, 80))
		}
	}
	return kinds, namespaces, nil
}
