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
)

// This file has what restarts and resizes share. Both write to a member beside its applies.

// updatable is a desired object that the set keeps up to date.
type updatable struct {
	pass    *pass
	ref     report.Ref
	desired client.Object
	// uncached means that the set's cache will not do, as after a write behind the set's back.
	uncached bool
}

func asUpdatable(p *pass, desired client.Object) (updatable, bool) {
	ref, _, err := object.Identify(desired, p.members.Scheme())
	update, _ := object.Flag(desired, applyset.UpdateAnnotation, !p.opts.Apply.NoUpdate)
	return updatable{pass: p, ref: ref, desired: desired}, err == nil && update && object.Annotation(desired, applyset.OwnershipAnnotation) == "" && !isPaused(desired)
}

func isPaused(obj client.Object) bool { return object.Annotation(obj, keys.Paused) == "true" }

// live returns nil unless the object is a member that may be written to. It costs no request while that stays as it is.
func (u updatable) live(ctx context.Context) (*unstructured.Unstructured, error) {
	gvk, _ := object.Kind(u.desired, u.pass.members.Scheme())
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(gvk)
	live.SetNamespace(u.ref.Namespace)
	live.SetName(u.ref.Name)
	var err error
	if u.uncached {
		err = u.pass.members.Get(ctx, client.ObjectKeyFromObject(live), live)
	} else {
		err = u.pass.set.Get(ctx, live)
	}
	if err != nil {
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
	u.pass.idLabel.LeaveOut(content, u.pass.opts.Apply.SendIDLabel || u.pass.progress.IDLabel || u.pass.set.Past().SentIDLabel)
	u.pass.idLabel.Keep(content, live)
	byKind, errKind := fields.ParsePaths(strings.Join(u.pass.opts.Apply.IgnoreFields[gvk.GroupKind()], ","))
	own, errOwn := fields.ParsePaths(object.Annotation(u.desired, applyset.IgnoreFieldsAnnotation))
	fields.Leave(append(byKind, own...), content, live, u.pass.name)
	obj := &unstructured.Unstructured{Object: content}
	obj.SetGroupVersionKind(gvk)
	return obj, errors.Join(errKind, errOwn)
}
