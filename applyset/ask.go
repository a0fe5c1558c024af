package applyset

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/consent"
	"github.com/reconcilekit/reconcilekit/report"
)

// asker puts a change to Options.BeforeChange.
type asker struct{ *task }

// due reports whether the caller has yet to agree to a change of this reading of the live object.
func (a asker) due() bool { return a.opts.BeforeChange != nil && !a.dryRun && !a.agreed }

// ask previews the steps that would follow, whichever they are, so the caller is asked once for all of them.
func (a asker) ask(ctx context.Context) (report.Entry, error) {
	m := *a.member
	m.listed = nil
	preview := &task{pass: a.pass, member: &m, turn: a.turn, dryRun: true, observed: a.observed}
	planned, err := preview.converge(ctx)
	if err != nil || planned.Waiting && !planned.Action.Changed() && planned.Action != report.Unchanged {
		return planned, err
	}
	// If only the set's own marks or the field managers change, there is nothing to ask about.
	if a.agreed = true; planned.Diff == nil && planned.Action != report.Recreated {
		return again, nil
	}
	if err := a.steps().begin(ctx); err != nil {
		return again, err
	}
	a.hooking.Lock()
	defer a.hooking.Unlock()
	return consent.Ask(ctx, a.opts.BeforeChange, a.Ref,
		report.Change{Live: preview.live, Desired: &unstructured.Unstructured{Object: a.content}, Diff: planned.Diff, RestartReason: planned.RestartReason})
}
