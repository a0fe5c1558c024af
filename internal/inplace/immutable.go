package inplace

import (
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/text"
)

var claimMetadata = regexp.MustCompile(`^spec\.volumeClaimTemplates\[\d+\]\.metadata\.(labels|annotations)`)

// Explain adds to the server's refusal of a StatefulSet the fields that cannot change, which the server does not name.
// Any other error is returned as it is.
func (c Change) Explain(refusal error) error {
	if c.kind() != object.StatefulSet || !fail.IsImmutable(refusal) {
		return refusal
	}
	var changed, ignorable []string
	onlyMetadata := true
	for _, line := range fields.DiffPaths(fields.Diff(fixedPart(c.Live.Object), fixedPart(c.Desired.Object), masked)) {
		path := line[len("~ "):]
		changed = append(changed, path)
		if match := claimMetadata.FindStringSubmatch(path); match != nil {
			ignorable = append(ignorable, "spec.volumeClaimTemplates[*].metadata."+match[1])
		} else {
			onlyMetadata = false
		}
	}
	if changed == nil {
		return refusal
	}
	why := "it cannot change in " + text.Few(changed, 3, ", ")
	if onlyMetadata {
		slices.Sort(ignorable)
		why += "; claims that exist would not get that anyway, so to leave it as it is, add " +
			strings.Join(slices.Compact(ignorable), ",") + " to the annotation " + keys.IgnoreFields
	}
	return fail.Both(c.Ref, refusal, fail.Permanent(c.Ref, "%s", why))
}

func masked(string) bool { return true }

// fixedPart returns the fields of a StatefulSet that no update can change, with the server's defaults and spelling.
func fixedPart(content map[string]any) map[string]any {
	var set appsv1.StatefulSet
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &set) // the server has decoded it, or it had not validated it
	fixed := appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Selector: set.Spec.Selector, ServiceName: set.Spec.ServiceName}}
	if set.Spec.PodManagementPolicy != appsv1.OrderedReadyPodManagement {
		fixed.Spec.PodManagementPolicy = set.Spec.PodManagementPolicy
	}
	for _, claim := range set.Spec.VolumeClaimTemplates {
		claim.Spec.VolumeMode = ptr.To(ptr.Deref(claim.Spec.VolumeMode, corev1.PersistentVolumeFilesystem))
		template := corev1.PersistentVolumeClaim{ObjectMeta: claim.ObjectMeta, Spec: claim.Spec}
		fixed.Spec.VolumeClaimTemplates = append(fixed.Spec.VolumeClaimTemplates, template)
	}
	part, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&fixed) // it is a built-in type
	return part
}
