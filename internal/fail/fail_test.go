package fail_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/report"
)

const value = "hunter2"

var (
	configMap = report.Ref{Kind: "ConfigMap", Namespace: "ns", Name: "it"}
	secret    = report.Ref{Kind: "Secret", Namespace: "ns", Name: "it"}
	invalid   = apierrors.NewInvalid(schema.GroupKind{Kind: "Secret"}, "it", field.ErrorList{field.Invalid(field.NewPath("data").Key("k"), value, "bad")})
)

func answer(code int32, reason metav1.StatusReason, message string, causes ...metav1.StatusCause) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Reason: reason, Message: message + ": " + value, Details: &metav1.StatusDetails{Causes: causes}}}
}

// Each cause quotes the value. safe is what must be left of it for a Secret.
func TestOn(t *testing.T) {
	for _, c := range []struct {
		cause     error
		permanent bool
		safe      string
	}{
		{invalid, true, "data[k]: FieldValueInvalid"},
		{fmt.Errorf("applying: %w", invalid), true, "422 Invalid"},
		{answer(422, "Invalid", "ValidatingAdmissionPolicy 'p' with binding 'b' denied request", metav1.StatusCause{Message: value}), false, "'p' with binding 'b'"},
		{answer(400, "", `admission webhook "w" denied the request`), false, `webhook "w" denied`},
		{answer(403, "Forbidden", `User "u" cannot patch resource "secrets" in API group "" in the namespace "ns"`), false, `cannot patch resource "secrets"`},
		{answer(404, "NotFound", `namespaces "ns" not found`), false, `"ns" not found`},
		{answer(409, "Conflict", "the object has been modified"), false, "has been modified"},
		{answer(409, "Conflict", "Apply failed", metav1.StatusCause{Type: metav1.CauseTypeFieldManagerConflict, Field: ".data.k", Message: `conflict with "helm"`}), true, `.data.k: conflict with "helm"`},
		{answer(413, "RequestEntityTooLarge", "too large"), true, "413"},
		{answer(500, "", "failed to create typed patch object: .dtaa: field not declared in schema"), true, ".dtaa: field not declared"},
		{answer(500, "InternalError", "etcd is down"), false, "500 InternalError"},
	} {
		if err := fail.On(configMap, c.cause); err.Error() != "ConfigMap ns/it: "+c.cause.Error() || !errors.Is(err, c.cause) || report.IsPermanent(err) != c.permanent {
			t.Errorf("got %q, permanent: %v; want all of %q, permanent: %v", err, report.IsPermanent(err), c.cause, c.permanent)
		}
		err := fail.On(secret, c.cause)
		var status apierrors.APIStatus
		if !errors.As(err, &status) || status.Status().Reason != apierrors.ReasonForError(c.cause) {
			t.Fatalf("%q has lost the server's reason", err)
		}
		if !strings.Contains(err.Error(), c.safe) || strings.Contains(fmt.Sprint(err, status.Status()), value) || report.IsPermanent(err) != c.permanent {
			t.Errorf("got %q, permanent: %v; want %q without the value, permanent: %v", err, report.IsPermanent(err), c.safe, c.permanent)
		}
	}
}

func TestOnNamesAnObjectOnce(t *testing.T) {
	if err := fail.On(secret, nil); err != nil {
		t.Errorf("got %v for nil", err)
	}
	inner := fail.Permanent(secret, "no %s", "good")
	for want, err := range map[string]error{
		"Secret ns/it: no good":                  fail.Entry(secret, inner).Err,
		"ConfigMap ns/it: Secret ns/it: no good": fail.On(configMap, inner),
	} {
		if err.Error() != want || !report.IsPermanent(err) {
			t.Errorf("got %q, permanent: %v; want %q, permanent", err, report.IsPermanent(err), want)
		}
	}
	if err := fail.On(secret, report.ErrStale); !errors.Is(err, report.ErrStale) {
		t.Errorf("%q has lost a cause that is not the server's", err)
	}
}

func TestOnWithholdsAnAnswerBesideAWithheldOne(t *testing.T) {
	if err := fail.On(secret, errors.Join(fail.On(secret, invalid), invalid)); strings.Contains(err.Error(), value) {
		t.Errorf("got %q", err)
	}
}
