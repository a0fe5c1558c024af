package reconcilekit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/status"
	"github.com/reconcilekit/reconcilekit/internal/text"
	"github.com/reconcilekit/reconcilekit/report"
)

type operation string

const (
	syncing     operation = "sync"
	tearingDown operation = "teardown"
	previewing  operation = "preview"
)

// maxMessage caps a condition's message, in bytes.
const maxMessage = 1024

// Result is the outcome of one call.
type Result struct {
	// Entries has one entry for each desired object and each one being removed, in order.
	Entries report.Entries

	op                                  operation
	err                                 error
	generation                          int64
	set                                 *applyset.Set
	paused, incomplete, stale, watching bool
	// staleDelay is when to look again if stale is set.
	staleDelay time.Duration
	// heldPrunes are the dropped members that wait for the desired ones.
	heldPrunes []report.Ref
	// unchecked means that the readiness of some object was not asked for.
	unchecked bool
	// collected means that the teardown is the garbage collector's.
	collected bool
	// copied is the remark at the end of err on a key that the parent has too.
	copied string
}

// Done reports whether nothing is left to do or to wait for.
func (r Result) Done() bool {
	return r.op != "" && r.err == nil && !r.paused && !r.incomplete && !r.stale && r.Entries.Done()
}

// Requeue says when to look again. Return it from Reconcile with the call's
// error; after an error it is empty, and the controller's backoff applies.
func (r Result) Requeue() reconcile.Result {
	switch {
	case r.err != nil || r.paused && !r.stale:
		return reconcile.Result{}
	case r.stale:
		return reconcile.Result{RequeueAfter: r.staleDelay}
	}
	after := r.Entries.Status().RetryAfter
	if !r.Done() {
		fallback := 2 * time.Second
		if r.watching {
			fallback = 30 * time.Second // a watch will tell first; this is in case it does not
		}
		if after == 0 || after > fallback {
			after = fallback
		}
	}
	return reconcile.Result{RequeueAfter: after}
}

// Get fills obj, which names one of the desired objects, with its live state. It
// costs a request only the first time, after a change, or for a Secret.
func (r Result) Get(ctx context.Context, obj client.Object) error {
	if r.set == nil {
		return errors.New("reconcilekit: the call ended before it looked at any member")
	}
	return r.set.Get(ctx, obj)
}

// Condition returns the parent's Ready condition, for meta.SetStatusCondition.
// Its reason is Ready, Progressing, Failed, Paused, Deleting, DeletionStuck or
// Deleted. Its message is capped, and stays the same while nothing changes.
func (r Result) Condition() metav1.Condition {
	c := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, ObservedGeneration: r.generation}
	c.Reason, c.Message = r.summary()
	c.Message = object.Clip(c.Message, maxMessage)
	if c.Reason == "Ready" {
		c.Status = metav1.ConditionTrue
	}
	return c
}

func (r Result) has(action report.Action) bool {
	return slices.ContainsFunc(r.Entries, func(e report.Entry) bool { return e.Action == action })
}

func (r Result) summary() (reason, message string) {
	reason = "Progressing"
	if r.op == tearingDown {
		reason = "Deleting"
	}
	heldPrunes := text.Listed("prune held back: ", r.heldPrunes)
	switch {
	case r.err != nil:
		// The prunes held back may be the very cause, so the cap must not cut them off.
		cause := object.Clip(r.err.Error(), maxMessage*3/4)
		if !strings.Contains(cause, r.copied) {
			cause = text.Clauses(object.Clip(cause, maxMessage/2), r.copied)
		}
		return "Failed", text.Clauses(cause, heldPrunes)
	case r.paused:
		return "Paused", "reconciliation is paused"
	case r.stale:
		return reason, "the parent has changed, and is read again"
	case r.collected:
		return "Deleted", "the members are left to the garbage collector"
	case r.Done() && r.op == tearingDown:
		return "Deleted", "no member is left"
	case r.Done():
		all := status.AllAre + "ready"
		if r.unchecked {
			all = status.AllAre + "applied"
		}
		all = text.Clauses(text.Clauses(all, status.PutOff(r.Entries)), text.Listed("skipped: ", r.with(report.Skipped)))
		return "Ready", text.Clauses(all, text.Listed("kept while in use: ", r.with(report.InUse)))
	case r.has(report.Stuck):
		reason = "DeletionStuck"
	case r.has(report.Paused):
		reason = "Paused"
	}
	waits := cmp.Or(r.Entries.Status().Message, "waiting for the rest of the desired objects")
	return reason, text.Clauses(object.Clip(text.Clauses(waits, status.PutOff(r.Entries)), maxMessage*3/4), heldPrunes)
}

// with names the objects that have that action.
func (r Result) with(action report.Action) (refs []report.Ref) {
	for _, e := range r.Entries {
		if e.Action == action {
			refs = append(refs, e.Ref)
		}
	}
	return refs
}
