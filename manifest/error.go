package manifest

import (
	"errors"
	"fmt"
)

// Error says where reading failed and why. Every error from [Read] and
// [ReadFS] is an *Error.
type Error struct {
	// File is the name given to Read, or a path in the file system.
	File string
	// Line counts from 1. It is 0 when the fault lies with the whole file.
	Line int
	// Err is the cause. It may name keys and objects, but no Secret value.
	Err error
}

// Error returns "file:line: cause", without the parts that are not known.
func (e *Error) Error() string {
	switch {
	case e.File != "" && e.Line > 0:
		return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
	case e.File != "":
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	case e.Line > 0:
		return fmt.Sprintf("line %d: %v", e.Line, e.Err)
	}
	return fmt.Sprint(e.Err)
}

// Unwrap returns the cause, so that errors.Is finds fs.ErrNotExist and the like.
func (e *Error) Unwrap() error { return e.Err }

// errorAt is for code that does not know the file's name, which inFile adds.
func errorAt(line int, format string, args ...any) error {
	return &Error{Line: line, Err: fmt.Errorf(format, args...)}
}

func inFile(file string, err error) error {
	var at *Error
	if errors.As(err, &at) && at.File == "" {
		return &Error{File: file, Line: at.Line, Err: at.Err}
	}
	return &Error{File: file, Err: err}
}
