// Package consent asks the caller's BeforeChange, in the same way for every kind of change.
package consent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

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
