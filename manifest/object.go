package manifest

import (
	"cmp"
	"regexp"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var kindSyntax = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

// newObject checks that n has an identity, and converts it.
func newObject(n *yaml.Node, t itemType) (*unstructured.Unstructured, error) {
	gv, err := schema.ParseGroupVersion(t.apiVersion)
	metadata := field(n, "metadata")
	name, nameErr := stringField(metadata, "name")
	_, namespaceErr := stringField(metadata, "namespace")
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
	case nameErr != nil || namespaceErr != nil:
		return nil, cmp.Or(nameErr, namespaceErr)
	case name == "" && !isNull(field(metadata, "generateName")):
		return nil, errorAt(n.Line, "the object has only a generateName, so it could not be found again; set metadata.name")
	case name == "":
		return nil, errorAt(n.Line, "the object has no metadata.name")
	}
	c := converter{kind: gv.WithKind(t.kind).GroupKind()}
	content, err := c.mapping(n)
	if err = cmp.Or(checkLabels(metadata, "labels"), checkLabels(metadata, "annotations"), err); err != nil {
		return nil, err
	}
	content["apiVersion"], content["kind"] = t.apiVersion, t.kind
	removeServerFields(content)
	return &unstructured.Unstructured{Object: content}, nil
}

// checkLabels refuses a value that is not text, as GetLabels would lose them all.
func checkLabels(metadata *yaml.Node, name string) error {
	values := field(metadata, name)
	if !isNull(values) && values.Kind != yaml.MappingNode {
		return errorAt(values.Line, "metadata.%s must be a mapping", name)
	}
	for key, value := range entries(values) {
		if value.Kind != yaml.ScalarNode {
			return errorAt(key.Line, "metadata.%s: the value of %.320q must be a string; put it in quotes", name, key.Value)
		}
	}
	return nil
}

// removeServerFields takes out what a cluster adds to an object. Applied again,
// these fields would conflict, or be fought over with a controller.
func removeServerFields(content map[string]any) {
	delete(content, "status")
	metadata, _ := content["metadata"].(map[string]any)
	// An export names its owners by their UIDs in another time or cluster, and
	// the garbage collector deletes an object whose owners it cannot find.
	if uid, _ := metadata["uid"].(string); uid != "" {
		delete(metadata, "ownerReferences")
	}
	for _, name := range []string{
		"uid", "resourceVersion", "generation", "selfLink", "managedFields",
		"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	} {
		delete(metadata, name)
	}
	for _, key := range []string{
		"kubectl.kubernetes.io/last-applied-configuration",
		"deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation",
		"pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller",
	} {
		unstructured.RemoveNestedField(metadata, "annotations", key)
	}
	for _, name := range []string{"annotations", "labels", "namespace"} {
		values, _ := metadata[name].(map[string]any)
		if text, _ := metadata[name].(string); len(values) == 0 && text == "" {
			delete(metadata, name)
		}
	}
}
