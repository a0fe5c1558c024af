package reconcilekit

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/step"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
	"github.com/reconcilekit/reconcilekit/workloads"
)

// growth is Options.GrowVolumes during one pass. A resize that has begun is
// finished by the Kit's Grower, whether the option is still set or not.
type growth struct{ pass *pass }

func newGrower(k *Kit) *workloads.Grower {
	g := &workloads.Grower{Client: k.members, Name: k.name, Set: k.setName}
	if k.remote {
		g.Parents = k.parents
	}
	return g
}

// applying gives a StatefulSet whose claim templates grow to the Grower, in place of apply.
func (g growth) applying(apply waves.Func) waves.Func {
	if !g.pass.opts.GrowVolumes {
		return apply
	}
	return step.Unless(g.ofMember(func(ctx context.Context, set updatable, live *unstructured.Unstructured) report.Entry {
		return g.grow(ctx, set, live, g.consent)
	}), apply)
}

// previewing lets the Grower go as far as its dry runs.
func (g growth) previewing(preview waves.Func) waves.Func {
	if !g.pass.opts.GrowVolumes {
		return preview
	}
	return step.Unless(g.ofMember(g.rehearse), preview)
}

// replacing returns the zero entry if live may be recreated as far as its volumes go. A
// StatefulSet that is joining the set comes this way, as only members are given to the Grower.
func (g growth) replacing(ctx context.Context, desired, live client.Object, dryRun bool) report.Entry {
	set, ok := g.statefulSet(desired)
	content, _ := live.(*unstructured.Unstructured) // which is what a Set hands over
	if !ok || !g.pass.opts.GrowVolumes {
		return report.Entry{}
	}
	entry := g.rehearse(ctx, set, content)
	if entry.Action == report.Recreated && !dryRun {
		entry.Err = fail.ErrJoinFirst // its successor is a copy, and would not be reclaimed by its UID
	}
	return entry
}

func (g growth) statefulSet(desired client.Object) (updatable, bool) {
	set, ok := asUpdatable(g.pass, desired)
	return set, ok && object.GroupKind(set.ref) == object.StatefulSet
}

// ofMember calls do for a StatefulSet that is a member, and gives the zero entry for all else.
func (g growth) ofMember(do func(context.Context, updatable, *unstructured.Unstructured) report.Entry) func(context.Context, client.Object) report.Entry {
	return func(ctx context.Context, obj client.Object) report.Entry {
		set, ok := g.statefulSet(obj)
		if !ok {
			return report.Entry{}
		}
		live, err := set.live(ctx)
		if err != nil {
			return fail.Entry(set.ref, err)
		}
		if live == nil {
			return report.Entry{}
		}
		return do(ctx, set, live)
	}
}

func (g growth) rehearse(ctx context.Context, set updatable, live *unstructured.Unstructured) report.Entry {
	var diff []string
	entry := g.grow(ctx, set, live, func(_ context.Context, change report.Change) (report.Status, error) {
		diff = change.Diff
		return report.Status{}, nil
	})
	if diff != nil {
		return report.Entry{Ref: entry.Ref, Action: report.Recreated, Diff: diff, Message: "its volumes grow with its Pods left running; any other change follows"}
	}
	return entry
}

// grow returns the zero entry if there is nothing to grow.
func (g growth) grow(ctx context.Context, set updatable, live *unstructured.Unstructured, before func(context.Context, report.Change) (report.Status, error)) report.Entry {
	p := g.pass
	desired, err := set.over(live.Object)
	if err != nil {
		return report.Entry{} // which the apply reports
	}
	entry, _ := p.grower.Grow(ctx, p.parent, live, desired, workloads.GrowOptions{Keep: p.opts.Prune.Keep, BeforeChange: before})
	if entry.Action == report.Unchanged {
		return report.Entry{}
	}
	return entry
}

// consent asks the caller, and then holds the parent: without the finalizer, its
// deletion while the StatefulSet is away would leave the Pods behind.
func (g growth) consent(ctx context.Context, change report.Change) (report.Status, error) {
	p := g.pass
	if ask := p.opts.Apply.BeforeChange; ask != nil {
		if status, err := ask(ctx, change); err != nil || !status.Done {
			return status, err
		}
	}
	return report.Status{Done: true}, finalizer.Add(ctx, p.parents, p.parent, keys.Finalizer(p.setName))
}

// underWay reports whether the parent has a StatefulSet in its keeping.
func (g growth) underWay() bool {
	return object.HasAnnotation(g.pass.parent, keys.Resize(g.pass.setName))
}
