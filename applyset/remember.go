package applyset

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file turns what a pass has found into entries of the cache.

// entryOf returns what a member's metadata alone tells. index was running before obj was read.
func (p *pass) entryOf(obj client.Object, index *cache.Index) *cache.Entry {
	if obj.GetLabels()[keys.ManagedBy] != p.tracker.name {
		index = nil // it does not see this object
	}
	return &cache.Entry{UID: obj.GetUID(), Version: obj.GetResourceVersion(), Watch: index.ID(), Member: true, Applied: object.Annotation(obj, digestKey)}
}

// final returns an entry that says that nothing more is to be done about this version. live may be nil.
func (t *task) final(live *unstructured.Unstructured) *cache.Entry {
	e := &cache.Entry{}
	if live != nil {
		e = t.entryOf(live, t.index)
		e.Member = t.marks.isMember(t.Ref, live)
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
	e.Desired, e.Applied, e.Final = t.hash, t.applied, true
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
	e.Traits = inplace.TraitsOf(live.Object, t.gvk.GroupKind())
	e.Result, e.RecheckAt = t.tracker.readiness(ctx, t.Ref, live)
	t.cache.Put(&t.State, e)
	return t.result()
}

// readiness runs the caller's check. The result is nil for an object that is ready.
func (t *Tracker) readiness(ctx context.Context, ref report.Ref, live *unstructured.Unstructured) (result *report.Entry, recheckAt time.Time) {
	if t.config.Ready == nil {
		return nil, recheckAt
	}
	status, err := t.config.Ready(ctx, live)
	if err != nil || !status.Done {
		result = &report.Entry{Ref: ref, Action: report.Unchanged, Waiting: err == nil, Message: status.Message, Err: fail.On(ref, err)}
	}
	if status.RetryAfter > 0 || err != nil && !report.IsPermanent(err) {
		recheckAt = time.Now().Add(status.RetryAfter)
	}
	return result, recheckAt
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
	return entry
}
