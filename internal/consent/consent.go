// Package consent asks the caller's BeforeChange, in the same way for every kind of change.
package consent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	// askAgain is the requeue delay if BeforeChange says to wait, but not for how long.
	askAgain = 5 * time.Second
	// maxMessage bounds the caller's reason, which ends up in a condition.
	maxMessage = 256
)

// Func is the caller's BeforeChange. nil agrees to everything.
type Func = func(context.Context, report.Change) (report.Status, error)

// Ask returns the zero entry if the change may be made, else the entry that waits for it.
func Ask(ctx context.Context, before Func, ref report.Ref, change report.Change) (report.Entry, error) {
	if before == nil {
		return report.Entry{}, nil
	}
	change.Live, change.Desired, change.Diff = change.Live.DeepCopy(), change.Desired.DeepCopy(), slices.Clone(change.Diff)
	status, err := before(ctx, change)
	if err != nil {
		return report.Entry{}, fmt.Errorf("BeforeChange: %w", err)
	}
	if status.Done {
		return report.Entry{}, nil
	}
	// Use Pending, because it holds back later waves even with NoWait.
	return report.Entry{Ref: ref, Action: report.Pending, Waiting: true, RetryAfter: cmp.Or(max(status.RetryAfter, 0), askAgain),
		Message: object.Clip(cmp.Or(status.Message, "BeforeChange said to wait"), maxMessage)}, nil
}

// Once returns before for the length of one pass. It is called with mu held,
// and not again for a change of the same object that it has agreed to.
func Once(before Func, mu *sync.Mutex) Func {
	if before == nil {
		return nil
	}
	type identity struct {
		ref report.Ref
		uid types.UID
	}
	agreed := map[identity][]string{}
	return func(ctx context.Context, change report.Change) (report.Status, error) {
		mu.Lock()
		defer mu.Unlock()
		live, diff := change.Live, slices.Clone(change.Diff)
		id := identity{object.RefOf(live.GroupVersionKind().GroupKind(), live), live.GetUID()}
		if last, asked := agreed[id]; asked && slices.Equal(last, diff) {
			return report.Status{Done: true}, nil
		}
		status, err := before(ctx, change)
		if err == nil && status.Done {
			agreed[id] = diff
		}
		return status, err
	}
}
