package orphans

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/reconcilekit/reconcilekit/report"
)

func TestWhatIsKnownOfADeletionGoesWithTheParent(t *testing.T) {
	deleted := func(uid types.UID) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{UID: uid, DeletionTimestamp: ptr.To(metav1.Now())}}
	}
	seen, awaited := deleted("seen"), deleted("awaited")
	o := New()
	o.Set(schema.GroupKind{Kind: "ConfigMap"}, true)
	o.Saw(seen)
	o.Policy(report.Ref{Kind: "ConfigMap"}, awaited)
	if len(o.deleting) != 1 || len(o.awaited) != 1 {
		t.Fatalf("got %v and %v, want one parent in each", o.deleting, o.awaited)
	}
	o.Forget(seen)
	o.Forget(awaited)
	if len(o.deleting)+len(o.awaited) > 0 {
		t.Fatalf("%v and %v are left", o.deleting, o.awaited)
	}
}
