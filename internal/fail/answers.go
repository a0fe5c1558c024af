package fail

import (
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IsRace tells a failed precondition from a conflict over fields.
func IsRace(err error) bool {
	return apierrors.IsConflict(err) && !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

// MayHaveLanded reports whether a write that gave err may have been stored all the same.
func MayHaveLanded(err error) bool {
	var status apierrors.APIStatus
	return !errors.As(err, &status) || status.Status().Code >= http.StatusInternalServerError && !IsSchemaMismatch(err)
}

// Conflict is a field that an apply would take from another manager.
type Conflict struct {
	Field string
	// Manager is "" if the server's wording is not known.
	Manager string
	// Subresource is true if that manager wrote through one, such as scale.
	Subresource bool
}

var conflictWith = regexp.MustCompile(`^conflict with ("(?:[^"\\]|\\.)*")`)

// Conflicts returns the fields that made an apply without force fail, or nil for any other error.
func Conflicts(err error) []Conflict {
	var status apierrors.APIStatus
	if !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) || !errors.As(err, &status) {
		return nil
	}
	var all []Conflict
	for _, cause := range status.Status().Details.Causes {
		conflict := Conflict{Field: strings.TrimPrefix(cause.Field, ".")}
		conflict.Subresource = strings.Contains(cause.Message, " with subresource ")
		if match := conflictWith.FindStringSubmatch(cause.Message); match != nil {
			conflict.Manager, _ = strconv.Unquote(match[1]) // the server has quoted it in Go's way
		}
		all = append(all, conflict)
	}
	return all
}

// IsCRDTerminating reports whether a create was refused because its kind is going away.
func IsCRDTerminating(err error) bool {
	return says(err, "custom resource definition is terminating")
}

// Lacks reports whether a write was refused because another object, of that name, does not exist.
func Lacks(err error, name string) bool {
	return says(err, strconv.Quote(name)+" not found")
}

// IsNoResource tells a 404 for the whole resource from one for a namespace or an object.
func IsNoResource(err error) bool {
	var status apierrors.APIStatus
	return apierrors.IsNotFound(err) && errors.As(err, &status) &&
		(apierrors.IsUnexpectedServerError(err) || status.Status().Details == nil || status.Status().Details.Name == "")
}
