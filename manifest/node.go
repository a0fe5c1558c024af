package manifest

import (
	"iter"

	"go.yaml.in/yaml/v3"
)

const (
	tagString    = "!!str"
	tagBool      = "!!bool"
	tagInt       = "!!int"
	tagFloat     = "!!float"
	tagNull      = "!!null"
	tagTimestamp = "!!timestamp"
	tagBinary    = "!!binary"
	tagMerge     = "!!merge"
)

// entries yields the keys and values of n, if it is a mapping.
func entries(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; n != nil && n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
			if !yield(n.Content[i], n.Content[i+1]) {
				return
			}
		}
	}
}

// field returns the value of a key, or nil if n is not a mapping with that key.
func field(n *yaml.Node, name string) *yaml.Node {
	for key, value := range entries(n) {
		if key.Value == name {
			return value
		}
	}
	return nil
}

func isHeader(key string) bool { return key == "apiVersion" || key == "kind" || key == "metadata" }

// isNull is true for an absent field too.
func isNull(n *yaml.Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && n.Tag == tagNull
}

func isEmpty(n *yaml.Node) bool {
	return isNull(n) || n.Kind != yaml.ScalarNode && len(n.Content) == 0
}

// stringField returns "" for an absent or null field. It refuses other types,
// since the getters of an unstructured object would read them as "" too.
func stringField(n *yaml.Node, name string) (string, error) {
	value := field(n, name)
	if isNull(value) {
		return "", nil
	}
	v, err := scalar(value)
	s, ok := v.(string)
	if err != nil || !ok || value.Kind != yaml.ScalarNode {
		return "", errorAt(value.Line, "%s must be a string; put it in quotes", name)
	}
	return s, nil
}
