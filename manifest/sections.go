package manifest

import (
	"bytes"
	"iter"
)

// section is the text between two document markers.
type section struct {
	text []byte
	// line is the line of the file on which text starts.
	line int
	// whole is set if the file has no markers.
	whole bool
}

// sections cuts text at its document markers, and leaves out the parts that
// hold only comments. The YAML parser could cut it too, but it refuses
// "---#comment" and a document after "...", and lets anchors cross documents.
func sections(text []byte) iter.Seq[section] {
	return func(yield func(section) bool) {
		start, startLine, hasContent := 0, 1, false
		offset, number, whole := 0, 1, true
		for line := range bytes.Lines(text) {
			width := markerWidth(line)
			if width > 0 {
				if hasContent && !yield(section{text: text[start:offset], line: startLine}) {
					return
				}
				start, startLine, hasContent = offset+width, number, false
				whole = false
			}
			if rest := bytes.TrimLeft(line[width:], " \t\n"); len(rest) > 0 && rest[0] != '#' {
				hasContent = true
			} else if !hasContent {
				start, startLine = offset+len(line), number+1
			}
			offset += len(line)
			number++
		}
		if hasContent {
			yield(section{text: text[start:], line: startLine, whole: whole})
		}
	}
}

// markerWidth returns how many bytes at the start of line are a document
// marker, with its trailing blanks, or a version directive.
func markerWidth(line []byte) int {
	if bytes.HasPrefix(line, []byte("%YAML 1.")) {
		return len(line)
	}
	if !bytes.HasPrefix(line, []byte("---")) && !bytes.HasPrefix(line, []byte("...")) {
		return 0
	}
	if len(line) > 3 && !bytes.ContainsAny(line[3:4], " \t\n#") {
		return 0
	}
	return len(line) - len(bytes.TrimLeft(line[3:], " \t"))
}
