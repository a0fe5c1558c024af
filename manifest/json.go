package manifest

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// An unquoted first key means YAML's flow style. A slash starts a comment, which
// the JSON parser explains better.
var jsonStart = regexp.MustCompile(`^[\s\[]*(\{\s*["}]|\{?\s*/[/*])`)

// isJSON picks the parser. A file that starts as JSON is held to JSON, because
// YAML would read a mistake such as `1 // one` as a string.
func (s section) isJSON() bool {
	return jsonStart.Match(s.text) && (s.whole || json.Valid(s.text))
}

// parseJSON visits each value of a JSON stream. The YAML parser reads neither
// streams nor all of JSON's escapes.
func (u *usage) parseJSON(s section, visit func(*yaml.Node) error) error {
	dec := json.NewDecoder(bytes.NewReader(s.text))
	dec.UseNumber()
	var open []*yaml.Node // The arrays and objects around the next token.
	end := int64(len(bytes.TrimRight(s.text, " \t\n")))
	for offset := int64(0); offset < end || len(open) > 0; offset = dec.InputOffset() {
		token, err := dec.Token()
		s.line += bytes.Count(s.text[offset:dec.InputOffset()], newline)
		var n *yaml.Node
		switch {
		case err != nil: // The decoder's own message quotes the input.
			return errorAt(s.line, "invalid JSON: check brackets, commas, quotes and escapes, and remove any comment")
		case token == json.Delim('}'), token == json.Delim(']'):
			n, open = open[len(open)-1], open[:len(open)-1]
		case len(open) == maxDepth:
			return errorAt(s.line, "%w", errTooDeep)
		case token == json.Delim('{'):
			open = append(open, &yaml.Node{Kind: yaml.MappingNode, Line: s.line})
			continue
		case token == json.Delim('['):
			open = append(open, &yaml.Node{Kind: yaml.SequenceNode, Line: s.line})
			continue
		default:
			n = jsonScalar(token, s.line)
		}
		if len(open) == 0 {
			err, u.nodes = visit(n), 0
		} else {
			parent := open[len(open)-1]
			parent.Content, u.nodes = append(parent.Content, n), u.nodes+1
			err = u.spend(s.line, 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func jsonScalar(token json.Token, line int) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: tagNull, Line: line}
	switch t := token.(type) {
	case string:
		n.Tag, n.Value, n.Style = tagString, t, yaml.DoubleQuotedStyle
	case bool:
		n.Tag, n.Value = tagBool, strconv.FormatBool(t)
	case json.Number:
		n.Tag, n.Value = tagInt, t.String()
		if _, err := t.Int64(); err != nil {
			n.Tag = tagFloat
		}
	}
	return n
}
