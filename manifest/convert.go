package manifest

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// converter turns the expanded nodes of one object into JSON values. Each use
// of a shared node gets its own copy, so that a caller can change one alone.
type converter struct {
	kind schema.GroupKind
	// path holds the keys that lead to the current node.
	path []string
}

func (c *converter) value(n *yaml.Node) (any, error) {
	switch n.Kind {
	case yaml.MappingNode:
		return c.mapping(n)
	case yaml.SequenceNode:
		items := make([]any, len(n.Content))
		for i, item := range n.Content {
			var err error
			if items[i], err = c.value(item); err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	return scalar(n)
}

func (c *converter) mapping(n *yaml.Node) (map[string]any, error) {
	labels, metadata := c.atLabels(), c.above(0) == "metadata" && !c.inSchema()
	result := make(map[string]any, len(n.Content)/2)
	for key, value := range entries(n) {
		name, err := keyText(key)
		if labels && !isNull(key) {
			name, err = asWritten(key)
		}
		if err != nil {
			return nil, err
		}
		if _, twice := result[name]; twice {
			return nil, errorAt(key.Line, "duplicate key: unquoted, it is the same boolean or number as an earlier one; put both in quotes")
		}
		if metadata && name == "creationTimestamp" && isNull(value) {
			continue // Go's encoders leave this in every pod template.
		}
		if labels && value.Kind == yaml.ScalarNode {
			result[name], err = asWritten(value)
		} else {
			c.path = append(c.path, name)
			result[name], err = c.value(value)
			c.path = c.path[:len(c.path)-1]
		}
		if err != nil {
			return nil, err
		}
	}
	return result, nil
}

// atLabels reports whether the current mapping holds labels or annotations.
// Selectors count, since they must go on matching the labels.
func (c *converter) atLabels() bool {
	if c.inSchema() {
		return false
	}
	switch c.above(0) {
	case "labels", "annotations":
		return c.above(1) == "metadata"
	case "matchLabels":
		owner := c.above(1)
		return strings.EqualFold(owner[max(0, len(owner)-len("selector")):], "selector")
	case "nodeSelector":
		return c.above(1) == "spec"
	case "selector":
		return c.kind.Group == "" && slices.Equal(c.path, []string{"spec", "selector"})
	}
	return false
}

// inSchema is true within a CRD's spec, where the same names mean other things.
func (c *converter) inSchema() bool {
	return c.kind == schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"} &&
		len(c.path) > 0 && c.path[0] == "spec"
}

// above returns the key that many levels above the current node's own.
func (c *converter) above(levels int) string {
	if levels >= len(c.path) {
		return ""
	}
	return c.path[len(c.path)-1-levels]
}
