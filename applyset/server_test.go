package applyset_test

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// No document promises these, and every write of a member relies on them.
func TestServerGuardsAnApply(t *testing.T) {
	t.Parallel()
	h := rig.NewHands(t)
	for _, obj := range []*rig.Object{cm("it"), rig.Service("it"), rig.Widget("it"), rig.ClusterRole(h.NS), rig.Namespace(h.NS + "-it")} {
		apply := func(uid, version string) error {
			body := rig.Set(rig.Set(h.Placed(obj), "metadata.uid", uid), "metadata.resourceVersion", version)
			return h.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(body), client.ForceOwnership)
		}
		wantConflict := func(what string, err error) {
			if !apierrors.IsConflict(err) {
				t.Errorf("%s, %s: got %v, want a conflict", obj.GetKind(), what, err)
			}
		}

		wantConflict("a UID and no object", apply("00000000-0000-0000-0000-000000000000", "2"))
		h.Want(rig.Gone, obj)
		rig.Must(t, apply("", "1"))
		live := h.Get(obj)
		wantConflict("resourceVersion 1 and an object", apply("", "1"))
		if obj.GetKind() == "Namespace" {
			continue // its deletion is slow
		}
		h.Delete(obj)
		wantConflict("a deleted object's UID", apply(string(live.GetUID()), live.GetResourceVersion()))
		h.Want(rig.Gone, obj)
		again := h.Create(obj)
		wantConflict("a replaced object's UID", apply(string(live.GetUID()), live.GetResourceVersion()))
		h.WantField(obj, "metadata.resourceVersion", again.GetResourceVersion())
	}
}
