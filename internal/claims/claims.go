// Package claims finds the PersistentVolumeClaims of a StatefulSet, and writes to them.
package claims

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/internal/volumes"
)

// Claim is one of a StatefulSet's claims.
type Claim struct {
	*corev1.PersistentVolumeClaim
	Template string
	// InUse is false if the StatefulSet has no Pod of that ordinal, as after a scale-down.
	InUse bool
	// Size is the request to make.
	Size resource.Quantity
}

// Of finds a StatefulSet's claims by name, as its controller does, because a claim that was
// restored from a snapshot has no labels. Those that a scale-down left behind come last.
func Of(ctx context.Context, c client.Reader, set *unstructured.Unstructured) ([]Claim, error) {
	var list corev1.PersistentVolumeClaimList
	if err := c.List(ctx, &list, client.InNamespace(set.GetNamespace())); err != nil {
		return nil, fmt.Errorf("listing its PersistentVolumeClaims: %w", err)
	}
	var inUse, left []Claim
	for i, pvc := range list.Items {
		found := Claim{PersistentVolumeClaim: &list.Items[i]}
		found.Template, found.InUse = volumes.TemplateOf(set, pvc.Name)
		switch {
		case found.Template == "" || pvc.DeletionTimestamp != nil:
		case found.InUse:
			inUse = append(inUse, found)
		default:
			left = append(left, found)
		}
	}
	return append(inUse, left...), nil
}

// Request is the size that it asks for now.
func (c Claim) Request() *resource.Quantity { return c.Spec.Resources.Requests.Storage() }

// IsBound reports whether it has a volume.
func (c Claim) IsBound() bool { return c.Status.Phase == corev1.ClaimBound }

// TooSmall allows for a volume that is larger than was asked for.
func (c Claim) TooSmall() bool {
	return c.Request().Cmp(c.Size) < 0 && c.Status.Capacity.Storage().Cmp(c.Size) < 0
}

// RequestNote is the value of the annotation keys.Requested.
func RequestNote(set types.UID, size *resource.Quantity) string {
	return size.String() + " for " + string(set)
}

// Totals adds up the growth of the claims that count against the same ResourceQuotas.
// It returns one claim for each such group, with a size that includes the whole group's growth.
func Totals(claims []Claim) (all []Claim) {
	for _, c := range claims {
		// A ResourceQuota counts the request or the allocated size, whichever is larger.
		counted := slices.MaxFunc([]*resource.Quantity{c.Request(), c.Status.AllocatedResources.Storage()},
			func(a, b *resource.Quantity) int { return a.Cmp(*b) })
		if counted.Cmp(c.Size) >= 0 {
			continue
		}
		i := slices.IndexFunc(all, c.sharesQuotas)
		if i < 0 {
			all = append(all, Claim{PersistentVolumeClaim: c.PersistentVolumeClaim, Size: c.Size.DeepCopy()})
			continue
		}
		all[i].Size.Add(c.Size)
		all[i].Size.Sub(*counted)
	}
	return all
}

func (c Claim) sharesQuotas(other Claim) bool {
	return ptr.Equal(c.Spec.StorageClassName, other.Spec.StorageClassName) &&
		ptr.Equal(c.Spec.VolumeAttributesClassName, other.Spec.VolumeAttributesClassName)
}

// Resize sets the claim's request, on behalf of that StatefulSet.
func (c Claim) Resize(ctx context.Context, cl client.Client, set types.UID, manager client.FieldOwner) error {
	err := c.patch(ctx, cl, manager, map[string]any{
		"metadata": map[string]any{"uid": c.UID, "annotations": map[string]string{keys.Requested: RequestNote(set, &c.Size)}},
		"spec":     map[string]any{"resources": map[string]any{"requests": map[string]string{"storage": c.Size.String()}}},
	})
	if err != nil {
		class := ptr.Deref(c.Spec.StorageClassName, "")
		return fmt.Errorf("PersistentVolumeClaim %s, of StorageClass %q, cannot grow to %s: %w", c.Name, class, &c.Size, err)
	}
	return nil
}

// Annotate removes each key whose value is "".
func (c Claim) Annotate(ctx context.Context, cl client.Client, manager client.FieldOwner, annotations map[string]string) error {
	err := c.patch(ctx, cl, manager, map[string]any{"metadata": map[string]any{"uid": c.UID, "annotations": patch.Values(annotations)}})
	if err != nil {
		return fmt.Errorf("annotating PersistentVolumeClaim %s: %w", c.Name, err)
	}
	return nil
}

func (c Claim) patch(ctx context.Context, cl client.Client, manager client.FieldOwner, change map[string]any) error {
	data, err := json.Marshal(change)
	if err != nil {
		return err
	}
	return cl.Patch(ctx, c.DeepCopy(), client.RawPatch(types.MergePatchType, data), manager, direct.NoInformer)
}
