package reconcilekit

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestWhatIsKnownOfADeletionGoesWithTheParent(t *testing.T) {
	deleted := func(uid types.UID) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{UID: uid, DeletionTimestamp: ptr.To(metav1.Now())}}
	}
	seen, awaited := deleted("seen"), deleted("awaited")
	o := newOrphans()
	o.watch(schema.GroupKind{Kind: "ConfigMap"}, true)
	o.saw(seen)
	o.policy(report.Ref{Kind: "ConfigMap"}, awaited)
	if len(o.deleting) != 1 || len(o.awaited) != 1 {
		t.Fatalf("got %v and %v, want one parent in each", o.deleting, o.awaited)
	}
	direct.OnDelete(o.forget)(toolscache.DeletedFinalStateUnknown{Obj: seen})
	o.forget(awaited)
	if len(o.deleting)+len(o.awaited) > 0 {
		t.Fatalf("%v and %v are left", o.deleting, o.awaited)
	}
}
