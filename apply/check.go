package apply

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file has the refusals. It does no I/O.

func checkOptions(opts Options) error {
	if opts.Manager == "" {
		return errors.New("it needs Options.Manager, the name of the field manager")
	}
	return keys.CheckIgnoredKeeps(opts.IgnoreKeepMarkers)
}

func checkOwner(ref report.Ref, owner client.Object) error {
	switch {
	case owner.GetUID() == "":
		return fmt.Errorf("its owner %s has no UID, and must be read from the cluster; %s", ref, fail.WrapTheFake)
	case owner.GetDeletionTimestamp() != nil:
		return fmt.Errorf("its owner %s is being deleted", ref)
	}
	return nil
}

// kitOnly are the annotations that ask for what only a Kit does. "false" asks for nothing, where that is a value.
var kitOnly = []struct {
	key      string
	isSwitch bool
}{
	{keys.Generate, false}, {keys.ManagedKeys, false}, {keys.Ownership, false}, {keys.Revision, false},
	{keys.RunOnce, true}, {keys.Recreate, true}, {keys.Paused, true}, {keys.LocalConfig, true},
}

func checkDesired(obj, owner client.Object) error {
	if obj.GetUID() != "" {
		return errors.New("it has a UID, so it was read from the cluster or filled by an earlier call; pass a newly rendered object")
	}
	if _, partial := obj.(*metav1.PartialObjectMetadata); partial {
		return errors.New("it has only metadata; pass the whole object")
	}
	for _, annotation := range kitOnly {
		off := annotation.isSwitch && object.Annotation(obj, annotation.key) == "false"
		if object.HasAnnotation(obj, annotation.key) && !off {
			return fmt.Errorf("only a Kit honours its annotation %s", annotation.key)
		}
	}
	if c := metav1.GetControllerOfNoCopy(obj); c != nil && c.UID != owner.GetUID() {
		return fmt.Errorf("it names %s %s as its controller, which is not its owner", c.Kind, c.Name)
	}
	return nil
}

// checkLive refuses an object that is not the owner's to write to. isGone is asked only in order to adopt another owner's child.
func checkLive(f *converge.Form, live client.Object, owner converge.Owner, adopt bool, isGone func(report.Ref) (bool, error)) error {
	if live.GetUID() == owner.UID {
		return fail.Permanent(f.Ref, "it is the owner, so it cannot be a child")
	}
	if c := metav1.GetControllerOfNoCopy(live); c != nil {
		if c.UID == owner.UID {
			return nil
		}
		return fmt.Errorf("%w: it is controlled by %s %s with the UID %s", ErrNotOwned, c.Kind, c.Name, c.UID)
	}
	label, marker := live.GetLabels()[keys.PartOf], keys.ReadMarker(live)
	maker, signed := keys.SignedFor(f.Ref, live)
	switch {
	case marker.Self == f.Ref && marker.Parent == owner.Ref && (label == marker.Set || label == "" && !signed):
		return nil // it is in the owner's set, or was released from it and nobody has applied it since
	case keys.SetOf(f.Ref, live) != "":
		return fmt.Errorf("%w: it is in the set of %s", ErrNotOwned, marker.Parent)
	case label != "" && label != marker.Set: // otherwise both were copied from another object
		return fmt.Errorf("%w: it is in the set %s", ErrNotOwned, label)
	}
	if link, ok := keys.ReadLink(f.Ref, live); ok && link.Owner() != owner.Ref {
		return fmt.Errorf("%w: it is owned by %s", ErrNotOwned, link.Owner())
	}
	switch {
	case signed && maker == owner.Ref:
		return nil
	case !adopt:
		return fmt.Errorf("%w; set Adopt to take it", ErrNotOwned)
	case !signed:
		return nil
	}
	// What is to outlive its owner has no ownerRef, and is that owner's all the same.
	if gone, err := isGone(maker); gone || err != nil {
		return err
	}
	return fmt.Errorf("%w: %s", ErrNotOwned, keys.MadeFor(maker))
}
