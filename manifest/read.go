package manifest

import (
	"errors"
	"io"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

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
	if err := u.addSeparators(text); err != nil {
		return err
	}
	for s := range sections(text) {
		parse := parseYAML
		if s.isJSON() {
			parse = parseJSON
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
