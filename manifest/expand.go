package manifest

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// extent is the size of a node with its aliases written out.
type extent struct{ values, bytes, depth int }

// expander measures each anchor once, so that an alias bomb is refused by
// arithmetic and never built.
type expander struct {
	used *usage
	// anchors holds the anchored nodes that are completely expanded.
	anchors map[*yaml.Node]extent
	// path holds the keys that lead to the current node.
	path []string
}

// expand replaces the aliases and merge keys of doc in place. Afterwards nodes
// may be shared, the limits hold, and each mapping has distinct scalar keys.
func expand(doc *yaml.Node, used *usage) error {
	x := expander{used: used, anchors: map[*yaml.Node]extent{}}
	_, err := x.node(doc, 1)
	return err
}

func (x *expander) node(n *yaml.Node, depth int) (extent, error) {
	if depth > maxDepth {
		return extent{}, errorAt(n.Line, "%w", errTooDeep)
	}
	if n.Kind == yaml.AliasNode {
		return x.alias(n, depth)
	}
	total := extent{values: 1, bytes: len(n.Value)}
	for i, child := range n.Content {
		outer := len(x.path)
		if n.Kind == yaml.MappingNode && i%2 == 1 {
			x.path = append(x.path, n.Content[i-1].Value)
		}
		e, err := x.node(child, depth+1)
		if err != nil {
			return extent{}, err
		}
		x.path = x.path[:outer]
		total = extent{total.values + e.values, total.bytes + e.bytes, max(total.depth, e.depth+1)}
	}
	if n.Kind == yaml.MappingNode {
		if err := x.mapping(n); err != nil {
			return extent{}, err
		}
	}
	if n.Anchor != "" {
		x.anchors[n] = total
	}
	return total, nil
}

func (x *expander) alias(n *yaml.Node, depth int) (extent, error) {
	e, complete := x.anchors[n.Alias]
	if !complete {
		return extent{}, errorAt(n.Line, "an alias refers to a value that contains it")
	}
	if depth+e.depth > maxDepth {
		return extent{}, errorAt(n.Line, "%w", errTooDeep)
	}
	line := n.Line
	*n = *n.Alias
	n.Line = line
	return e, x.used.addExpansion(line, e)
}

// mapping checks the keys of n, and puts merged entries in place of "<<".
func (x *expander) mapping(n *yaml.Node) error {
	written := make(map[string]int, len(n.Content)/2)
	hasMerge := false
	for key, value := range entries(n) {
		if key.Kind != yaml.ScalarNode {
			return errorAt(key.Line, "a key is a mapping or a list; if this is a {{ template }}, render it first")
		}
		if key.Style == 0 && strings.HasPrefix(key.Value, noBreakSpace) {
			return errorAt(key.Line, "a key is indented with no-break spaces; type plain spaces")
		}
		if key.Tag == tagMerge {
			hasMerge = true
			continue
		}
		if first, twice := written[key.Value]; twice {
			hint := ""
			if len(x.path) == 0 && slices.Contains([]string{"apiVersion", "kind", "metadata"}, key.Value) {
				hint = "; is a --- missing between two objects?"
			}
			return errorAt(key.Line, "duplicate %s, first set on line %d%s", x.describe(key, value), first, hint)
		}
		written[key.Value] = key.Line
	}
	if !hasMerge {
		return nil
	}

	var content []*yaml.Node
	earlier := map[string]*yaml.Node{}
	for key, value := range entries(n) {
		if key.Tag != tagMerge {
			content = append(content, key, value)
			earlier[key.Value] = value
			continue
		}
		merged, err := x.merged(value)
		if err != nil {
			return err
		}
		for k, v := range entries(merged) {
			before, isSet := earlier[k.Value]
			if isSet && !sameScalar(before, v) {
				// kubectl lets the merge win, and the YAML standard the key.
				return errorAt(key.Line, "<< merges %s, which is set above it, and tools disagree on which wins; use one << and put it first", x.describe(k, v))
			}
			if _, overridden := written[k.Value]; !isSet && !overridden {
				content = append(content, k, v)
				earlier[k.Value] = v
			}
		}
	}
	n.Content = content
	return nil
}

// merged returns the entries that a merge key brings. Of several mappings, the
// first that has a key wins.
func (x *expander) merged(value *yaml.Node) (*yaml.Node, error) {
	sources := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	result := &yaml.Node{Kind: yaml.MappingNode}
	taken := map[string]bool{}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return nil, errorAt(source.Line, "<< needs a mapping or a list of mappings")
		}
		// Nested merges copy entries at each level, even with no alias.
		if err := x.used.addExpansion(source.Line, extent{values: len(source.Content) / 2}); err != nil {
			return nil, err
		}
		for k, v := range entries(source) {
			if !taken[k.Value] {
				taken[k.Value] = true
				result.Content = append(result.Content, k, v)
			}
		}
	}
	return result, nil
}

func sameScalar(a, b *yaml.Node) bool {
	return a.Kind == yaml.ScalarNode && a.Tag == b.Tag && a.Value == b.Value && a.Style == b.Style
}

// describe names a key, unless it may be a piece of a Secret value that lacks
// its quotes or its "|".
func (x *expander) describe(key, value *yaml.Node) string {
	i := slices.IndexFunc(x.path, func(k string) bool { return k == "data" || k == "stringData" })
	if i >= 0 && (i < len(x.path)-1 || isNull(value)) {
		return "key"
	}
	return fmt.Sprintf("key %.320q", key.Value)
}
