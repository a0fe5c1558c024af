package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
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
func parseJSON(s section, visit func(*yaml.Node) error) error {
	p := jsonParser{dec: json.NewDecoder(bytes.NewReader(s.text)), text: s.text, line: s.line}
	p.dec.UseNumber()
	end := int64(len(bytes.TrimRight(s.text, " \t\n")))
	for p.dec.InputOffset() < end {
		doc, err := p.value(1)
		if err != nil {
			return err
		}
		if err := visit(doc); err != nil {
			return err
		}
	}
	return nil
}

type jsonParser struct {
	dec  *json.Decoder
	text []byte
	// line is the line of text[offset].
	line   int
	offset int64
}

func (p *jsonParser) token() (json.Token, error) {
	token, err := p.dec.Token()
	offset := p.dec.InputOffset()
	p.line += bytes.Count(p.text[p.offset:offset], newline)
	p.offset = offset
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errorAt(p.line, "invalid JSON: the text ends in the middle of a value")
	case err != nil:
		// The decoder's own message quotes the input.
		return nil, errorAt(p.line, "invalid JSON: check commas, quotes and escapes, and remove any comment")
	}
	return token, nil
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, errorAt(p.line, "%w", errTooDeep)
	}
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: tagNull, Line: p.line}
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
	case json.Delim:
		n.Kind, n.Tag = yaml.SequenceNode, tagSequence
		if t == '{' {
			n.Kind, n.Tag = yaml.MappingNode, tagMapping
		}
		for p.dec.More() {
			child, err := p.value(depth + 1)
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, child)
		}
		if _, err := p.token(); err != nil {
			return nil, err
		}
	}
	return n, nil
}
