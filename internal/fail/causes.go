package fail

import (
	"errors"
	"net/http"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Causes returns what validation holds against an object, or nil if err is no field rejection.
func Causes(err error) []metav1.StatusCause {
	var status apierrors.APIStatus
	if !IsFieldRejection(err) || !errors.As(err, &status) {
		return nil
	}
	return status.Status().Details.Causes
}

var (
	droppedVersion = regexp.MustCompile(`request to convert CR (?:to|from) an invalid group/version: ([\w./-]+)`)
	// Only a CRD without a conversion webhook gives an object that does not fit the schema of its version.
	otherSchema = regexp.MustCompile(`\.\S+: (field not declared in schema|expected [^,]+, got )`)
)

// Inconvertible tells whether an apply failed because the server cannot convert the object
// to an API version in its managedFields. If so, it returns the test for such a version, and else nil.
func Inconvertible(err error) func(apiVersion string) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) || status.Status().Code != http.StatusInternalServerError || IsSchemaMismatch(err) {
		return nil
	}
	if match := droppedVersion.FindStringSubmatch(err.Error()); match != nil {
		return func(apiVersion string) bool { return apiVersion == match[1] }
	}
	if status.Status().Reason == metav1.StatusReasonUnknown && otherSchema.MatchString(err.Error()) {
		return func(string) bool { return true }
	}
	return nil
}

var failedConversion = regexp.MustCompile(`conversion webhook for [\w.-]+/(\w+), Kind=\w+ (failed|returned)`)

// ConvertedFrom returns the version from which a conversion webhook has failed to
// convert an object, or "". After a read, that is the version in which it is stored.
func ConvertedFrom(err error) string {
	if err == nil {
		return ""
	}
	if match := failedConversion.FindStringSubmatch(err.Error()); match != nil {
		return match[1]
	}
	return ""
}
