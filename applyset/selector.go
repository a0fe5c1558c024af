package applyset

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/report"
)

// checkSelector comes before a change to a Service. It refuses a new selector for Pods that will never
// come, as the Service would then select none. If a dry run cannot tell, the change goes on.
func (t *task) checkSelector(ctx context.Context) error {
	if t.gvk.GroupKind() != object.Service || t.live == nil || t.selectorChecked {
		return nil
	}
	t.selectorChecked = true
	next := selectorOf(t.marks.body(t.member, t.live))
	if len(next) == 0 || maps.Equal(next, selectorOf(t.live)) {
		return nil
	}
	for _, m := range t.desired.all {
		if m.Ref.Namespace != t.Ref.Namespace || !object.IsWorkload(m.gvk.GroupKind()) || m.ownership != decide.Member || m.err != nil || m.settled {
			continue
		}
		if refusal := t.refusalOf(ctx, m, next.AsSelector()); report.IsPermanent(refusal) {
			// Only the text: the server's answer would pass for one about the Service.
			return fail.Permanent(t.Ref, "it keeps its selector, as the Pods for the new one cannot come: %s", refusal.Error())
		}
	}
	return nil
}

func selectorOf(service *unstructured.Unstructured) labels.Set {
	selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
	return selector
}

// refusalOf previews a workload, if the selector is to have its Pods and does not have them yet.
func (p *pass) refusalOf(ctx context.Context, workload *member, selector labels.Selector) error {
	// The workload's own task may be running, so this takes only what no task changes.
	m := &member{memberType: workload.memberType, State: cache.State{Ref: workload.Ref}, obj: workload.obj, hash: workload.hash, paused: workload.paused}
	desired, err := object.Content(m.obj)
	if err != nil || !selector.Matches(podtemplate.Labels(desired)) {
		return nil // its own apply reports that
	}
	if m.listed, err = p.tracker.api.Get(ctx, m.res, m.Ref.Namespace, m.Ref.Name); err != nil {
		return err
	}
	if m.listed != nil && selector.Matches(podtemplate.Labels(m.listed.Object)) {
		return nil
	}
	_, err = (&task{pass: p, member: m, turn: decide.Due, dryRun: true}).converge(ctx)
	return fail.On(m.Ref, err)
}
