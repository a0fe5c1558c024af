package applyset

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// keep remembers m as the latest that is known of it.
func (s *Set) keep(it *item, m *memo) {
	it.known, it.fresh, it.seen = m, true, m.version != ""
	s.mem.mu.Lock()
	defer s.mem.mu.Unlock()
	s.mem.memos[it.ref] = m
}

// settled returns a memo that says that nothing more is to be done about this version. live may be nil.
func (s *Set) settled(it *item, live *unstructured.Unstructured) *memo {
	m := &memo{}
	if live != nil {
		m = s.glimpse(live, it.watcher)
		m.member = keys.SetOf(it.ref, live) == s.id
		if it.ownership != "" {
			m.watcher = it.watcher.identity()
		}
		if it.known != nil && it.known.body != nil {
			m.body = live
		}
	}
	m.hash, m.form, m.settled = it.hash, it.form, true
	return m
}

// conclude remembers an outcome that holds until the object or the desired object changes.
func (s *Set) conclude(it *item, live *unstructured.Unstructured, entry report.Entry) report.Entry {
	m := s.settled(it, live)
	m.outcome = &entry
	if live != nil && object.Annotation(live, digestKey) != it.form && it.ownership == "" {
		m.unapplied = true
	}
	s.keep(it, m)
	return entry
}

// settle remembers that live is as desired, and judges its readiness.
func (s *Set) settle(ctx context.Context, it *item, live *unstructured.Unstructured, tolerated uint64) report.Entry {
	m := s.settled(it, live)
	m.tolerated, m.plain = tolerated, m.member && !s.canFold(live)
	if ready := s.tracker.config.Ready; ready != nil {
		if m.body != nil {
			m.body = live.DeepCopy() // the check may edit what it is given
		}
		status, err := ready(ctx, live)
		if err != nil || !status.Done {
			m.outcome = &report.Entry{Ref: it.ref, Action: report.Unchanged, Waiting: err == nil, Message: status.Message, Err: fail.On(it.ref, err)}
		}
		if status.RetryAfter > 0 || err != nil && !report.IsPermanent(err) {
			m.expires = time.Now().Add(status.RetryAfter)
		}
	}
	s.keep(it, m)
	return it.outcome()
}

// Get fills obj, which names one of the desired objects, with its live state.
// The first call reads it. After that it is kept up to date like the rest, and
// costs no request while it does not change; but a Secret is never kept.
func (s *Set) Get(ctx context.Context, obj client.Object) error {
	it, err := s.find(obj)
	if err != nil {
		return err
	}
	gvk, err := object.Kind(obj, s.tracker.scheme)
	if err != nil {
		return fail.On(it.ref, err)
	}
	var live *unstructured.Unstructured
	if it.fresh && it.known.body != nil && it.known.body.GroupVersionKind() == gvk {
		live = it.known.body
	} else {
		res, err := s.resolve(ctx, gvk)
		if err == nil {
			live, err = s.tracker.api.get(ctx, res, it.ref.Namespace, it.ref.Name)
		}
		if err == nil && live == nil {
			err = apierrors.NewNotFound(res.gvr().GroupResource(), it.ref.Name)
		}
		if err != nil {
			return fail.On(it.ref, err)
		}
		if it.fresh && it.known.version == live.GetResourceVersion() && gvk.GroupKind() != object.Secret {
			m := *it.known
			m.body = live
			s.keep(it, &m)
		}
	}
	if u, ok := obj.(*unstructured.Unstructured); ok {
		live.DeepCopyInto(u)
		return nil
	}
	return fail.On(it.ref, runtime.DefaultUnstructuredConverter.FromUnstructured(live.DeepCopy().Object, obj))
}
