package operator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/report"
)

// Status is the part of a status that all the examples have.
type Status struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// SetCondition records the outcome of a pass over obj.
func (s *Status) SetCondition(name string, obj client.Object, outcome report.Status, err error) {
	meta.SetStatusCondition(&s.Conditions, Condition(name, obj, outcome, err))
}

// Condition is what [Status.SetCondition] sets.
func Condition(name string, obj client.Object, outcome report.Status, err error) metav1.Condition {
	c := metav1.Condition{Type: name, Status: metav1.ConditionFalse, Reason: "Waiting",
		Message: outcome.Message, ObservedGeneration: obj.GetGeneration()}
	switch {
	case err != nil:
		c.Reason, c.Message = "Failed", err.Error()
	case obj.GetDeletionTimestamp() != nil:
		c.Reason = "Deleting"
	case outcome.Done:
		c.Status, c.Reason = metav1.ConditionTrue, name
	}
	return c
}

// rereadSoon does not count on an event for the newer version, which a predicate may drop.
var rereadSoon = reconcile.Result{RequeueAfter: 100 * time.Millisecond}

// Finish ends a Reconcile. It writes obj's status only if that differs from the
// one that was read, since each write wakes the controller again.
func Finish[S any](
	ctx context.Context, c client.Client, obj client.Object, read, now *S, outcome report.Status, err error,
) (reconcile.Result, error) {
	if errors.Is(err, report.ErrStale) {
		return rereadSoon, nil
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return reconcile.Result{}, err // the cache lags, which is worth a retry but no condition
	}
	if obj.GetDeletionTimestamp() != nil && outcome.Done {
		return reconcile.Result{}, err // finalized, so it is no longer ours to write to
	}
	if !equality.Semantic.DeepEqual(read, now) {
		failure := client.IgnoreNotFound(c.Status().Update(ctx, obj))
		if apierrors.IsConflict(failure) {
			outcome.RetryAfter = rereadSoon.RequeueAfter
		} else if failure != nil {
			err = errors.Join(err, fmt.Errorf("write the status of %s: %w", client.ObjectKeyFromObject(obj), failure))
		}
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: outcome.RetryAfter}, nil
}
