// Package fail says what an answer of the API server means, and holds every match on the
// server's wording. It also turns causes into errors that name their object and hold no Secret value.
package fail

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// WrapTheFake ends an error that no real cluster leads to.
const WrapTheFake = "if the client is a fake, wrap it with fakeclient.Wrap from package clustertest/fakeclient"

// On names ref in err, and marks the server's rejections of the content as permanent.
func On(ref report.Ref, err error) error {
	if err == nil {
		return nil
	}
	if named, ok := err.(*report.Error); ok && named.Ref == ref { // only the outermost name counts
		return err
	}
	permanent := report.IsPermanent(err) || isFinal(err)
	if object.GroupKind(ref) == object.Secret {
		err = withhold(err)
	} else if status, ok := err.(*apierrors.StatusError); ok { // a wrapped one cannot be shortened, as its wrapper has copied the text
		err = abridge(status)
	}
	return &report.Error{Ref: ref, Err: err, Permanent: permanent}
}

// isFinal reports whether the server will give the same refusal until somebody changes the request or the object.
func isFinal(err error) bool {
	switch {
	case DeniedBy(err) != "":
		return false // a webhook may go by other objects, or be replaced
	case apierrors.IsInvalid(err) && IsAllocated(err):
		return false // whoever has the port or address may let go of it
	}
	return IsFieldRejection(err) || IsSchemaMismatch(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

// Both returns one error about ref with two causes.
func Both(ref report.Ref, first, second error) error {
	var a, b *report.Error
	errors.As(On(ref, first), &a)
	errors.As(On(ref, second), &b)
	return &report.Error{Ref: ref, Err: fmt.Errorf("%w; %w", a.Err, b.Err), Permanent: a.Permanent && b.Permanent}
}

// abridge cuts the middle out of long causes. The server quotes a whole pod template before it says "field is immutable".
func abridge(err *apierrors.StatusError) error {
	const head, tail = 40, 160
	status := err.ErrStatus
	if status.Details == nil {
		return err
	}
	for _, cause := range status.Details.Causes {
		if long := cause.Message; len(long) > 2*(head+tail) {
			short := strings.ToValidUTF8(long[:head]+"..."+long[len(long)-tail:], "")
			status.Message = strings.Replace(status.Message, long, short, 1)
		}
	}
	if status.Message == err.ErrStatus.Message {
		return err
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// Permanent returns an error about ref that no retry will mend.
func Permanent(ref report.Ref, format string, args ...any) error {
	return &report.Error{Ref: ref, Err: fmt.Errorf(format, args...), Permanent: true}
}

// Entry returns the outcome for an object that could not be handled.
func Entry(ref report.Ref, err error) report.Entry {
	return report.Entry{Ref: ref, Action: report.Failed, Err: On(ref, err)}
}

// harmless matches the parts of a server message that cannot quote a value.
var harmless = regexp.MustCompile(strings.Join([]string{
	`admission webhook "[^"]*" denied the request`,
	`failed calling webhook "[^"]*"`,
	`ValidatingAdmissionPolicy '[^']*'( with binding '[^']*')? denied request`,
	`User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*"( in the namespace "[^"]*")?`,
	`(namespaces|secrets) "[^"]*" (not found|already exists)`,
	`unable to create new content in namespace \S+ because it is being terminated`,
	`the namespace "[^"]*" is not in Config.Namespaces`,
	`exceeded quota: [\w.-]+`,
	`\.\w+: field not declared in schema`,
	`the object has been modified`,
}, "|"))

// withhold rebuilds the server's answer about a Secret from parts known to be
// safe. Masking known values would not do: a webhook may quote part of a
// value, an encoding of it, or the stored one.
func withhold(err error) error {
	api := rawAnswer(err)
	if api == nil {
		return err
	}
	status := api.Status()
	var parts []string
	if part := harmless.FindString(status.Message); part != "" {
		parts = append(parts, part)
	}
	if status.Details != nil {
		for _, c := range status.Details.Causes {
			switch {
			case c.Type == metav1.CauseTypeFieldManagerConflict:
				parts = append(parts, c.Field+": "+c.Message)
			case c.Field != "":
				parts = append(parts, c.Field+": "+string(c.Type))
			}
		}
	}
	msg := fmt.Sprintf("the server answered %d %s (its full text is withheld, as it may quote the Secret)", status.Code, status.Reason)
	if parts != nil {
		msg = strings.Join(parts, "; ") + ": " + msg
	}
	rebuilt := metav1.Status{Status: metav1.StatusFailure, Code: status.Code, Reason: status.Reason, Message: msg}
	safe := withheld{&apierrors.StatusError{ErrStatus: rebuilt}}
	if context, ok := strings.CutSuffix(err.Error(), ": "+status.Message); ok && !strings.Contains(context, "\n") {
		return fmt.Errorf("%s: %w", context, safe)
	}
	return safe
}

// rawAnswer returns an answer of the server in err's tree that has not been withheld, or nil.
func rawAnswer(err error) apierrors.APIStatus {
	switch err := err.(type) { // errors.As would stop at the first answer
	case withheld:
	case apierrors.APIStatus:
		return err
	case interface{ Unwrap() error }:
		return rawAnswer(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, branch := range err.Unwrap() {
			if api := rawAnswer(branch); api != nil {
				return api
			}
		}
	}
	return nil
}

// withheld is an answer that withhold has rebuilt.
type withheld struct{ *apierrors.StatusError }

func (w withheld) Unwrap() error { return w.StatusError }

// Named returns the outermost errors in err that name an object.
func Named(err error) []*report.Error {
	switch err := err.(type) { // errors.As would stop at the first
	case nil:
		return nil
	case *report.Error:
		return []*report.Error{err}
	case interface{ Unwrap() []error }:
		var all []*report.Error
		for _, branch := range err.Unwrap() {
			all = append(all, Named(branch)...)
		}
		return all
	}
	return Named(errors.Unwrap(err))
}

// Join is errors.Join on one line, which returns a single error as it is.
func Join(first, second error) error {
	if first == nil || second == nil {
		return cmp.Or(first, second)
	}
	return fmt.Errorf("%w; %w", first, second)
}
