package fail

import (
	"errors"
	"net/http"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file reads the failures to convert a custom resource between its versions.

var (
	droppedVersion = regexp.MustCompile(`request to convert CR (?:to|from) an invalid group/version: ([\w./-]+)`)
	// Only a CRD without a conversion webhook gives an object that does not fit the schema of its version.
	otherSchema      = regexp.MustCompile(`\.\S+: (field not declared in schema|expected [^,]+, got )`)
	failedConversion = regexp.MustCompile(`conversion webhook for [\w.-]+/(\w+), Kind=\w+ (failed|returned)`)
)

// Inconvertible tells whether an apply failed because the server cannot convert the object
// to an API version in its managedFields. If so, it returns the test for such a version, and else nil.
func Inconvertible(err error) func(apiVersion string) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) || status.Status().Code != http.StatusInternalServerError || IsSchemaMismatch(err) {
		return nil
	}
	if dropped := capture(droppedVersion, err); dropped != "" {
		return func(apiVersion string) bool { return apiVersion == dropped }
	}
	if status.Status().Reason == metav1.StatusReasonUnknown && otherSchema.MatchString(err.Error()) {
		return func(string) bool { return true }
	}
	return nil
}

// IsConversionFailure reports whether a conversion webhook made a request fail.
func IsConversionFailure(err error) bool { return says(err, "conversion webhook for") }

// ConvertedFrom returns the version from which a conversion webhook has failed to
// convert an object, or "". After a read, that is the version in which it is stored.
func ConvertedFrom(err error) string { return capture(failedConversion, err) }
