package reconcilekit

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Finish ends a Reconcile: return what it returns. read is a copy of parent, made
// before anything changed it. res and err are from Sync or Teardown. err may also be
// your own, with the zero Result if neither was called.
//
// It sets [Result.Condition] in status.conditions, in place of any other Ready condition,
// and status.observedGeneration, as far as parent's type has those fields. If the status then differs from read's,
// your own fields included, it is patched under an optimistic lock. A conflict
// requeues, and a parent that is gone is no error.
//
// A permanent error becomes a reconcile.TerminalError if [Kit.Source] is running.
// But controller-runtime ignores a delay that comes with an error, so while another
// member needs one, the error is only logged and shown in the condition.
func (k *Kit) Finish(ctx context.Context, read, parent client.Object, res Result, err error) (reconcile.Result, error) {
	if k == nil {
		return reconcile.Result{}, errNoKit
	}
	if res.op == "" && !object.IsNil(read) {
		res.generation, res.watching = read.GetGeneration(), k.orphans.Running()
	}
	end := newEnding(res, err)
	if !end.stale {
		end.afterWrite(k.finisher.WriteStatus(ctx, read, parent, end.Condition()))
	}
	if end.stale && !res.stale {
		end.staleDelay = k.finisher.Delay(parent)
	}
	result, err := end.outcome()
	if err == nil && end.err != nil {
		log.FromContext(ctx).Error(end.err, "Reconcile failed, and is run again after a delay")
	}
	return result, err
}

// ending is a Result together with what went wrong around the call.
type ending struct {
	Result
	// terminal means that the caller has ruled out a retry.
	terminal bool
}

func newEnding(res Result, err error) ending {
	end := ending{Result: res}
	switch {
	case err == nil:
	case errors.Is(err, report.ErrStale):
		end.stale = true
	case errors.Is(err, reconcile.TerminalError(nil)):
		// Only the text is kept, as the mark would also stop the retry of a failed status write.
		end.terminal = res.err == nil || report.IsPermanent(res.err) || errors.Is(err, res.err)
		end.add(errors.New(strings.TrimPrefix(err.Error(), "terminal error: ")), errors.Is(err, res.err))
	default:
		end.add(err, errors.Is(err, res.err))
	}
	return end
}

// add notes err. whole says that it holds the error so far.
func (e *ending) add(err error, whole bool) {
	if e.err != nil && !whole {
		err = fmt.Errorf("%w; %w", e.err, err)
	}
	e.err = err
}

func (e *ending) afterWrite(err error) {
	if errors.Is(err, report.ErrStale) {
		e.stale = true
	} else if err != nil {
		e.add(err, false)
		e.terminal = false
	}
}

func (e *ending) outcome() (reconcile.Result, error) {
	if !e.terminal && !report.IsPermanent(e.err) {
		return e.Requeue(), e.err
	}
	if e.stale {
		return reconcile.Result{RequeueAfter: e.staleDelay}, nil
	}
	if after := e.Entries.Status().RetryAfter; after > 0 {
		return reconcile.Result{RequeueAfter: after}, nil
	}
	if !e.terminal && !e.watching {
		return reconcile.Result{}, e.err // no event would tell that a member was mended
	}
	return reconcile.Result{}, reconcile.TerminalError(e.err)
}
