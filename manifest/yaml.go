package manifest

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseYAML visits the document in s, with its lines counted from the start of
// the file.
func parseYAML(s section, visit func(*yaml.Node) error) error {
	docs, err := decodeYAML(s.text)
	if err != nil {
		return syntaxError(s, err)
	}
	for _, doc := range docs {
		shiftLines(doc, s.line-1)
		if err := visit(doc); err != nil {
			return err
		}
	}
	return nil
}

// decodeYAML reads to the end, because the parser finds stray text after a
// document only when it is asked for the next one.
func decodeYAML(text []byte) ([]*yaml.Node, error) {
	var docs []*yaml.Node
	dec := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var doc yaml.Node
		if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, err
		}
		docs = append(docs, doc.Content...)
	}
}

func shiftLines(n *yaml.Node, by int) {
	n.Line += by
	for _, child := range n.Content {
		shiftLines(child, by)
	}
}

var (
	parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	// For these the parser gives no line, or the start of the enclosing block.
	misplaced = regexp.MustCompile(`expected (key|'-'|<document start>)|tab character|unknown anchor|control characters`)
	// For these it counts lines from 0.
	zeroBased = regexp.MustCompile(`expected (key|'-'|<document start>|','|node content)|undefined tag`)
)

// syntaxError corrects the line of a parser error. The parser's messages are
// fixed texts, but for the one that quotes an anchor, which may be a password
// that starts with a star.
func syntaxError(s section, err error) error {
	parts := parserMessage.FindStringSubmatch(err.Error())
	problem := parts[2]
	line, convErr := strconv.Atoi(parts[1])
	if convErr != nil {
		line = 1
	} else if zeroBased.MatchString(problem) {
		line++
	}
	if misplaced.MatchString(problem) {
		line = firstFailingLine(s.text, err, line)
	}
	line = min(line, 1+bytes.Count(bytes.TrimRight(s.text, "\n"), newline))
	line, problem = explain(s.text, line, problem)
	return errorAt(s.line+line-1, "invalid YAML: %s", problem)
}

// explain puts the likely cause in a problem that the parser found on a line.
func explain(text []byte, line int, problem string) (int, string) {
	number := 0
	for content := range bytes.Lines(text) {
		number++
		switch {
		case (number == line || number == line-1) && bytes.Contains(content, []byte(":"+noBreakSpace)):
			return number, "a no-break space follows a colon; type a plain space"
		case number == line && bytes.HasPrefix(content, []byte("```")):
			return number, "remove the Markdown code fence"
		}
	}

	switch {
	case strings.HasPrefix(problem, "unknown anchor"):
		problem = "an alias has no anchor in this document; quote a value that starts with *"
	case strings.HasPrefix(problem, "exceeded max depth"):
		problem = errTooDeep.Error()
	case strings.Contains(problem, "cannot start any token"):
		problem += "; indent with spaces, and quote a value that starts with @, % or `"
	case strings.Contains(problem, "expected key"), strings.Contains(problem, "mapping values"):
		problem += "; check the indentation and the quotes"
	}
	return line, problem
}

// firstFailingLine finds the fewest lines of text that fail with want. That
// takes many parses, so for a very large document it returns the guess.
func firstFailingLine(text []byte, want error, guess int) int {
	if len(text) > 1<<20 {
		return guess
	}
	var ends []int
	end := 0
	for line := range bytes.Lines(text) {
		end += len(line)
		ends = append(ends, end)
	}
	return 1 + sort.Search(len(ends), func(i int) bool {
		_, err := decodeYAML(text[:ends[i]])
		return err != nil && err.Error() == want.Error()
	})
}
