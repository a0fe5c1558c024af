// Package webhooks keeps a set's own webhooks from wedging its install and its teardown.
package webhooks

import (
	"cmp"
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/progress"
	"github.com/reconcilekit/reconcilekit/internal/webhook"
	"github.com/reconcilekit/reconcilekit/report"
)

// Set is what the guard needs of an applyset.Set.
type Set interface {
	Desired() []client.Object
	Get(ctx context.Context, obj client.Object) error
}

// Guard returns the guard for one walk through the set. It reads members through the set, and their Namespaces through c.
func Guard(c client.Client, set Set) *webhook.Guard {
	read := func(ctx context.Context, ref report.Ref, version string) (*unstructured.Unstructured, error) {
		live := object.Named(ref, version)
		var err error
		if object.GroupKind(ref) != object.Namespace {
			err = set.Get(ctx, live)
		} else if err = c.Get(ctx, client.ObjectKeyFromObject(live), live); apierrors.IsForbidden(err) {
			return nil, nil
		}
		if err != nil {
			return nil, client.IgnoreNotFound(err)
		}
		return live, nil
	}
	return webhook.NewGuard(c.Scheme(), set.Desired(), read)
}

// Teardown finds the webhook configurations that hold up a teardown by not answering.
type Teardown struct {
	Client client.Client
	// Progress keeps since when each has not answered. The caller saves it.
	Progress *progress.Progress
	Timeout  time.Duration
}

// Dead returns those among the members that have not answered for longer than the timeout. entries are of this pass.
func (t Teardown) Dead(ctx context.Context, members []client.Object, entries report.Entries) ([]client.Object, error) {
	calls := webhook.CallsIn(entries)
	since := map[string]metav1.Time{}
	var dead []client.Object
	for _, member := range members {
		ref, gvk, _ := object.Identify(member, t.Client.Scheme())
		if len(calls.Unanswered) == 0 || !webhook.IsConfiguration(ref) {
			continue
		}
		live := object.Named(ref, gvk.Version)
		if err := t.Client.Get(ctx, client.ObjectKeyFromObject(live), live); client.IgnoreNotFound(err) != nil {
			return nil, fail.On(ref, err)
		}
		overdue := false
		for _, name := range calls.Dead(live) {
			since[name] = cmp.Or(t.Progress.Unanswered[name], metav1.Now())
			overdue = overdue || time.Since(since[name].Time) >= t.Timeout
		}
		if overdue {
			dead = append(dead, member)
		}
	}
	t.Progress.Unanswered = since
	return dead, nil
}
