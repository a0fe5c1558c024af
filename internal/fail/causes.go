package fail

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file reads the refusals that name a field.

// IsFieldRejection reports whether the server's validation, or a webhook that answers in the same
// form, refused a field. An admission policy's denial is also a 422, but names no field.
func IsFieldRejection(err error) bool {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) || status.Status().Details == nil {
		return false
	}
	causes := status.Status().Details.Causes
	return len(causes) > 0 && causes[0].Field != ""
}

// IsValidationFailure reports whether the server's own validation refused a field.
func IsValidationFailure(err error) bool { return IsFieldRejection(err) && DeniedBy(err) == "" }

// Causes returns the causes of a field rejection, or nil for any other error.
func Causes(err error) []metav1.StatusCause {
	var status apierrors.APIStatus
	if !IsFieldRejection(err) || !errors.As(err, &status) {
		return nil
	}
	return status.Status().Details.Causes
}

// IsSchemaMismatch reports whether an apply had an unknown or mistyped field, which the server answers with a plain 500.
func IsSchemaMismatch(err error) bool {
	return apierrors.ReasonForError(err) == metav1.StatusReasonUnknown && says(err, "failed to create typed patch object")
}

// IsAllocated reports whether a Service was refused because its node port or its address is in use.
func IsAllocated(err error) bool { return says(err, "already allocated") }

// IsImmutable reports whether an update was refused for a field that cannot change. For a
// StatefulSet, some servers blame the whole spec and others name the field.
func IsImmutable(err error) bool {
	return slices.ContainsFunc(Causes(err), func(cause metav1.StatusCause) bool {
		return cause.Field == "spec" || strings.Contains(cause.Message, "immutable")
	})
}

// upperBound matches how a rule or a webhook words a limit. "More than 1" is left out, as that is a choice between fields.
var upperBound = regexp.MustCompile(
	`(?i)size\([^)]*\) *<|too (many|long|large|big)|exceed|(at most|more than|up to|maximum of|limited to) ([2-9]|\d\d)`)

// IsOverLimit reports whether a cause says that a value is too large, or has too many items.
func IsOverLimit(cause metav1.StatusCause) bool {
	return cause.Type == metav1.CauseTypeTooLong || cause.Type == metav1.CauseTypeTooMany || upperBound.MatchString(cause.Message)
}

// IsAboutNull reports whether a cause says that a field of a custom resource may not be null.
func IsAboutNull(cause metav1.StatusCause) bool {
	// Kubernetes 1.29 also quotes "null" in a note about skipped rules, which has no field.
	return cause.Field != "<nil>" && strings.Contains(cause.Message, `"null"`)
}

var position = regexp.MustCompile(`\[\d+\]`)

// WithoutPositions removes the list indexes from a field's path. The server counts in the
// merged list, which may have other managers' items too.
func WithoutPositions(path string) string { return position.ReplaceAllString(path, "") }

// Complaint identifies a cause by its type, its field and the rule that is broken. It leaves
// out list indexes and the quoted value, so it stays the same when other parts of the object change.
func Complaint(cause metav1.StatusCause) string {
	rule := cause.Message[strings.LastIndex(cause.Message, ": ")+1:]
	return string(cause.Type) + WithoutPositions(cause.Field) + rule
}

var unknownField = regexp.MustCompile(`unknown field "([^"]+)"`)

// UnknownFields returns the paths, without list indexes, for which strict field validation refused a write.
func UnknownFields(err error) []string {
	const intro = "strict decoding error: "
	if !says(err, intro) || DeniedBy(err) != "" {
		return nil
	}
	// The text before the last intro quotes the whole object.
	text := err.Error()
	text = text[strings.LastIndex(text, intro):]
	var paths []string
	for _, match := range unknownField.FindAllStringSubmatch(text, -1) {
		paths = append(paths, WithoutPositions(match[1]))
	}
	return paths
}
