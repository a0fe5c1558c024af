//go:build !unix

package clustertest

import (
	"os"
	"syscall"
)

// Without FIFOs and process groups, only Stop cleans up.

func tether(_, program string) (path string, cut func(), err error) {
	return program, func() {}, nil
}

func tetherDir(dir string) (remove func() error, err error) {
	return func() error { return os.RemoveAll(dir) }, nil
}

func ownProcessGroup() *syscall.SysProcAttr { return nil }
