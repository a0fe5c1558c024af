package applyset

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file has the steps in which the caller has a say.

// createAsked creates the object, unless Set.OnCreate leaves it missing.
func (t *task) createAsked(ctx context.Context) (report.Entry, error) {
	obj := t.marks.body(t.member, nil)
	if t.sendsIDLabel() {
		t.marks.idLabel.Supply(obj.Object, t.gvk.GroupKind())
	}
	if hook := t.hooks.OnCreate[t.Ref]; hook != nil {
		if err := t.steps().begin(ctx); err != nil {
			return again, err
		}
		if create, err := hook(ctx, obj, t.dryRun); err != nil {
			return again, err
		} else if !create {
			return t.remember(nil, report.Entry{Ref: t.Ref, Action: report.Unchanged}), nil
		}
	}
	return t.steps().create(ctx, obj)
}

func (t *task) validateNew(ctx context.Context) func(*unstructured.Unstructured) error {
	return func(fresh *unstructured.Unstructured) error { return t.tracker.api.ValidateNew(ctx, fresh) }
}

// replace hands a member that no update can reach to Set.Replace, once its successor is known to be valid.
func (t *task) replace(ctx context.Context, why decide.Reason) (report.Entry, error) {
	refusal := t.rejection
	if why == decide.NewRevision {
		refusal = fail.Permanent(t.Ref, "%s", why)
	}
	if t.hooks.Replace == nil {
		return again, refusal
	}
	if why != decide.NewRevision {
		if err := (patcher{t}).change(t.marks.body(t.member, t.live)).CheckLocks(); err != nil {
			return again, fail.Both(t.Ref, refusal, err)
		}
	}
	if err := inplace.CheckReplacement(t.marks.body(t.member, nil), t.live, t.tracker.name, t.validateNew(ctx)); fail.IsFieldRejection(err) {
		return again, err
	} else if err != nil {
		return again, fail.Both(t.Ref, refusal, err)
	}
	if err := t.steps().begin(ctx); err != nil {
		return again, err
	}
	t.hooking.Lock()
	entry := t.hooks.Replace(ctx, t.obj, t.live, t.dryRun)
	t.hooking.Unlock()
	switch {
	case errors.Is(entry.Err, report.ErrStale):
		return again, entry.Err
	case entry.Action == "":
		return again, refusal
	case entry.Action == report.Deleted:
		return t.steps().recreate(ctx, entry)
	case errors.Is(entry.Err, fail.ErrJoinFirst):
		if _, err := t.steps().mark(ctx, why); err != nil {
			return again, err
		}
		t.cache.Put(&t.State, t.entryOf(t.live, t.index)) // it is not as desired yet
		return report.Entry{Ref: t.Ref, Action: report.Pending, Waiting: true, Message: "it has joined the set, and is changed next", RetryAfter: poll}, nil
	case entry.Err != nil:
		return again, fail.Both(t.Ref, refusal, entry.Err)
	}
	return entry, nil
}
