package workloads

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

// claim is one of a StatefulSet's claims.
type claim struct {
	*corev1.PersistentVolumeClaim
	template string
	// inUse is false if the StatefulSet has no Pod of that ordinal, as after a scale-down.
	inUse bool
	// size is the request to make.
	size resource.Quantity
}

// claimsOf finds a StatefulSet's claims by name, as its controller does, because a claim that was
// restored from a snapshot has no labels. Those that a scale-down left behind come last.
func claimsOf(ctx context.Context, c client.Reader, set *unstructured.Unstructured) ([]claim, error) {
	var list corev1.PersistentVolumeClaimList
	if err := c.List(ctx, &list, client.InNamespace(set.GetNamespace())); err != nil {
		return nil, fmt.Errorf("listing its PersistentVolumeClaims: %w", err)
	}
	var inUse, left []claim
	for i, pvc := range list.Items {
		found := claim{PersistentVolumeClaim: &list.Items[i]}
		found.template, found.inUse = volumes.TemplateOf(set, pvc.Name)
		switch {
		case found.template == "" || pvc.DeletionTimestamp != nil:
		case found.inUse:
			inUse = append(inUse, found)
		default:
			left = append(left, found)
		}
	}
	return append(inUse, left...), nil
}

func (c claim) request() *resource.Quantity { return c.Spec.Resources.Requests.Storage() }

func (c claim) isBound() bool { return c.Status.Phase == corev1.ClaimBound }

// tooSmall allows for a volume that is larger than was asked for.
func (c claim) tooSmall() bool {
	return c.request().Cmp(c.size) < 0 && c.Status.Capacity.Storage().Cmp(c.size) < 0
}

// requestNote is the value of the annotation keys.Requested.
func requestNote(set types.UID, size *resource.Quantity) string {
	return size.String() + " for " + string(set)
}

// totals adds up the growth of the claims that count against the same ResourceQuotas.
// It returns one claim for each such group, with a size that includes the whole group's growth.
func totals(claims []claim) (all []claim) {
	for _, c := range claims {
		// A ResourceQuota counts the request or the allocated size, whichever is larger.
		counted := slices.MaxFunc([]*resource.Quantity{c.request(), c.Status.AllocatedResources.Storage()},
			func(a, b *resource.Quantity) int { return a.Cmp(*b) })
		if counted.Cmp(c.size) >= 0 {
			continue
		}
		i := slices.IndexFunc(all, c.sharesQuotas)
		if i < 0 {
			all = append(all, claim{PersistentVolumeClaim: c.PersistentVolumeClaim, size: c.size.DeepCopy()})
			continue
		}
		all[i].size.Add(c.size)
		all[i].size.Sub(*counted)
	}
	return all
}

func (c claim) sharesQuotas(other claim) bool {
	return ptr.Equal(c.Spec.StorageClassName, other.Spec.StorageClassName) &&
		ptr.Equal(c.Spec.VolumeAttributesClassName, other.Spec.VolumeAttributesClassName)
}

// resize sets the claim's request, on behalf of that StatefulSet.
func (c claim) resize(ctx context.Context, cl client.Client, set types.UID, manager client.FieldOwner) error {
	err := c.patch(ctx, cl, manager, map[string]any{
		"metadata": map[string]any{"uid": c.UID, "annotations": map[string]string{keys.Requested: requestNote(set, &c.size)}},
		"spec":     map[string]any{"resources": map[string]any{"requests": map[string]string{"storage": c.size.String()}}},
	})
	if err != nil {
		class := ptr.Deref(c.Spec.StorageClassName, "")
		return fmt.Errorf("PersistentVolumeClaim %s, of StorageClass %q, cannot grow to %s: %w", c.Name, class, &c.size, err)
	}
	return nil
}

// annotate removes each key whose value is "".
func (c claim) annotate(ctx context.Context, cl client.Client, manager client.FieldOwner, annotations map[string]string) error {
	err := c.patch(ctx, cl, manager, map[string]any{"metadata": map[string]any{"uid": c.UID, "annotations": patch.Values(annotations)}})
	if err != nil {
		return fmt.Errorf("annotating PersistentVolumeClaim %s: %w", c.Name, err)
	}
	return nil
}

func (c claim) patch(ctx context.Context, cl client.Client, manager client.FieldOwner, change map[string]any) error {
	data, err := json.Marshal(change)
	if err != nil {
		return err
	}
	return cl.Patch(ctx, c.DeepCopy(), client.RawPatch(types.MergePatchType, data), manager, direct.NoInformer)
}
