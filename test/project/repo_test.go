// Package project checks the repository itself: its imports, its go.mod and its documents.
package project

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"
)

const root = "../.."

// files returns the text of each file with the suffix, by its path from the root.
func files(t *testing.T, suffix string) map[string]string {
	t.Helper()
	repo, found := os.DirFS(root), map[string]string{}
	err := fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && name != ".github" && strings.HasPrefix(path.Base(name), "."):
			return fs.SkipDir
		case entry.IsDir() || !strings.HasSuffix(name, suffix):
			return nil
		}
		data, err := fs.ReadFile(repo, name)
		found[name] = string(data)
		return err
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d %s files: %v", len(found), suffix, err)
	}
	return found
}

// under reports whether name is one of the folders, or in one.
func under(name string, folders ...string) bool {
	for _, folder := range folders {
		if strings.HasPrefix(name+"/", folder+"/") {
			return true
		}
	}
	return false
}
