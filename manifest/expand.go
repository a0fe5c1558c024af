package manifest

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// extent is the size of a node with its aliases written out.
type extent struct {
	values, bytes, depth int
	cost                 int64
}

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
	total, err := x.node(doc, 1)
	if err != nil {
		return err
	}
	return used.spend(doc.Line, total.cost)
}

func (x *expander) node(n *yaml.Node, depth int) (extent, error) {
	total, complete := x.anchors[n.Alias]
	switch {
	case depth+total.depth > maxDepth:
		return total, errorAt(n.Line, "%w", errTooDeep)
	case n.Alias != nil && !complete:
		return total, errorAt(n.Line, "an alias refers to a value that contains it")
	case n.Alias != nil:
		line := n.Line
		*n = *n.Alias
		n.Line = line
		return total, x.repeat(line, total)
	}
	total = extent{values: 1, bytes: len(n.Value), cost: valueCost + int64(len(n.Value))}
	for i, child := range n.Content {
		outer := len(x.path)
		if n.Kind == yaml.MappingNode && i%2 == 1 {
			x.path = append(x.path, n.Content[i-1].Value)
		}
		e, err := x.node(child, depth+1)
		if err != nil {
			return total, err
		}
		x.path = x.path[:outer]
		total = extent{total.values + e.values, total.bytes + e.bytes, max(total.depth, e.depth+1), total.cost + e.cost}
	}
	var err error
	if n.Kind == yaml.MappingNode && len(n.Content) > 0 {
		total.cost += mapCost
		err = x.mapping(n)
	} else if n.Tag == tagFloat {
		total.cost += floatCost + int64(len(n.Value))*matchCost + exponents([]byte(n.Value))
	}
	if n.Anchor != "" {
		x.anchors[n] = total
	}
	return total, err
}

// repeat counts values that an alias or a merge key uses again.
func (x *expander) repeat(line int, e extent) error {
	x.used.aliasValues += e.values
	x.used.aliasBytes += e.bytes
	if x.used.aliasValues > maxAliasValues || x.used.aliasBytes > maxAliasBytes {
		return errorAt(line, "%w", errAliasBomb)
	}
	return nil
}

// mapping checks the keys of n, and puts merged entries in place of "<<".
func (x *expander) mapping(n *yaml.Node) error {
	written := make(map[string]int, len(n.Content)/2)
	for key, value := range entries(n) {
		switch first, twice := written[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			return errorAt(key.Line, "a key is a mapping or a list; if this is a {{ template }}, render it first")
		case key.Style == 0 && strings.HasPrefix(key.Value, "\u00a0"):
			// Text pasted from a web page has these, and YAML takes them for letters.
			return errorAt(key.Line, "a key is indented with no-break spaces; type plain spaces")
		case key.Tag == tagMerge:
		case twice && len(x.path) == 0 && isHeader(key.Value):
			return errorAt(key.Line, "duplicate key %q, first set on line %d; is a --- missing between two objects?", key.Value, first)
		case twice:
			return errorAt(key.Line, "duplicate %s, first set on line %d", x.describe(key, value), first)
		default:
			written[key.Value] = key.Line
		}
	}
	if len(written) == len(n.Content)/2 {
		return nil
	}
	return x.merge(n, written)
}

func (x *expander) merge(n *yaml.Node, written map[string]int) error {
	var content []*yaml.Node
	earlier := map[string]*yaml.Node{}
	for key, value := range entries(n) {
		if key.Tag != tagMerge {
			content, earlier[key.Value] = append(content, key, value), value
			continue
		}
		sources := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			sources = value.Content
		}
		taken := map[string]bool{} // Of several sources, the first that has a key wins.
		for _, source := range sources {
			if source.Kind != yaml.MappingNode {
				return errorAt(source.Line, "<< needs a mapping or a list of mappings")
			}
			// Nested merges copy entries at each level, even with no alias.
			if err := x.repeat(source.Line, extent{values: len(source.Content) / 2}); err != nil {
				return err
			}
			for k, v := range entries(source) {
				before := earlier[k.Value]
				if before != nil && !taken[k.Value] && !sameScalar(before, v) {
					// kubectl lets the merge win, and the YAML standard the key.
					return errorAt(key.Line, "<< merges %s, which is set above it, and tools disagree on which wins; "+
						"use one << and put it first", x.describe(k, v))
				}
				if before == nil && written[k.Value] == 0 {
					content, earlier[k.Value] = append(content, k, v), v
				}
				taken[k.Value] = true
			}
		}
	}
	n.Content = content
	return nil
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
