package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseYAML visits the document in s. It parses to the end first, because the
// parser finds stray text after a document only when asked for the next one.
func (u *usage) parseYAML(s section, visit func(*yaml.Node) error) error {
	if err := u.reserve(s); err != nil {
		return err
	}
	var all yaml.Node
	for dec := yaml.NewDecoder(bytes.NewReader(s.text)); ; {
		var doc yaml.Node
		if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return syntaxError(s, err)
		}
		all.Content = append(all.Content, doc.Content...)
	}
	u.nodes = shiftLines(&all, s.line-1)
	defer func() { u.nodes = 0 }()
	for _, doc := range all.Content {
		if err := visit(doc); err != nil {
			return err
		}
	}
	return nil
}

// shiftLines returns the number of nodes that it moved.
func shiftLines(n *yaml.Node, by int) (nodes int) {
	n.Line += by
	for _, child := range n.Content {
		nodes += shiftLines(child, by)
	}
	return nodes + 1
}

// syntaxError gives the parser's line, or else the document's first, and its
// message. The messages are fixed texts, but for the one that quotes an anchor,
// which may be a password that starts with a star.
func syntaxError(s section, err error) error {
	line, problem := 1, strings.TrimPrefix(err.Error(), "yaml: ")
	if _, err := fmt.Sscanf(problem, "line %d:", &line); err == nil {
		_, problem, _ = strings.Cut(problem, ": ")
	}
	switch {
	case strings.HasPrefix(problem, "unknown anchor"):
		problem = "an alias has no anchor in this document; quote a value that starts with *"
	case strings.HasPrefix(problem, "exceeded max depth"):
		problem = errTooDeep.Error()
	}
	return errorAt(s.line+line-1, "invalid YAML at or below this line: %s", problem)
}
