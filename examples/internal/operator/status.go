package operator

import (
	"context"
	"errors"
	"fmt"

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
	meta.SetStatusCondition(&s.Conditions, c)
}

// Finish ends a Reconcile. It writes obj's status only if that differs from the
// one that was read, since each write wakes the controller again.
func Finish[S any](ctx context.Context, c client.Client, obj client.Object, read, now *S, outcome report.Status, err error) (reconcile.Result, error) {
	if errors.Is(err, report.ErrStale) {
		return reconcile.Result{}, nil // the newer version brings an event of its own
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return reconcile.Result{}, err // the cache lags, which is worth a retry but no condition
	}
	if obj.GetDeletionTimestamp() != nil && outcome.Done {
		return reconcile.Result{}, err // finalized, so it is no longer ours to write to
	}
	if !equality.Semantic.DeepEqual(read, now) {
		if failure := c.Status().Update(ctx, obj); client.IgnoreNotFound(failure) != nil && !apierrors.IsConflict(failure) {
			err = errors.Join(err, fmt.Errorf("write the status of %s: %w", client.ObjectKeyFromObject(obj), failure))
		}
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: outcome.RetryAfter}, nil
}
