package manifest

import (
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const kustomizeGroup = "kustomize.config.k8s.io"

var (
	errKustomization = errors.New("a kustomization is not an object, and may add or change objects; " +
		"read the output of kustomize build, or name the files to read")
	errChart = errors.New("the folder is a Helm chart; read the output of helm template, or name the files to read")

	// toolFile matches the names of kustomize's and Helm's files.
	toolFile = regexp.MustCompile(`(?i)^(kustomization(\.ya?ml)?|chart\.yaml|(.*[-._])?values([-._].*)?\.(ya?ml|json))$`)
)

// belongsToTool reports whether doc, in a file that toolFile matches, can be passed
// over. The name never decides, since anyone may keep a ConfigMap in values.yaml.
func belongsToTool(fsys fs.FS, name string, doc *yaml.Node) (bool, error) {
	has := func(key string) bool { return field(doc, key) != nil }
	dir, base := path.Dir(name), strings.ToLower(path.Base(name))
	switch {
	case doc.Kind != yaml.MappingNode:
		return false, nil
	case strings.Contains(base, "values"):
		// Charts often have a setting called kind, so that alone is no object.
		mayBeObject := has("apiVersion") || has("metadata") || has("kind") && (has("items") || has("spec") || has("data"))
		return !mayBeObject, nil
	case base == "chart.yaml":
		if has("kind") || has("metadata") {
			return false, nil
		}
		if !isEmpty(field(doc, "dependencies")) || isFolder(fsys, path.Join(dir, "templates")) || isFolder(fsys, path.Join(dir, "charts")) {
			return false, errorAt(doc.Line, "%w", errChart)
		}
		return true, nil
	case has("apiVersion") && !strings.HasPrefix(field(doc, "apiVersion").Value, kustomizeGroup+"/"), !has("apiVersion") && has("metadata"):
		return false, nil
	}
	return true, checkKustomization(fsys, dir, doc)
}

// checkKustomization accepts a kustomization only if it just lists files that ReadFS reads anyway.
func checkKustomization(fsys fs.FS, dir string, doc *yaml.Node) error {
	for key, value := range entries(doc) {
		if isEmpty(value) || slices.Contains([]string{"apiVersion", "kind", "metadata"}, key.Value) {
			continue
		}
		if key.Value != "resources" || value.Kind != yaml.SequenceNode {
			return errorAt(key.Line, "%w", errKustomization)
		}
		for _, resource := range value.Content {
			if !isWalked(fsys, dir, resource.Value) {
				return errorAt(resource.Line, "%w", errKustomization)
			}
		}
	}
	return nil
}

// isWalked reports whether a walk of dir reaches the relative path.
func isWalked(fsys fs.FS, dir, relative string) bool {
	relative = path.Clean(relative)
	if path.IsAbs(relative) || slices.ContainsFunc(strings.Split(relative, "/"), isHidden) {
		return false
	}
	info, err := fs.Stat(fsys, path.Join(dir, relative))
	return err == nil && (info.IsDir() || hasManifestExtension(relative))
}

func isFolder(fsys fs.FS, name string) bool {
	info, err := fs.Stat(fsys, name)
	return err == nil && info.IsDir()
}
