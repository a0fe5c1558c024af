package manifest

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
)

// The kubelet updates a mounted ConfigMap or Secret by pointing this link at a
// new folder. Only then does it add the visible links for new keys.
const mountLink = "..data"

// mountVersion returns "" if dir is not such a mount.
func mountVersion(fsys fs.FS, dir string) string {
	target, _ := fs.ReadLink(fsys, path.Join(dir, mountLink))
	return target
}

// checkMount fails if an update overlapped the read of dir, since an object
// that moved from one key to another could have been missed.
func checkMount(fsys fs.FS, dir, version string, listing []fs.DirEntry) error {
	if version == "" {
		return nil
	}
	keys, err := fs.ReadDir(fsys, path.Join(dir, mountLink))
	if err != nil {
		return err
	}
	unlisted := func(key fs.DirEntry) bool {
		_, listed := slices.BinarySearchFunc(listing, key, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
		return !listed
	}
	if slices.ContainsFunc(keys, unlisted) || mountVersion(fsys, dir) != version {
		return errors.New("the mounted folder changed while it was read; read it again")
	}
	return nil
}
