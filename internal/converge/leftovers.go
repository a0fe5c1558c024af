package converge

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
)

// This file carries out KeepPodTemplates. The earlier managers' fields in a Pod template go to a
// manager of their own, so that no apply removes them. They become ours with the first apply that
// changes the template anyway. That manager's entry is all the state there is, and outlasts the option.

func leftoversManager(name string) string { return name + "-leftovers" }

// LeftoversManagers returns the managers that may hold such fields: ours first, and then those of our earlier names.
func (e *Engine) LeftoversManagers() []string {
	all := []string{leftoversManager(e.Manager)}
	for _, name := range e.Earlier {
		if name != e.Manager {
			all = append(all, leftoversManager(name))
		}
	}
	return all
}

func (e *Engine) ownInPodTemplate(live *unstructured.Unstructured, managers []string) bool {
	return podtemplate.Rolls(live.GroupVersionKind().GroupKind()) && fields.OwnsInPodTemplate(live.Object, managers, e.Manager)
}

func (e *Engine) hasLeftovers(live *unstructured.Unstructured) bool {
	return e.ownInPodTemplate(live, e.LeftoversManagers())
}

// toBeLeft returns the managers whose fields in a Pod template that does not change go to our leftovers' manager.
func (e *Engine) toBeLeft() []string {
	managers := e.LeftoversManagers()[1:]
	if e.KeepPodTemplates {
		managers = append(managers, e.Earlier...)
	}
	return managers
}

func (t *task) leftoverState() decide.LeftoverState {
	switch {
	case t.templateChanges:
		return decide.LeftoversGo
	case t.templateProbed:
		return decide.LeftoversStay
	case t.engine.hasLeftovers(t.live) || t.engine.ownInPodTemplate(t.live, t.engine.toBeLeft()):
		return decide.LeftoversUndecided
	}
	return decide.LeftoversStay
}

// arrangeLeftovers edits the managedFields in hand, so that the fold takes what is to be taken.
func (t *task) arrangeLeftovers(ctx context.Context) error {
	e, live := t.engine, t.live
	changes, err := t.changesTemplate(ctx)
	switch {
	case err != nil:
	case changes && e.hasLeftovers(live):
		live, err = fields.MovePodTemplate(live, e.LeftoversManagers(), direct.Marker(e.Manager), e.Manager)
	case !changes && e.ownInPodTemplate(live, e.toBeLeft()):
		live, err = fields.MovePodTemplate(live, e.toBeLeft(), leftoversManager(e.Manager), e.Manager)
	}
	if err != nil {
		return fmt.Errorf("finding out whether its Pod template changes: %w", err)
	}
	t.live, t.templateProbed, t.templateChanges = live, true, changes
	return nil
}

// changesTemplate reports whether the desired template adds or alters a field, or drops one that was applied.
// Only the server can tell, as it has filled the live one with defaults.
func (t *task) changesTemplate(ctx context.Context) (bool, error) {
	if t.additions != nil {
		return true, nil
	}
	probe := &unstructured.Unstructured{Object: map[string]any{
		"spec": map[string]any{"template": podtemplate.Of(t.body().Object)},
	}}
	probe.SetGroupVersionKind(t.form.GVK)
	probe.SetNamespace(t.form.Ref.Namespace)
	probe.SetName(t.form.Ref.Name)
	probe.SetUID(t.live.GetUID())
	probe.SetResourceVersion(t.live.GetResourceVersion())
	// Under a name that has applied nothing, the apply removes nothing.
	prober := leftoversManager(t.engine.Manager)
	after, err := Apply(ctx, t.engine.Server, probe, &client.PatchOptions{FieldManager: prober, Force: ptr.To(true)}, client.DryRunAll)
	if fail.IsFieldRejection(err) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	applied, errApplied := fields.AppliedPodTemplate(t.live, t.engine.Manager)
	desired, errDesired := fields.AppliedPodTemplate(after, prober)
	if err := errors.Join(errApplied, errDesired); err != nil {
		return false, err
	}
	dropped := applied.Difference(desired)
	return !dropped.Empty() || !reflect.DeepEqual(podtemplate.Of(t.live.Object), podtemplate.Of(after.Object)), nil
}
