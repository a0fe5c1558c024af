package applyset

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/report"
)

// checkSelector comes before a change to a Service. It refuses a new selector for Pods that will never
// come, as the Service would then select none. If a dry run cannot tell, the change goes on.
func (s *Set) checkSelector(ctx context.Context, live, next *unstructured.Unstructured) error {
	selector := selectorOf(next)
	if len(selector) == 0 || maps.Equal(selector, selectorOf(live)) {
		return nil
	}
	service := object.RefOf(object.Service, live)
	for _, m := range s.desired.All {
		isWorkload := object.IsWorkload(m.GVK.GroupKind()) && m.Ownership == decide.Member
		if !isWorkload || m.Ref.Namespace != service.Namespace || m.Err != nil || m.AtRest && s.engine.Updates(m.Object) {
			continue
		}
		if refusal := s.refusalOf(ctx, m, selector.AsSelector()); report.IsPermanent(refusal) {
			// Only the text: the server's answer would pass for one about the Service.
			return fail.Permanent(service, "it keeps its selector, as the Pods for the new one cannot come: %s", refusal.Error())
		}
	}
	return nil
}

func selectorOf(service *unstructured.Unstructured) labels.Set {
	selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
	return selector
}

// refusalOf previews a workload, if the selector is to have its Pods and does not have them yet.
func (s *Set) refusalOf(ctx context.Context, workload *members.Member, selector labels.Selector) error {
	// The workload's own turn may be running, so this takes only what no turn changes.
	m := &members.Member{Type: workload.Type, State: cache.State{Ref: workload.Ref}, Object: workload.Object, Hash: workload.Hash}
	desired, err := object.Content(m.Object)
	if err != nil || !selector.Matches(podtemplate.Labels(desired)) {
		return nil // its own apply reports that
	}
	if m.Listed, err = s.kinds.Get(ctx, m.Resource, m.Ref.Namespace, m.Ref.Name); err != nil {
		return err
	}
	if m.Listed != nil && selector.Matches(podtemplate.Labels(m.Listed.Object)) {
		return nil
	}
	if m.Listed != nil && !s.engine.Updates(m.Object) {
		return fail.Permanent(m.Ref, "it is not updated")
	}
	if err := s.desired.Prepare(m); err != nil {
		return err
	}
	out, err := s.engine.Run(ctx, s.request(m, decide.Due, true))
	if err == nil && out.Entry.PutOff != "" && podtemplate.Strands(m.Listed.Object, desired) {
		return fail.Permanent(m.Ref, "its replacement is to leave its Pods running, and the new selector would not take them back")
	}
	return fail.On(m.Ref, err)
}
