package inplace

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file keeps a repair from lifting a lock: a field that somebody set so that the server would refuse a change.

// permit judges what a search would remove.
type permit struct {
	change Change
	search *search
	create func(*unstructured.Unstructured) error
	gone   removal
	// overLimit means that one of the refusals was about a size.
	overLimit bool
	// byWebhook means that one of the refusals came from a webhook, which may allow the change later.
	byWebhook bool
}

// check refuses a patch that removes what may not go.
func (p permit) check(patch Patch) (Patch, error) {
	var obstacles []string
	for n := range p.gone {
		may, err := p.mayGo(n)
		if err != nil {
			return Patch{}, err
		}
		if !may {
			obstacles = append(obstacles, n.describe())
		}
		patch.UndoesEdit = patch.UndoesEdit || len(n.owners.others()) > 0
		patch.Removed = append(patch.Removed, strings.TrimPrefix(n.path().String(), "."))
	}
	if len(obstacles) > 0 {
		refusal := fmt.Errorf("the server refuses the change while the object has %s", joinSorted(obstacles))
		return Patch{}, &report.Error{Ref: p.change.Ref, Err: refusal, Permanent: !p.byWebhook}
	}
	slices.Sort(patch.Removed)
	return patch, nil
}

func joinSorted(all []string) string {
	slices.Sort(all)
	return strings.Join(all, ", and ")
}

func (n *node) describe() string {
	switch others := n.owners.others(); {
	case n.ignored:
		return n.path().String() + ", which is ignored"
	case len(others) > 0:
		return fmt.Sprintf("%s, which belongs to %q", n.path(), strings.Join(others, ", "))
	}
	return n.path().String()
}

func (p permit) mayGo(n *node) (bool, error) {
	owned, builtIn := len(n.owners.others()) > 0, object.IsBuiltIn(p.change.Ref.Group)
	switch {
	case n.ignored || n.under("metadata"):
		return false, nil
	case !owned && builtIn:
		return true, nil // it is a default
	case owned && (p.change.NoForce || p.overLimit): // other managers' data is never removed to make room
		return false, nil
	}
	with := p.gone.Clone().Delete(n)
	if owned && !builtIn && !p.displacesOurs(with) {
		return false, p.search.failure
	}
	return p.invalidAsNew(with)
}

// displacesOurs reports whether a field is in the way only of fields that we had applied, and that an edit has removed.
// It is false if the desired object has changed too, since removed fields then look the same as newly desired ones.
func (p permit) displacesOurs(without removal) bool {
	lost := p.search.root.additions()
	return !p.change.New && len(lost) > 0 && p.search.try(without.Clone().Insert(lost...)).accepted()
}

// invalidAsNew reports whether a create would be refused for every cause for which the update is.
// If not, some rule forbids the change and not the result, so the field is a lock.
func (p permit) invalidAsNew(without removal) (bool, error) {
	asUpdate := p.search.try(without).complaints()
	if len(asUpdate) == 0 {
		return false, p.search.failure
	}
	err := p.create(asNew(p.search.root.render(without).(map[string]any), p.change.Live))
	if !isVerdict(err) {
		return false, err
	}
	return answer{err: err}.complaints().IsSuperset(asUpdate), nil
}

// asNew returns a copy of merged without what only an existing object can have.
func asNew(merged map[string]any, live *unstructured.Unstructured) *unstructured.Unstructured {
	fresh := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(merged)}
	delete(fresh.Object, "status")
	for _, field := range []string{"uid", "resourceVersion", "managedFields", "ownerReferences"} {
		unstructured.RemoveNestedField(fresh.Object, "metadata", field)
	}
	if live.GroupVersionKind().GroupKind() != service {
		return fresh
	}
	// Addresses and ports are allocated before validation, and the live object has these.
	if !isHeadless(fresh.Object) {
		delete(specOf(fresh), "clusterIP")
		delete(specOf(fresh), "clusterIPs")
	}
	return withoutHeldPorts(fresh, live)
}

// CheckLocks refuses to have the object recreated while it has a field of somebody else's that may be
// why the update is refused. A rule can read the stored object, so no dry run shows which field that is.
func (c Change) CheckLocks() error {
	own, err := c.owners()
	if err != nil {
		return err
	}
	root, _ := c.merged(own)
	var locks []string
	for _, n := range root.extras() {
		theirs := slices.ContainsFunc(n.owners, func(o owner) bool { return !o.ours && !o.subresource })
		top := *n.path()[0].FieldName
		canLock := top == "immutable" || !object.IsBuiltIn(c.Ref.Group) && top != "metadata" && top != "status"
		if theirs && canLock && !n.ignored {
			locks = append(locks, n.describe())
		}
	}
	if locks == nil {
		return nil
	}
	return fail.Permanent(c.Ref, "it is not recreated while it has %s", joinSorted(locks))
}
