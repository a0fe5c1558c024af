package applyset

import (
	"context"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
)

// leftovers carries out Takeover.KeepPodTemplates. The earlier managers' fields
// in a Pod template go to a manager of their own, so that no apply removes them,
// and become ours with the first apply that changes the template anyway. That
// manager's entry is all the state there is, and outlasts the option.
type leftovers struct{ *task }

func leftoversManager(name string) string { return name + "-leftovers" }

func (l leftovers) manager() string { return leftoversManager(l.tracker.name) }

// held reports whether live has any.
func (l leftovers) held(live *unstructured.Unstructured) bool {
	return podtemplate.Rolls(l.gvk.GroupKind()) && fields.OwnsInPodTemplate(live.Object, []string{l.manager()}, l.tracker.name)
}

// arrange comes before a change. It edits the managedFields in hand, so that the fold takes what is to be taken.
// It reports whether that includes the leftovers.
func (l leftovers) arrange(ctx context.Context) (released bool, _ error) {
	if l.live == nil || !podtemplate.Rolls(l.gvk.GroupKind()) {
		return false, nil
	}
	name, earlier, held := l.tracker.name, l.takeover.otherManagers(), l.held(l.live)
	fresh := l.opts.Takeover.KeepPodTemplates && fields.OwnsInPodTemplate(l.live.Object, earlier, name)
	if !held && !fresh {
		return false, nil
	}
	changes, err := l.templateChanges(ctx)
	live := l.live
	switch {
	case err != nil:
	case changes && held:
		live, err = fields.MovePodTemplate(live, []string{l.manager()}, direct.Marker(name), name)
	case !changes && fresh:
		live, err = fields.MovePodTemplate(live, earlier, l.manager(), name)
	}
	if err != nil {
		return false, fmt.Errorf("finding out whether its Pod template changes: %w", err)
	}
	l.live = live
	return changes, nil
}

// templateChanges reports whether the desired template adds or alters a field, or drops one that was applied.
// Only the server can tell, as it has filled the live one with defaults.
func (l leftovers) templateChanges(ctx context.Context) (bool, error) {
	probe := &unstructured.Unstructured{Object: map[string]any{
		"spec": map[string]any{"template": podtemplate.Of(l.marks.body(l.member, l.live).Object)},
	}}
	probe.SetGroupVersionKind(l.gvk)
	probe.SetNamespace(l.Ref.Namespace)
	probe.SetName(l.Ref.Name)
	probe.SetUID(l.live.GetUID())
	probe.SetResourceVersion(l.live.GetResourceVersion())
	// Under a name that owns nothing, the apply removes nothing.
	after, err := l.tracker.api.Apply(ctx, probe, &client.PatchOptions{FieldManager: l.manager(), Force: ptr.To(true)}, client.DryRunAll)
	if fail.IsFieldRejection(err) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	dropped := fields.AppliedPodTemplate(l.live.Object, l.tracker.name).Difference(fields.AppliedPodTemplate(after.Object, l.manager()))
	return !dropped.Empty() || !reflect.DeepEqual(podtemplate.Of(l.live.Object), podtemplate.Of(after.Object)), nil
}
