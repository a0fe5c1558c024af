// Package heir passes the claims of a StatefulSet to its successor. A delete that leaves the Pods running takes the
// ownerRef off every claim, and the controller puts one back only on those that have a Pod. The others would never be deleted.
package heir

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/internal/volumes"
)

// lineage begins each note. What another parent's StatefulSet of the same name has left is not ours to delete.
func lineage(parent types.UID, set client.Object) string {
	return string(parent) + "/" + set.GetName() + "/"
}

// Note comes before old is deleted. It marks the claims that old owns, and that the controller would not give to successor.
func Note(ctx context.Context, c client.Client, parent types.UID, old, successor *unstructured.Unstructured) error {
	if !volumes.GoWith(successor.Object) {
		return nil
	}
	claims, err := list(ctx, c, old)
	if err != nil {
		return err
	}
	note := lineage(parent, old) + string(old.GetUID())
	for _, claim := range claims {
		_, wasInUse := volumes.TemplateOf(old, claim.GetName())
		_, staysInUse := volumes.TemplateOf(successor, claim.GetName())
		if !owns(old, &claim) || wasInUse && staysInUse {
			continue
		}
		if err := edit(ctx, c, &claim, patch.Meta{Annotations: map[string]*string{keys.FormerOwner: &note}}); err != nil {
			return err
		}
	}
	return nil
}

// TakeNoted gives set the claims that [Note] has marked for it. It returns report.ErrStale if set or a claim has changed.
func TakeNoted(ctx context.Context, c client.Client, parent types.UID, set *unstructured.Unstructured) error {
	if !volumes.GoWith(set.Object) {
		return nil
	}
	claims, err := list(ctx, c, set)
	if err != nil {
		return err
	}
	var noted []client.Object
	for i := range claims {
		owner, ours := strings.CutPrefix(object.Annotation(&claims[i], keys.FormerOwner), lineage(parent, set))
		if ours && owner != string(set.GetUID()) {
			noted = append(noted, &claims[i])
		}
	}
	return Take(ctx, c, set, noted)
}

// Take makes set the owner of the claims, if its retention policy asks for that. One that
// has a controller stays with it. It returns report.ErrStale if set or a claim has changed.
func Take(ctx context.Context, c client.Client, set *unstructured.Unstructured, claims []client.Object) error {
	if len(claims) == 0 || !volumes.GoWith(set.Object) {
		return nil
	}
	// The garbage collector would delete a claim whose new owner has gone meanwhile.
	live, err := direct.Reread(ctx, c, set.GroupVersionKind(), set)
	if err != nil || live.GetDeletionTimestamp() != nil {
		return err
	}
	// It does not block the owner's deletion, as that may take a right to the StatefulSet's finalizers.
	owner := metav1.NewControllerRef(live, set.GroupVersionKind())
	owner.BlockOwnerDeletion = nil
	for _, claim := range claims {
		change := patch.Meta{Annotations: map[string]*string{keys.FormerOwner: nil}}
		if metav1.GetControllerOfNoCopy(claim) == nil && !owns(live, claim) {
			owners := append(claim.GetOwnerReferences(), *owner)
			change.OwnerReferences = &owners
		}
		if err := edit(ctx, c, claim, change); err != nil {
			return err
		}
	}
	return nil
}

func owns(set, claim client.Object) bool {
	return slices.ContainsFunc(claim.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == set.GetUID() })
}

// list finds no claim if the operator has no right to them, which only a resize requires.
func list(ctx context.Context, c client.Reader, set client.Object) ([]unstructured.Unstructured, error) {
	claims := &unstructured.UnstructuredList{}
	claims.SetAPIVersion("v1")
	claims.SetKind(object.PVC.Kind + "List")
	if err := c.List(ctx, claims, client.InNamespace(set.GetNamespace()), direct.NoInformer); apierrors.IsForbidden(err) {
		log.FromContext(ctx).V(1).Info("Claims that a scale-down has left are not looked for", "detail", err.Error())
	} else if err != nil {
		return nil, fmt.Errorf("listing its PersistentVolumeClaims: %w", err)
	}
	return claims.Items, nil
}

func edit(ctx context.Context, c client.Client, claim client.Object, change patch.Meta) error {
	if err := patch.Send(ctx, c, claim, change); apierrors.IsForbidden(err) {
		// Some clusters want the right to delete the claim for this. To leave it is better than to hold up every other change.
		log.FromContext(ctx).Error(err, "A claim will outlast its StatefulSet", "claim", client.ObjectKeyFromObject(claim).String())
	} else if err != nil {
		return fmt.Errorf("passing on PersistentVolumeClaim %s: %w", claim.GetName(), err)
	}
	return nil
}
