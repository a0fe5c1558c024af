package reconcilekit

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/status"
	"github.com/reconcilekit/reconcilekit/report"
)

type operation string

const (
	syncing     operation = "sync"
	tearingDown operation = "teardown"
	previewing  operation = "preview"
)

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
	// scheme and namespace, which is the parent's, identify a desired object.
	scheme    *runtime.Scheme
	namespace string
	// copied is the remark at the end of err on a key that the parent has too.
	copied string
}

// Done reports whether nothing is left to do or to wait for.
func (r Result) Done() bool {
	return r.op != "" && r.err == nil && !r.paused && !r.incomplete && !r.stale && r.Entries.Done()
}

// Stale reports whether the call stopped because the parent has changed since it was read.
// That is no error, and Entries may be empty. Write no status, and return [Result.Requeue].
func (r Result) Stale() bool { return r.stale }

// Entry returns the entry of one of the desired objects. It is false if the call has none for it.
func (r Result) Entry(desired client.Object) (report.Entry, bool) {
	if r.scheme == nil {
		return report.Entry{}, false
	}
	return object.EntryOf(r.Entries, desired, r.scheme, r.namespace)
}

// Requeue says when to look again. Return it from Reconcile with the call's
// error; after an error it is empty, and the controller's backoff applies.
// Prefer [Kit.Finish], unless you write the status yourself.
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
// Prefer [Kit.Finish], which writes it, unless you need another type of condition.
func (r Result) Condition() metav1.Condition {
	c := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, ObservedGeneration: r.generation}
	c.Reason, c.Message = r.summary()
	c.Message = object.Clip(c.Message, status.MaxMessage)
	if c.Reason == "Ready" {
		c.Status = metav1.ConditionTrue
	}
	return c
}

func (r Result) summary() (reason, message string) {
	return status.Summary{
		Entries:    r.Entries,
		Err:        r.err,
		Copied:     r.copied,
		HeldPrunes: r.heldPrunes,
		Done:       r.Done(),
		Teardown:   r.op == tearingDown,
		Paused:     r.paused,
		Stale:      r.stale,
		Collected:  r.collected,
		Unchecked:  r.unchecked,
	}.Words()
}
