package applyset

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/report"
)

// taken tells what became of the earlier managers' fields. One of them may still
// be at work, and what it wrote must not go in silence.
type taken struct {
	// from are those that had fields in before.
	from   []string
	before *unstructured.Unstructured
}

// note comes before a change.
func (k *taken) note(t *task) {
	if k.before != nil || t.live == nil || t.dryRun {
		return
	}
	k.from = slices.DeleteFunc(t.takeover.otherManagers(), func(name string) bool {
		return !fields.CanFold(t.live.Object, []string{name}, t.tracker.name)
	})
	if len(k.from) > 0 {
		k.before = t.live
	}
}

// explain gives the entry a Diff, and logs its paths.
func (k *taken) explain(ctx context.Context, t *task, entry *report.Entry) {
	if k.before == nil || t.written == nil || entry.Action != report.Configured {
		return
	}
	if entry.Diff = diff(t.member, k.before.Object, t.written.Object); entry.Diff == nil {
		return
	}
	log.FromContext(ctx).Info("Fields taken over", "object", t.Ref.String(), "from", k.from, "changed", fields.DiffPaths(entry.Diff))
}
