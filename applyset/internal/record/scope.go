package record

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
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

// Pair is a kind in one namespace, or a cluster-scoped kind.
type Pair struct {
	Kind      schema.GroupKind
	Namespace string
}

// PairOf returns the pair that an object is in.
func PairOf(ref report.Ref) Pair { return Pair{object.GroupKind(ref), ref.Namespace} }

// Ref returns the identity of the pair's object of that name.
func (p Pair) Ref(name string) report.Ref {
	return report.Ref{Group: p.Kind.Group, Kind: p.Kind.Kind, Namespace: p.Namespace, Name: name}
}

func (p Pair) String() string {
	if p.Namespace == "" {
		return p.Kind.String()
	}
	return p.Kind.String() + " in namespace " + p.Namespace
}

// Scope is where a set's members may be.
type Scope = sets.Set[Pair]

// Sorted returns the pairs by kind, group and namespace.
func Sorted(s Scope) []Pair {
	pairs := s.UnsortedList()
	slices.SortFunc(pairs, func(a, b Pair) int {
		return cmp.Or(
			strings.Compare(a.Kind.Kind, b.Kind.Kind),
			strings.Compare(a.Kind.Group, b.Kind.Group),
			strings.Compare(a.Namespace, b.Namespace),
		)
	})
	return pairs
}

// digestLength makes it unlikely that two of a parent's pairs have the same digest.
const digestLength = 8

func (p Pair) digest() string {
	sum := sha256.Sum256([]byte(p.String()))
	return base64.RawURLEncoding.EncodeToString(sum[:])[:digestLength]
}

// Digests returns a short hash of each pair in s, joined by dots. [InDigests] looks a pair up in the result.
func Digests(s Scope) string {
	var all []string
	for _, p := range Sorted(s) {
		all = append(all, p.digest())
	}
	return strings.Join(all, ".")
}

// InDigests reports whether the scope that [Digests] was given has the pair.
func InDigests(digests string, p Pair) bool { return strings.Contains(digests, p.digest()) }

// CoversDigests reports whether s has every pair of the scope that [Digests] was given.
func CoversDigests(s Scope, digests string) bool {
	own := Digests(s)
	return own == digests || digests == "" || sets.New(strings.Split(own, ".")...).HasAll(strings.Split(digests, ".")...)
}

// encodeScope returns the namespaces by kind.
func encodeScope(s Scope) map[string][]string {
	byKind := map[string][]string{}
	for p := range s {
		kind := p.Kind.String()
		byKind[kind] = append(byKind[kind], p.Namespace)
	}
	for _, namespaces := range byKind {
		slices.Sort(namespaces)
	}
	return byKind
}

func decodeScope(byKind map[string][]string) (Scope, error) {
	s := make(Scope, len(byKind))
	valid := "" // most sets have one namespace, and it need not be checked for each kind
	for text, namespaces := range byKind {
		kind, err := parseKind(text)
		if err != nil {
			return nil, err
		}
		if len(namespaces) == 0 {
			return nil, fmt.Errorf("%s has no namespaces", kind)
		}
		for _, ns := range namespaces {
			if ns != "" && ns != valid && !IsNamespace(ns) {
				return nil, fmt.Errorf("%q is no namespace", object.Clip(ns, 80))
			}
			valid = ns
			s.Insert(Pair{kind, ns})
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

// IsNamespace reports whether a namespace can have the name.
func IsNamespace(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

// hints returns the KEP's two lists as kubectl writes them.
func hints(s Scope, parentNamespace string) (kinds, namespaces string) {
	allKinds := make([]string, 0, len(s))
	var others []string
	for p := range s {
		allKinds = append(allKinds, p.Kind.String())
		if p.Namespace != "" && p.Namespace != parentNamespace {
			others = append(others, p.Namespace)
		}
	}
	return sortedList(allKinds), sortedList(others)
}

func sortedList(items []string) string {
	slices.Sort(items)
	return strings.Join(slices.Compact(items), ",")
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
		if !IsNamespace(ns) {
			return nil, nil, fmt.Errorf("%q is no namespace", object.Clip(ns, 80))
		}
	}
	return kinds, namespaces, nil
}
