package reconcilekit

import (
	"cmp"
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/webhook"
	"github.com/reconcilekit/reconcilekit/report"
)

// guardWebhooks returns the guard for a set that may serve webhooks of its own.
func guardWebhooks(c client.Client, set *applyset.Set, serves bool) *webhook.Guard {
	var desired []client.Object
	if serves {
		desired = set.Desired()
	}
	return webhook.NewGuard(c.Scheme(), desired, func(ctx context.Context, ref report.Ref, version string) (*unstructured.Unstructured, error) {
		if object.GroupKind(ref) != object.Namespace {
			return readMember(ctx, set, ref, version)
		}
		namespace := named(ref, version)
		err := c.Get(ctx, client.ObjectKeyFromObject(namespace), namespace)
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			return nil, nil
		}
		return namespace, err
	})
}

// readMember returns the live state of a desired object, or nil if it is missing.
func readMember(ctx context.Context, set *applyset.Set, ref report.Ref, version string) (*unstructured.Unstructured, error) {
	live := named(ref, version)
	if err := set.Get(ctx, live); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return live, nil
}

func named(ref report.Ref, version string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(object.GroupKind(ref).WithVersion(version))
	u.SetNamespace(ref.Namespace)
	u.SetName(ref.Name)
	return u
}

// deadConfigurations returns the webhook configurations, among the members that are left, that have
// held up a teardown for longer than the stuck timeout by not answering. entries are of this pass.
func (p *pass) deadConfigurations(ctx context.Context, members []client.Object, entries report.Entries) ([]client.Object, error) {
	calls := webhook.CallsIn(entries)
	since := map[string]metav1.Time{}
	var dead []client.Object
	for _, member := range members {
		ref, gvk, _ := object.Identify(member, p.members.Scheme())
		if len(calls.Unanswered) == 0 || !webhook.IsConfiguration(ref) {
			continue
		}
		live := named(ref, gvk.Version)
		if err := p.members.Get(ctx, client.ObjectKeyFromObject(live), live); client.IgnoreNotFound(err) != nil {
			return nil, fail.On(ref, err)
		}
		overdue := false
		for _, name := range calls.Dead(live) {
			since[name] = cmp.Or(p.progress.Unanswered[name], metav1.Now())
			overdue = overdue || time.Since(since[name].Time) >= p.opts.Order.StuckTimeout
		}
		if overdue {
			dead = append(dead, member)
		}
	}
	p.progress.Unanswered = since
	if err := p.saveProgress(ctx); err != nil {
		return nil, err
	}
	return dead, nil
}
