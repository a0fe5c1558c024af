package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/manifest"
	"github.com/reconcilekit/reconcilekit/prune"
)

// read returns all objects or none, since one that was not read would be pruned.
func read(paths []string, stdin io.Reader, allowEmpty bool) ([]client.Object, error) {
	files := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return path == "-" })
	objs, err := readFiles(files)
	if err != nil || len(files) == len(paths) {
		return objs, err
	}
	piped, err := manifest.Read(stdin, "standard input")
	if err != nil {
		return nil, err
	}
	// Even beside files: this is what a failed command before the pipe leaves.
	if len(piped) == 0 && !allowEmpty {
		return nil, fmt.Errorf("standard input: %w", prune.ErrEmpty)
	}
	return append(objs, piped...), nil
}

// readFiles makes one call for all paths, so that a file named twice is read once.
func readFiles(paths []string) ([]client.Object, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	names := make([]string, len(paths))
	for i, path := range paths {
		var err error
		if names[i], err = fromRoot(path); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	objs, err := manifest.ReadFS(os.DirFS("/"), names...)

	// Name the file as the user did.
	if broken := (*manifest.Error)(nil); errors.As(err, &broken) {
		if inner := (*fs.PathError)(nil); errors.As(broken.Err, &inner) {
			broken.Err = inner.Err
		}
		for i, name := range names {
			if rest, ok := strings.CutPrefix(broken.File, name); ok && (rest == "" || rest[0] == '/') {
				broken.File = strings.TrimSuffix(paths[i], "/") + rest
				break
			}
		}
	}
	return objs, err
}

// fromRoot returns path as an fs.FS at the root wants it. filepath.Abs would not
// do: it takes ".." after a symbolic link to another folder than the shell does.
func fromRoot(path string) (string, error) {
	if !filepath.IsAbs(path) {
		wd, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = wd + "/" + path
	}
	dir, base := filepath.Split(path)
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "", err
	}
	return filepath.Rel("/", filepath.Join(dir, base))
}
