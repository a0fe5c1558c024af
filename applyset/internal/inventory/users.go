package inventory

import (
	"context"
	"fmt"

	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/report"
)

// users are the desired workloads, whose Pods may still need a dropped member. Unlike a gate,
// they know the live workloads without a request, also one on which a person has set a partition.
type users struct {
	inventory   *Inventory
	byNamespace map[string][]*members.Member
	// read has the needs of those that the cache could not tell.
	read map[report.Ref]podtemplate.Needs
}

func (v *Inventory) users() *users {
	u := &users{inventory: v, byNamespace: map[string][]*members.Member{}, read: map[report.Ref]podtemplate.Needs{}}
	for _, m := range v.View.Desired.All {
		if object.IsWorkload(m.GVK.GroupKind()) {
			u.byNamespace[m.Ref.Namespace] = append(u.byNamespace[m.Ref.Namespace], m)
		}
	}
	return u
}

// judge returns the entry of a dropped member that has to stay.
func (u *users) judge(ctx context.Context, dropped report.Ref) (_ report.Entry, stays bool) {
	if !podtemplate.CanNeed(object.GroupKind(dropped)) {
		return report.Entry{}, false
	}
	for _, m := range u.byNamespace[dropped.Namespace] {
		if m.Cached != nil && m.Cached.OldPods {
			return podtemplate.InUse(dropped, m.Ref), true
		}
		if needed, err := u.goesOnNeeding(ctx, m, dropped); err != nil {
			return fail.Entry(dropped, fmt.Errorf("finding out whether %s needs it: %w", m.Ref, err)), true
		} else if needed {
			return podtemplate.InUse(dropped, m.Ref), true
		}
	}
	return report.Entry{}, false
}

// goesOnNeeding reports whether m's live Pod template names the dropped member, and no apply is going to change that.
func (u *users) goesOnNeeding(ctx context.Context, m *members.Member, dropped report.Ref) (bool, error) {
	isSettled := m.Cached != nil && m.Cached.Final && m.Cached.Desired == m.Hash
	isUpdated := m.Ownership == decide.Member && u.inventory.Engine.Updates(m.Object)
	switch {
	case isSettled && isUpdated:
		// The name may be in an ignored field, or in another manager's. If the desired template has it too, the caller means it to go.
		return m.Cached.Needs.Has(dropped) && !desiredNeeds(m).Has(dropped), nil
	case isSettled:
		return m.Cached.Needs.Has(dropped), nil
	case isUpdated:
		return false, nil // the caller prunes before it applies
	}
	needs, err := u.liveNeeds(ctx, m)
	return needs.Has(dropped), err
}

func desiredNeeds(m *members.Member) podtemplate.Needs {
	content, _ := object.Content(m.Object) // it has been converted before, to be applied
	return podtemplate.NeedsOf(m.GVK.GroupKind(), content)
}

func (u *users) liveNeeds(ctx context.Context, m *members.Member) (podtemplate.Needs, error) {
	if needs, known := u.read[m.Ref]; known || m.Unresolved != nil {
		return needs, m.Unresolved
	}
	live, err := u.inventory.View.API.Get(ctx, m.Resource, m.Ref.Namespace, m.Ref.Name)
	if err != nil {
		return "", err
	}
	u.read[m.Ref] = ""
	if live != nil {
		u.read[m.Ref] = podtemplate.NeedsOf(m.GVK.GroupKind(), live.Object)
	}
	return u.read[m.Ref], nil
}
