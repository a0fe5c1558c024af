package report

import (
	"errors"
	"fmt"

	"github.com/reconcilekit/reconcilekit/internal/text"
)

// ErrStale means that the object passed in has since been changed, deleted or
// re-created. Nothing was written based on it. Read it again and retry.
var ErrStale = errors.New("it was changed or deleted after it was read")

// Error is a failure that concerns one object.
type Error struct {
	Ref Ref
	// Err is the cause. The apimachinery predicates, such as IsForbidden, see it.
	Err error
	// Permanent is true if a retry cannot help until somebody changes the
	// desired state or the object.
	Permanent bool
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Ref, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// IsPermanent reports whether every failure in err is permanent, so that err
// may be wrapped in reconcile.TerminalError.
func IsPermanent(err error) bool {
	switch err := err.(type) { // errors.As would stop at the first match, and all must be permanent
	case *Error:
		return err.Permanent
	case interface{ Unwrap() error }:
		return IsPermanent(err.Unwrap())
	case interface{ Unwrap() []error }:
		errs := err.Unwrap()
		for _, e := range errs {
			if !IsPermanent(e) {
				return false
			}
		}
		return len(errs) > 0
	}
	return false
}

// joined is errors.Join with a text that stays short for thousands of failures.
type joined []error

func (j *joined) Unwrap() []error { return *j }

func (j *joined) Error() string {
	parts := make([]string, len(*j))
	for i, err := range *j {
		parts[i] = err.Error()
	}
	return text.Few(parts, 5, "; ")
}
