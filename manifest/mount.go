package manifest

import (
	"errors"
	"io/fs"
	"path"
)

// The kubelet updates a mounted ConfigMap or Secret by pointing this link at a
// new folder. Only then does it add the visible links for new keys.
const mountLink = "..data"

var errMountChanged = errors.New("the mounted folder changed while it was read; read it again")

// mountVersion returns "" if dir is not such a mount.
func mountVersion(fsys fs.FS, dir string) string {
	target, err := fs.ReadLink(fsys, path.Join(dir, mountLink))
	if err != nil {
		return ""
	}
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
	listed := make(map[string]bool, len(listing))
	for _, entry := range listing {
		listed[entry.Name()] = true
	}
	for _, key := range keys {
		if !listed[key.Name()] {
			return errMountChanged
		}
	}
	if mountVersion(fsys, dir) != version {
		return errMountChanged
	}
	return nil
}
