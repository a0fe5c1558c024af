package members

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/absent"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file skips the desired objects whose kind is optional and absent.

// absence says whether a kind is skipped, and how its arrival will be noticed.
type absence uint8

const (
	notAbsent absence = iota
	awaited           // the parent is woken
	polled            // the caller must come back
)

// optionalKinds leaves out those that a desired CRD brings: their objects wait for it as usual.
func optionalKinds(objs []client.Object, opts Options) []schema.GroupKind {
	kinds := slices.Clone(opts.OptionalKinds)
	for i := 0; i < len(objs) && len(kinds) > 0; i++ {
		if _, gvk, err := object.Identify(objs[i], opts.Scheme); err == nil && gvk.GroupKind() == object.CRD {
			defined, _ := object.Defines(objs[i])
			kinds = slices.DeleteFunc(kinds, func(gk schema.GroupKind) bool { return gk == defined })
		}
	}
	return kinds
}

// parentExists is false in a preview for a parent that is yet to be created, and so cannot be woken.
func (l *List) parentExists() bool { return l.opts.Engine.Owner.UID != "" }

// resolve looks up t's kind. One that is known to be absent costs no request.
func (l *List) resolve(ctx context.Context, t *Type) {
	gk := t.GVK.GroupKind()
	t.optional = slices.Contains(l.optional, gk)
	if t.optional && l.parentExists() && l.opts.Absent.Known(gk, l.opts.SetID) {
		t.Unresolved, t.absence = kube.ErrNotServed, awaited
		return
	}
	t.Resource, t.Unresolved = l.opts.Kinds.Lookup(ctx, t.GVK)
	if t.optional && errors.Is(t.Unresolved, kube.ErrNotServed) {
		t.absence = l.confirmAbsence(ctx, gk)
	}
}

// confirmAbsence needs the server's word that no version has the kind.
func (l *List) confirmAbsence(ctx context.Context, gk schema.GroupKind) absence {
	if _, err := l.opts.Kinds.Find(ctx, gk.WithVersion("")); !errors.Is(err, kube.ErrNotServed) {
		return notAbsent
	}
	if l.parentExists() && l.opts.Absent.Note(gk, l.opts.SetID) {
		return awaited
	}
	return polled
}

// Vanished reports whether a list has shown that an optional kind is gone since it was looked up.
func (l *List) Vanished() bool {
	return len(l.optional) > 0 && slices.ContainsFunc(l.All, func(m *Member) bool {
		return m.optional && m.Unresolved == nil && errors.Is(m.Err, kube.ErrNotServed)
	})
}

// addClusterScopedNames also lists each skipped object without its namespace, which is a guess.
// If the kind returns as cluster-scoped, its member must not look dropped.
func (l *List) addClusterScopedNames(unresolved []*Member) {
	for _, m := range unresolved {
		ref := m.Ref
		ref.Namespace = ""
		if m.absence != notAbsent && !l.Has(ref) {
			l.byRef[ref] = m
		}
	}
}

// Skipped returns m's entry if its kind is optional and absent.
func (m *Member) Skipped() (report.Entry, bool) {
	switch {
	case m.absence != notAbsent && m.AwaitsCRD():
		return m.absence.entry(m), true
	case m.optional && fail.IsNoResource(m.Err):
		return polled.entry(m), true // its CRD is going away just now
	}
	return report.Entry{}, false
}

// SkippedAfter does the same for an object whose write has failed because its CRD is going away just now.
func (l *List) SkippedAfter(ctx context.Context, m *Member, err error) (report.Entry, bool) {
	switch {
	case !m.optional:
	case fail.IsCRDTerminating(err):
		return polled.entry(m), true
	case fail.IsNoResource(err):
		if _, err := l.opts.Kinds.Find(ctx, m.GVK); err == nil {
			return polled.entry(m), true // discovery lags behind
		}
		if a := l.confirmAbsence(ctx, m.GVK.GroupKind()); a != notAbsent {
			return a.entry(m), true
		}
	}
	return report.Entry{}, false
}

func (a absence) entry(m *Member) report.Entry {
	entry := report.Entry{Ref: m.Ref, Action: report.Skipped, Message: "its kind is optional, and not installed"}
	if a == polled {
		entry.RetryAfter = absent.Interval
	}
	return entry
}
