package workloads

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

var (
	storagePath = []string{"spec", "resources", "requests", "storage"}
	// longExponent matches a quantity that would take minutes to compare.
	longExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)
)

// sizes has the storage request of each claim template, by its name.
type sizes map[string]resource.Quantity

// claimTemplates returns the claim templates by name. They are not copies, so an edit changes set.
func claimTemplates(set *unstructured.Unstructured) map[string]map[string]any {
	field, _, _ := unstructured.NestedFieldNoCopy(set.Object, "spec", "volumeClaimTemplates")
	list, _ := field.([]any)
	all := map[string]map[string]any{}
	for _, item := range list {
		template, _ := item.(map[string]any)
		if name, _, _ := unstructured.NestedString(template, "metadata", "name"); name != "" {
			all[name] = template
		}
	}
	return all
}

func sizesOf(set *unstructured.Unstructured) (sizes, error) {
	all := sizes{}
	for name, template := range claimTemplates(set) {
		value, found, _ := unstructured.NestedFieldNoCopy(template, storagePath...)
		if !found {
			continue
		}
		text := fmt.Sprint(value)
		bad := fmt.Errorf("claim template %s asks for %q, which is no size", name, object.Clip(text, 40))
		if len(text) > 40 || longExponent.MatchString(text) {
			return nil, bad
		}
		size, err := resource.ParseQuantity(text)
		if err != nil {
			return nil, bad
		}
		all[name] = size
	}
	return all, nil
}

// withSizes returns a copy of the StatefulSet whose claim templates have those sizes.
func withSizes(set *unstructured.Unstructured, all sizes) *unstructured.Unstructured {
	set = set.DeepCopy()
	for name, template := range claimTemplates(set) {
		if size, ok := all[name]; ok {
			_ = unstructured.SetNestedField(template, size.String(), storagePath...) // the server refuses a template of another shape
		}
	}
	return set
}

// claim is one of a StatefulSet's claims, with the size of its template.
type claim struct {
	*corev1.PersistentVolumeClaim
	size resource.Quantity
}

// claimsOf finds a StatefulSet's claims by name, as its controller does, because a claim that was
// restored from a snapshot has no labels. It includes those that a scale-down left behind.
func claimsOf(ctx context.Context, c client.Reader, set client.Object, templates sizes) ([]claim, error) {
	var list corev1.PersistentVolumeClaimList
	if err := c.List(ctx, &list, client.InNamespace(set.GetNamespace())); err != nil {
		return nil, fmt.Errorf("listing its PersistentVolumeClaims: %w", err)
	}
	var all []claim
	for i, pvc := range list.Items {
		for template, size := range templates {
			ordinal, ours := strings.CutPrefix(pvc.Name, template+"-"+set.GetName()+"-")
			if ours && isOrdinal(ordinal) && pvc.DeletionTimestamp == nil {
				all = append(all, claim{&list.Items[i], size})
			}
		}
	}
	return all, nil
}

// isOrdinal tells data-db-1, a claim of db, from data-db-1-0, a claim of db-1.
func isOrdinal(text string) bool {
	n, err := strconv.ParseUint(text, 10, 32)
	return err == nil && strconv.FormatUint(n, 10) == text
}

func (c claim) tooSmall() bool { return c.Spec.Resources.Requests.Storage().Cmp(c.size) < 0 }

// totals adds up the growth of the claims that count against the same ResourceQuotas.
// It returns one claim for each such group, with a size that includes the whole group's growth.
func totals(claims []claim) (all []claim) {
	for _, c := range claims {
		// A ResourceQuota counts the request or the allocated size, whichever is larger.
		counted := slices.MaxFunc([]*resource.Quantity{c.Spec.Resources.Requests.Storage(), c.Status.AllocatedResources.Storage()},
			func(a, b *resource.Quantity) int { return a.Cmp(*b) })
		if counted.Cmp(c.size) >= 0 {
			continue
		}
		i := slices.IndexFunc(all, c.sharesQuotas)
		if i < 0 {
			all = append(all, claim{c.PersistentVolumeClaim, c.size.DeepCopy()})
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

// grow raises the claim's request if it is too small. It also annotates the claim with seal; see [sealOf].
func (c claim) grow(ctx context.Context, cl client.Client, seal string, opts ...client.PatchOption) error {
	if !c.tooSmall() && c.Annotations[keys.Seal] == seal {
		return nil
	}
	change := map[string]any{"metadata": map[string]any{"uid": c.UID, "annotations": map[string]string{keys.Seal: seal}}}
	if c.tooSmall() {
		_ = unstructured.SetNestedField(change, c.size.String(), storagePath...) // change has no spec yet, so this cannot fail
	}
	data, err := json.Marshal(change)
	if err == nil {
		err = cl.Patch(ctx, c.DeepCopy(), client.RawPatch(types.MergePatchType, data), append(opts, direct.NoInformer)...)
	}
	if err != nil {
		class := ptr.Deref(c.Spec.StorageClassName, "")
		return fmt.Errorf("PersistentVolumeClaim %s, of StorageClass %q, cannot grow to %s: %w", c.Name, class, &c.size, err)
	}
	return nil
}
