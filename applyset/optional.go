package applyset

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/absent"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// optional skips the desired objects whose kind is in Options.OptionalKinds and absent.
type optional struct{ *pass }

// kinds leaves out those that a desired CRD brings: their objects wait for it as usual.
func (o optional) kinds(objs []client.Object) []schema.GroupKind {
	kinds := slices.Clone(o.opts.OptionalKinds)
	for i := 0; i < len(objs) && len(kinds) > 0; i++ {
		if _, gvk, err := object.Identify(objs[i], o.tracker.scheme); err == nil && gvk.GroupKind() == object.CRD {
			defined, _ := object.Defines(objs[i])
			kinds = slices.DeleteFunc(kinds, func(gk schema.GroupKind) bool { return gk == defined })
		}
	}
	return kinds
}

// resolve looks up t's kind. One that is known to be absent costs no request.
func (o optional) resolve(ctx context.Context, t *memberType) {
	gk := t.gvk.GroupKind()
	t.optional = slices.Contains(o.desired.optional, gk)
	if t.optional && o.marks.parentUID != "" && o.tracker.absent.Known(gk, o.marks.id) {
		t.unresolved, t.absence = kube.ErrNotServed, awaited
		return
	}
	if t.res, t.unresolved = o.desired.kinds.find(ctx, t.gvk); t.optional && errors.Is(t.unresolved, kube.ErrNotServed) {
		t.absence = o.confirm(ctx, gk)
	}
}

// absence says whether a kind is skipped, and how its arrival will be noticed.
type absence uint8

const (
	notAbsent absence = iota
	awaited           // the parent is woken
	polled            // the caller must come back
)

// confirm needs the server's word that no version has the kind.
func (o optional) confirm(ctx context.Context, gk schema.GroupKind) absence {
	if _, err := o.tracker.api.Find(ctx, gk.WithVersion("")); !errors.Is(err, kube.ErrNotServed) {
		return notAbsent
	}
	if o.marks.parentUID != "" && o.tracker.absent.Note(gk, o.marks.id) {
		return awaited
	}
	return polled
}

// vanished reports whether a list has shown that a kind is gone since it was looked up.
func (o optional) vanished() bool {
	return len(o.desired.optional) > 0 && slices.ContainsFunc(o.desired.all, func(m *member) bool {
		return m.optional && m.unresolved == nil && errors.Is(m.err, kube.ErrNotServed)
	})
}

// shield also lists each skipped object without its namespace, which is a guess.
// If the kind returns as cluster-scoped, its member must not look dropped.
func (o optional) shield(unresolved []*member) {
	for _, m := range unresolved {
		if ref := m.Ref; m.absence != notAbsent {
			if ref.Namespace = ""; !o.desired.has(ref) {
				o.desired.byRef[ref] = m
			}
		}
	}
}

// entry returns the entry of a skipped object, and otherwise a zero one.
func (a absence) entry(m *member) report.Entry {
	if a == notAbsent {
		return report.Entry{}
	}
	entry := report.Entry{Ref: m.Ref, Action: report.Skipped, Message: "its kind is optional, and not installed"}
	if a == polled {
		entry.RetryAfter = absent.Interval
	}
	return entry
}

// excuse skips an object whose write failed because its CRD is going away just now.
func (o optional) excuse(ctx context.Context, m *member, err error) report.Entry {
	switch {
	case !m.optional:
	case strings.Contains(err.Error(), "custom resource definition is terminating"): // the server gives no other sign
		return polled.entry(m)
	case kube.IsNoResource(err):
		if _, err := o.tracker.api.Find(ctx, m.gvk); err == nil {
			return polled.entry(m) // discovery lags behind
		}
		return o.confirm(ctx, m.gvk.GroupKind()).entry(m)
	}
	return report.Entry{}
}
