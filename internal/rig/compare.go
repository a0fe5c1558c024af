package rig

import (
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/report"
)

// Equal fails the test, and lets it go on, unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// List returns its arguments.
func List(objs ...client.Object) []client.Object { return objs }

// Names gives a form such as "a b c".
func Names(objs []client.Object) string {
	var all []string
	for _, obj := range objs {
		all = append(all, obj.GetName())
	}
	return strings.Join(all, " ")
}

// Outcomes gives a form such as "created a, pending b?", with ? for waiting.
func Outcomes(entries report.Entries) string {
	var all []string
	for _, e := range entries {
		text := string(e.Action) + " " + e.Ref.Name
		if e.Waiting {
			text += "?"
		}
		all = append(all, text)
	}
	return strings.Join(all, ", ")
}
