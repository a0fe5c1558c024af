package manifest

import (
	"regexp"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var kindSyntax = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

// newObject checks that n has an identity and usable metadata, and converts it.
func newObject(n *yaml.Node, t itemType) (*unstructured.Unstructured, error) {
	gv, err := schema.ParseGroupVersion(t.apiVersion)
	switch {
	case t.kind == "":
		return nil, errorAt(n.Line, "the object has no kind")
	case !kindSyntax.MatchString(t.kind):
		return nil, errorAt(n.Line, "kind must have only ASCII letters, digits and hyphens")
	case t.apiVersion == "":
		return nil, errorAt(n.Line, "the object has no apiVersion")
	case err != nil || gv.Version == "":
		return nil, errorAt(n.Line, "apiVersion must look like v1 or apps/v1")
	case gv.Group == kustomizeGroup:
		return nil, errorAt(n.Line, "%w", errKustomization)
	}
	if err := checkMetadata(n); err != nil {
		return nil, err
	}
	c := converter{kind: schema.GroupKind{Group: gv.Group, Kind: t.kind}}
	content, err := c.mapping(n)
	if err != nil {
		return nil, err
	}
	obj := &unstructured.Unstructured{Object: content}
	obj.SetAPIVersion(t.apiVersion)
	obj.SetKind(t.kind)
	removeServerFields(obj)
	return obj, nil
}

func checkMetadata(n *yaml.Node) error {
	metadata := field(n, "metadata")
	name, err := stringField(metadata, "name")
	switch {
	case err != nil:
		return err
	case name == "" && !isNull(field(metadata, "generateName")):
		return errorAt(n.Line, "the object has only a generateName, so it could not be found again; set metadata.name")
	case name == "":
		return errorAt(n.Line, "the object has no metadata.name")
	}
	if _, err := stringField(metadata, "namespace"); err != nil {
		return err
	}
	// One entry that is not a string would make GetLabels lose them all.
	for _, name := range []string{"labels", "annotations"} {
		values := field(metadata, name)
		if !isNull(values) && values.Kind != yaml.MappingNode {
			return errorAt(values.Line, "metadata.%s must be a mapping", name)
		}
		for key, value := range entries(values) {
			if value.Kind != yaml.ScalarNode {
				return errorAt(key.Line, "metadata.%s: the value of %.320q must be a string; put it in quotes", name, key.Value)
			}
		}
	}
	return nil
}
