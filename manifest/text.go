package manifest

import (
	"bytes"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text pasted from a web page has these, and YAML takes them for letters.
const noBreakSpace = "\u00a0"

var newline = []byte("\n")

// readText returns the content of r as UTF-8 with LF line ends.
func (u *usage) readText(r io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, int64(maxBytes-u.bytes)+1))
	if err != nil {
		return nil, err
	}
	if u.bytes += len(raw); u.bytes > maxBytes {
		return nil, errTooLarge
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, err
	}
	// Files joined with cat bring a byte order mark each.
	for _, lineEnd := range []string{"\r\n", "\r", "\n\ufeff"} {
		if bytes.Contains(text, []byte(lineEnd)) {
			text = bytes.ReplaceAll(text, []byte(lineEnd), newline)
		}
	}
	return text, checkText(text)
}

// checkText refuses what the JSON parser would replace in silence, and the
// YAML parser would refuse with no line.
func checkText(text []byte) error {
	line := 1
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '\n':
			line++
		case r == utf8.RuneError && size == 1, r == 0:
			return errorAt(line, "the text is not UTF-8, nor UTF-16 with a byte order mark; save the file as UTF-8")
		case r < ' ' && r != '\t':
			return errorAt(line, "the text has a control character; remove it, or escape it in double quotes")
		}
		text = text[size:]
	}
	return nil
}
