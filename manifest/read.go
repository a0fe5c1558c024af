package manifest

import (
	"bytes"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var newline = []byte("\n")

// Read returns the objects in a stream of YAML documents or JSON values, in
// order. The name appears in errors and has no other effect.
//
// A stream of nothing but comments and empty documents has no objects, and is
// not an error. If any document is broken, Read returns no objects and an
// [*Error].
func Read(r io.Reader, name string) ([]client.Object, error) {
	if r == nil {
		return nil, inFile(name, errors.New("the reader is nil"))
	}
	var b bundle
	err := b.used.eachDocument(r, func(doc *yaml.Node) error { return b.add(name, doc, itemType{}) })
	if err != nil {
		return nil, inFile(name, err)
	}
	return b.objects, nil
}

// eachDocument calls visit with each document that is not empty, free of
// aliases and merge keys. Only one document's nodes are held at a time.
func (u *usage) eachDocument(r io.Reader, visit func(*yaml.Node) error) error {
	text, err := u.readText(r)
	if err != nil {
		return err
	}
	if u.separators += separators(text); u.separators > maxSeparators {
		return errTooDense
	}
	for s := range sections(text) {
		parse := u.parseYAML
		if s.isJSON() {
			parse = u.parseJSON
		}
		err := parse(s, func(doc *yaml.Node) error {
			if u.documents++; u.documents > maxDocuments {
				return errorAt(doc.Line, "%w", errTooManyDocs)
			}
			if err := expand(doc, u); err != nil || isEmpty(doc) {
				return err
			}
			return visit(doc)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// readText returns the content of r as UTF-8 with LF line ends. It refuses control characters and invalid
// UTF-8 itself: the JSON parser would silently replace bad bytes, and the YAML parser's error has no line number.
func (u *usage) readText(r io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, int64(maxBytes-u.bytes)+1))
	if err != nil {
		return nil, err
	}
	if u.bytes += len(raw); u.bytes > maxBytes {
		return nil, errTooLarge
	}
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), raw)
	// Files joined with cat bring a byte order mark each.
	for _, lineEnd := range []string{"\r\n", "\r", "\n\ufeff"} {
		text = bytes.ReplaceAll(text, []byte(lineEnd), newline)
	}
	if i := bytes.IndexFunc(text, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' }); i >= 0 {
		line := 1 + bytes.Count(text[:i], newline)
		return nil, errorAt(line, "the text has a control character; remove or escape it, and save the file as UTF-8")
	}
	if err != nil {
		line := 1 + bytes.Count(text, newline)
		return nil, errorAt(line, "the text is not UTF-8, nor UTF-16 with a byte order mark; save the file as UTF-8")
	}
	return text, nil
}
