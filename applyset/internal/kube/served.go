package kube

import (
	"errors"
)

// IgnoreNotServed returns nil for [ErrNotServed], and any other error as it is.
func IgnoreNotServed(err error) error {
	if errors.Is(err, ErrNotServed) {
		return nil
	}
	return err
}
