package reconcilekit

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// This file has what restarts and resizes share. Both write to a member beside its applies.

// updatable is a desired object that the set keeps up to date.
type updatable struct {
	pass    *pass
	ref     report.Ref
	desired client.Object
}

func asUpdatable(p *pass, desired client.Object) (updatable, bool) {
	ref, _, err := object.Identify(desired, p.members.Scheme())
	update, _ := object.Flag(desired, applyset.UpdateAnnotation, !p.opts.Apply.NoUpdate)
	return updatable{p, ref, desired}, err == nil && update && object.Annotation(desired, applyset.OwnershipAnnotation) == "" && !isPaused(desired)
}

func isPaused(obj client.Object) bool { return object.Annotation(obj, keys.Paused) == "true" }

// live returns nil unless the object is a member that may be written to. It costs no request while that stays as it is.
func (u updatable) live(ctx context.Context) (*unstructured.Unstructured, error) {
	gvk, _ := object.Kind(u.desired, u.pass.members.Scheme())
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(gvk)
	live.SetNamespace(u.ref.Namespace)
	live.SetName(u.ref.Name)
	if err := u.pass.set.Get(ctx, live); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	id, err := u.pass.ID(u.pass.parent)
	if err != nil || keys.SetOf(u.ref, live) != id || live.GetDeletionTimestamp() != nil || isPaused(live) {
		return nil, err
	}
	return live, nil
}

// over returns what an apply to live would send, which leaves the ignored fields as they are.
func (u updatable) over(live map[string]any) (*unstructured.Unstructured, error) {
	gvk, _ := object.Kind(u.desired, u.pass.members.Scheme())
	content, err := body.Of(u.desired, gvk.GroupKind())
	if err != nil {
		return nil, err
	}
	byKind, errKind := fields.ParsePaths(strings.Join(u.pass.opts.Apply.IgnoreFields[gvk.GroupKind()], ","))
	own, errOwn := fields.ParsePaths(object.Annotation(u.desired, applyset.IgnoreFieldsAnnotation))
	fields.Leave(append(byKind, own...), content, live, u.pass.name)
	obj := &unstructured.Unstructured{Object: content}
	obj.SetGroupVersionKind(gvk)
	return obj, errors.Join(errKind, errOwn)
}

// unless returns apply, but for the objects for which first returns an entry of its own.
func unless(first func(context.Context, client.Object) report.Entry, apply waves.Func) waves.Func {
	return func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		entries := make(report.Entries, len(objs))
		var rest []client.Object
		for i, obj := range objs {
			if entries[i] = first(ctx, obj); errors.Is(entries[i].Err, report.ErrStale) {
				return nil, entries[i].Err
			} else if entries[i].Action == "" {
				rest = append(rest, obj)
			}
		}
		applied, err := apply(ctx, rest)
		if len(applied) != len(rest) || err != nil && applied.Err() == nil {
			return nil, err
		}
		for i := range entries {
			if entries[i].Action == "" {
				entries[i], applied = applied[0], applied[1:]
			}
		}
		return entries, entries.Err()
	}
}
