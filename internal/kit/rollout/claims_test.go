package rollout

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/volumes"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestANoteChangesWithTheStatusOnlyWhileTheSizesDiffer(t *testing.T) {
	sizes := volumes.Sizes{"data": resource.MustParse("2Gi")}
	for _, resize := range []volumes.Resize{{Wanted: sizes}, {Wanted: sizes, To: sizes}} {
		set := statefulSet{live: object.Named(report.Ref{Group: "apps", Kind: "StatefulSet", Name: "db"}, "v1"), Resize: resize}
		before := set.note()
		set.live.SetResourceVersion("2")
		if changed := set.note() != before; changed != set.resizes() {
			t.Errorf("resizes %t, and the note has changed %t", set.resizes(), changed)
		}
	}
}
