package manifest

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ReadFS returns the objects in the given files and folders of fsys, in the
// order given. No path means ".". Paths are relative to the root of fsys and
// use forward slashes; they are not patterns.
//
// A file that is named outright is read whatever its name. A folder is read
// depth first, in the byte order of its names. In it, ReadFS reads the files
// that end in .yaml, .yml, .json, .jsonl or .ndjson, in any case, and leaves out
// names that start with a dot. It follows symbolic links and reads each file
// once, so a folder mounted from a ConfigMap works.
//
// A kustomization.yaml, Chart.yaml or values.yaml in a folder is passed over
// only if no object can be lost by that. A folder that needs kustomize or Helm
// is an error, and so is one with no manifest file at all.
//
// If any file is broken, ReadFS returns no objects and an [*Error].
func ReadFS(fsys fs.FS, paths ...string) ([]client.Object, error) {
	if fsys == nil {
		return nil, &Error{Err: errors.New("the file system is nil")}
	}
	if len(paths) == 0 {
		paths = []string{"."}
	}
	w := walker{fsys: fsys, seen: map[fingerprint][]*visited{}}
	for _, name := range paths {
		if err := w.root(name); err != nil {
			return nil, err
		}
	}
	return w.objects, nil
}

// walker reads files into a bundle. Its methods return errors in public form.
type walker struct {
	bundle
	fsys fs.FS
	seen map[fingerprint][]*visited
}

// fingerprint narrows the search for a file, as os.SameFile offers no map key.
type fingerprint struct{ size, modified int64 }

type visited struct {
	name string
	info fs.FileInfo
	// manifests is set if this is a manifest file, or a folder that has one.
	manifests bool
}

func (w *walker) root(given string) error {
	name := path.Clean(given)
	if given == "" || !fs.ValidPath(name) {
		return inFile(given, &fs.PathError{Op: "want a path relative to the root of the file system, got", Path: given, Err: fs.ErrInvalid})
	}
	info, err := fs.Stat(w.fsys, name)
	if err != nil {
		return inFile(name, err)
	}
	if !info.IsDir() {
		_, err := w.file(name, info, false)
		return err
	}
	found, err := w.folder(name, info, 0)
	if err == nil && !found {
		return inFile(name, errors.New("the folder has no manifest file (.yaml, .yml or .json); add an empty one if no objects are meant"))
	}
	return err
}

// folder reports whether there is a manifest file below name.
func (w *walker) folder(name string, info fs.FileInfo, depth int) (found bool, err error) {
	v, before := w.visit(name, info)
	if before {
		return v.manifests, nil
	}
	if depth > maxFolderDepth {
		return false, inFile(name, errFolderTooDeep)
	}
	version := mountVersion(w.fsys, name)
	listing, err := fs.ReadDir(w.fsys, name)
	if err != nil {
		return false, inFile(name, err)
	}
	for _, entry := range listing {
		if isHidden(entry.Name()) {
			continue
		}
		ok, err := w.entry(path.Join(name, entry.Name()), entry.Type(), depth)
		if err != nil {
			return false, err
		}
		found = found || ok
	}
	if err := checkMount(w.fsys, name, version, listing); err != nil {
		return false, inFile(name, err)
	}
	v.manifests = found
	return found, nil
}

func (w *walker) entry(name string, mode fs.FileMode, depth int) (bool, error) {
	tool := toolFile.MatchString(path.Base(name))
	wanted := hasManifestExtension(name) || tool
	isLink := mode&fs.ModeSymlink != 0
	if !wanted && !isLink && !mode.IsDir() || isLink && linksUpward(w.fsys, name) {
		return false, nil
	}
	info, err := fs.Stat(w.fsys, name)
	switch {
	case err != nil && isLink && !wanted && path.Ext(name) != "":
		// A broken link with no extension might have been a folder.
		return false, nil
	case err != nil:
		return false, inFile(name, err)
	case info.IsDir():
		return w.folder(name, info, depth+1)
	case !wanted:
		return false, nil
	case !info.Mode().IsRegular():
		// Opening a pipe would block for ever.
		return false, inFile(name, errors.New("not a regular file"))
	}
	return w.file(name, info, tool)
}

// file reports whether name is a manifest file, and not just a tool's.
func (w *walker) file(name string, info fs.FileInfo, tool bool) (bool, error) {
	v, _ := w.visit(name, info)
	if v.manifests {
		return true, nil
	}
	f, err := w.fsys.Open(name)
	if err != nil {
		return false, inFile(name, err)
	}
	defer func() { _ = f.Close() }() // Nothing was written, so nothing can be lost.

	v.manifests = !tool
	err = w.used.eachDocument(f, func(doc *yaml.Node) error {
		if tool {
			if skip, err := belongsToTool(w.fsys, name, doc); skip || err != nil {
				return err
			}
		}
		v.manifests = true
		return w.add(name, doc, itemType{})
	})
	if err != nil {
		return false, inFile(name, err)
	}
	return v.manifests, nil
}

// visit returns the record of a file, which is shared by all links to it.
func (w *walker) visit(name string, info fs.FileInfo) (v *visited, before bool) {
	key := fingerprint{info.Size(), info.ModTime().UnixNano()}
	for _, v := range w.seen[key] {
		if v.name == name || os.SameFile(v.info, info) {
			return v, true
		}
	}
	v = &visited{name: name, info: info}
	w.seen[key] = append(w.seen[key], v)
	return v, false
}

func isHidden(name string) bool { return strings.HasPrefix(name, ".") }

func hasManifestExtension(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json", ".jsonl", ".ndjson"}, strings.ToLower(path.Ext(name)))
}

// linksUpward is true for a link to ".", ".." and so on. Such a loop may start
// above the folder that was asked for, and would bring in its neighbours.
func linksUpward(fsys fs.FS, name string) bool {
	target, err := fs.ReadLink(fsys, name)
	target = path.Clean(target)
	return err == nil && (target == "." || path.Base(target) == "..")
}
