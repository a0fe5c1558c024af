package applyset

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file turns what a pass has found into entries of the cache.

// entryOf returns what a member tells without its desired object. index was running before obj was read.
func (p *pass) entryOf(obj client.Object, index *cache.Index) *cache.Entry {
	if obj.GetLabels()[keys.ManagedBy] != p.tracker.name {
		index = nil // it does not see this object
	}
	e := &cache.Entry{UID: obj.GetUID(), Version: obj.GetResourceVersion(), Watch: index.ID(), Member: true, Applied: object.Annotation(obj, digestKey)}
	if live, whole := obj.(*unstructured.Unstructured); whole {
		e.OldPods = podtemplate.HasOldPods(live.GroupVersionKind().GroupKind(), live.Object)
	}
	return e
}

// final returns an entry that says that nothing more is to be done about this version. live may be nil.
func (t *task) final(live *unstructured.Unstructured) *cache.Entry {
	e := &cache.Entry{}
	if live != nil {
		e = t.entryOf(live, t.index)
		e.Member, e.Protected = t.marks.isMember(t.Ref, live), t.protectedAs(t.member, live)
		if e.Watch != 0 && t.ownership == decide.Member {
			t.index.Expect(live, false, time.Now())
		}
		if t.Cached != nil && t.Cached.Live != nil {
			e.Live = live.DeepCopy() // a readiness check may edit what it is given
		}
	}
	if t.ownership != decide.Member {
		e.Watch = t.index.ID()
	}
	e.Desired, e.Applied, e.Final, e.LacksIDLabel = t.hash, t.applied, true, t.lacksIDLabel
	return e
}

// remember caches a result that holds until the object or the desired object changes.
func (t *task) remember(live *unstructured.Unstructured, result report.Entry) report.Entry {
	e := t.final(live)
	e.Result = &result
	e.Outdated = live != nil && object.Annotation(live, digestKey) != t.applied && t.ownership == decide.Member
	t.cache.Put(&t.State, e)
	return result
}

// judge caches that live is as desired, and returns its readiness.
func (t *task) judge(ctx context.Context, live *unstructured.Unstructured, serverDrift uint64) report.Entry {
	e := t.final(live)
	e.ServerDrift, e.Writable = serverDrift, e.Member && !t.takeover.canFold(live) && !leftovers{t}.held(live) && parentRef{t.marks}.predictable(live)
	e.Writable = e.Writable && !t.marks.idLabel.In(live.Object)
	e.Traits = inplace.TraitsOf(live.Object, t.gvk.GroupKind())
	t.tracker.readiness(ctx, t.Ref, live, e)
	// The time is never extended, as the server's clock may be far ahead of ours.
	if old := t.Cached; old != nil && old.UID == e.UID && old.ProvisionalUntil != nil && e.ProvisionalUntil != nil {
		e.ProvisionalUntil = old.ProvisionalUntil
	}
	t.cache.Put(&t.State, e)
	return t.result()
}

// readiness runs the caller's check, and puts its answer in e.
func (t *Tracker) readiness(ctx context.Context, ref report.Ref, live *unstructured.Unstructured, e *cache.Entry) {
	if t.config.Ready == nil {
		return
	}
	status, err := t.config.Ready(ctx, live)
	if err != nil || !status.Done {
		e.Result = &report.Entry{Ref: ref, Action: report.Unchanged, Waiting: err == nil, Message: status.Message, Err: fail.On(ref, err)}
	} else if status.Provisional > 0 {
		e.ProvisionalUntil = ptr.To(time.Now().Add(status.Provisional))
	}
	if status.RetryAfter > 0 || err != nil && !report.IsPermanent(err) {
		e.RecheckAt = time.Now().Add(status.RetryAfter)
	}
}

// result returns the cached result.
func (m *member) result() report.Entry {
	entry := report.Entry{Ref: m.Ref, Action: report.Unchanged}
	if m.Cached.Result != nil {
		entry = *m.Cached.Result
	}
	if !m.Cached.RecheckAt.IsZero() {
		entry.RetryAfter = max(time.Until(m.Cached.RecheckAt), time.Millisecond)
	}
	if until := m.Cached.ProvisionalUntil; until != nil {
		entry.Provisional = max(time.Until(*until), 0)
	}
	return entry
}
