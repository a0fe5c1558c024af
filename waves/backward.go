package waves

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Backward deletes as much as can be deleted now, last step first. list returns
// what is left to delete. It is called again after each step, and the next step
// starts only once it shows the objects gone. It should read from the server: a
// cache may not have a new object yet, which would then be passed over. A nil
// scheme means client-go's.
//
// remove, usually a prune.Gate's Delete, gets each object once in a call, a
// terminating one included. It reports Deleted after a delete and Pending for an
// object to wait for. Kept, InUse and Held do not hold back lower steps.
func Backward(
	ctx context.Context, scheme *runtime.Scheme, list func(context.Context) ([]client.Object, error), remove Func, opts Options,
) (report.Entries, error) {
	d := descent{timeout: opts.StuckTimeout, index: map[report.Ref]int{}}
	for {
		live, err := list(ctx)
		var plan Plan
		if err == nil {
			plan, err = SortLive(scheme, live, opts)
		}
		var changed bool
		if err == nil {
			d.observe(plan)
			changed, err = d.descend(ctx, plan, remove)
		}
		if err != nil || !changed {
			return d.entries, errors.Join(err, d.entries.Err())
		}
	}
}

// descent is the state of one call of Backward.
type descent struct {
	timeout time.Duration
	entries report.Entries
	// index finds the entry of each object that remove has seen.
	index map[report.Ref]int
}

// observe brings the entries up to date with a new list.
func (d *descent) observe(plan Plan) {
	present := map[report.Ref]client.Object{}
	for _, step := range plan.steps {
		for _, n := range step.nodes {
			present[n.ref] = n.obj
		}
	}
	for ref, i := range d.index {
		entry := &d.entries[i]
		obj := present[ref]
		switch {
		case entry.Action != report.Deleted && entry.Since.IsZero():
		case obj == nil:
			*entry = report.Entry{Ref: ref, Wave: entry.Wave, Action: report.Deleted}
		case obj.GetDeletionTimestamp() != nil:
			d.terminating(entry, obj)
		default:
			// The list lags behind the delete, or the object was made again.
			entry.Waiting, entry.Message, entry.RetryAfter = true, "it is still listed after its deletion", time.Second
		}
	}
}

func (d *descent) terminating(entry *report.Entry, obj client.Object) {
	now := object.Terminating(entry.Ref, obj)
	entry.Waiting, entry.Message, entry.Since = true, now.Message, now.Since
	if d.timeout <= 0 {
		return
	}
	if left := d.timeout - time.Since(now.Since); left <= 0 {
		entry.Action = report.Stuck
	} else if entry.RetryAfter == 0 || left < entry.RetryAfter {
		entry.RetryAfter = left
	}
}

// descend walks down to the first step that it changes or has to wait for, and
// reports whether there was a change, which calls for a new list.
func (d *descent) descend(ctx context.Context, plan Plan, remove Func) (bool, error) {
	for at, step := range slices.Backward(plan.steps) {
		var fresh []*node
		for _, n := range step.nodes {
			if _, seen := d.index[n.ref]; !seen {
				fresh = append(fresh, n)
			}
		}
		if len(fresh) > 0 {
			entries, err := call(ctx, remove, fresh)
			if err != nil {
				return false, err
			}
			for i, entry := range entries {
				n := fresh[i]
				entry.Ref, entry.Wave = n.ref, step.wave
				if entry.Action == report.Pending && n.obj.GetDeletionTimestamp() != nil {
					d.terminating(&entry, n.obj)
				}
				d.index[n.ref] = len(d.entries)
				d.entries = append(d.entries, entry)
			}
			if slices.ContainsFunc(entries, func(e report.Entry) bool { return e.Action.Changed() }) {
				return true, nil
			}
		}
		if slices.ContainsFunc(step.nodes, d.blocks) {
			d.hold(plan.steps[:at], step.wave)
			break
		}
	}
	return false, nil
}

func (d *descent) blocks(n *node) bool {
	switch d.entries[d.index[n.ref]].Action {
	case report.Kept, report.InUse, report.Held, report.Stuck:
		return false
	}
	return true
}

func (d *descent) hold(lower []step, wave string) {
	for _, step := range slices.Backward(lower) {
		for _, n := range step.nodes {
			if _, seen := d.index[n.ref]; !seen {
				d.entries = append(d.entries, report.Entry{Ref: n.ref, Wave: step.wave, Action: report.Held, Waiting: true,
					Message: "its deletion waits for " + wave})
			}
		}
	}
}
