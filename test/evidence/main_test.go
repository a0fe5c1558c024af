// Package evidence_test tries to make a Kit delete the wrong object or leak one:
// with a fault at every request, and under a real manager.
package evidence_test

import (
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// The stored format is spelt out, so that the checks share no code with what they check.
const (
	partOfLabel       = "applyset.kubernetes.io/part-of"
	managedByLabel    = "reconcilekit.io/managed-by"
	memberAnnotation  = "reconcilekit.io/member"
	waveAnnotation    = "reconcilekit.io/wave"
	teardownFinalizer = "reconcilekit.io/teardown"
)

func TestMain(m *testing.M) { rig.Main(m) }

// sized picks between the short and the long form of a test.
func sized[T any](short, long T) T {
	if rig.Soak() {
		return long
	}
	return short
}

func terminating(obj *rig.Object) bool { return obj.GetDeletionTimestamp() != nil }

// lookalike returns obj with the labels and annotations of member, as a controller that copies them makes it.
func lookalike(obj, member *rig.Object) *rig.Object {
	obj = obj.DeepCopy()
	obj.SetLabels(member.GetLabels())
	obj.SetAnnotations(member.GetAnnotations())
	return obj
}
