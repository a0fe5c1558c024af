package keys

import (
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

// Keep is our own keep marker.
const Keep = "reconcilekit.io/keep"

// WithVolumes is "true" on a generated Secret whose set has volumes that outlive it. The volumes are useless without it.
const WithVolumes = "generate.reconcilekit.io/keep"

// LocalConfig set to "true" marks input for a tool such as kustomize or kpt, which is not meant for a cluster.
const LocalConfig = "config.kubernetes.io/local-config"

// ForeignMarker is another tool's keep annotation, with the values that ask for it.
type ForeignMarker struct {
	Key    string
	Values []string
}

// ForeignKeeps lists them.
var ForeignKeeps = []ForeignMarker{
	{"helm.sh/resource-policy", []string{"keep"}},
	{"argocd.argoproj.io/sync-options", []string{"Prune=false", "Delete=false", "Prune=confirm", "Delete=confirm"}},
	{"kustomize.toolkit.fluxcd.io/prune", []string{"disabled"}},
	{"kustomize.toolkit.fluxcd.io/reconcile", []string{"disabled"}},
	{"kustomize.toolkit.fluxcd.io/ssa", []string{"Ignore"}},
	{"cli-utils.sigs.k8s.io/on-remove", []string{"keep"}},
	{"client.lifecycle.config.k8s.io/deletion", []string{"detach"}},
	{"kapp.k14s.io/delete-strategy", []string{"orphan"}},
	{LocalConfig, []string{"true"}},
}

// ForeignKeep returns another tool's keep marker on obj, or "". It is more
// lenient than those tools about case, spaces and labels, since a wrong "keep"
// can be undone and a wrong delete cannot. The markers with an ignored key do not count.
func ForeignKeep(obj client.Object, ignored []string) string {
	labels := obj.GetLabels()
	for _, marker := range ForeignKeeps {
		if value := marker.valueOn(obj, labels); value != "" && !slices.Contains(ignored, marker.Key) {
			return marker.Key + ": " + value
		}
	}
	return ""
}

// CheckIgnoredKeeps refuses a key that is not that of another tool's keep marker.
func CheckIgnoredKeeps(ignored []string) error {
	for _, key := range ignored {
		isMarker := slices.ContainsFunc(ForeignKeeps, func(m ForeignMarker) bool { return m.Key == key })
		if !isMarker || key == LocalConfig {
			return fmt.Errorf("IgnoreKeepMarkers has %q, which is not the key of another tool's keep marker, such as %s",
				object.Clip(key, 100), ForeignKeeps[0].Key)
		}
	}
	return nil
}

func (m ForeignMarker) valueOn(obj client.Object, labels map[string]string) string {
	annotation, label := object.Annotation(obj, m.Key), labels[m.Key]
	if annotation == "" && label == "" {
		return ""
	}
	for item := range strings.SplitSeq(annotation+","+label, ",") {
		for _, value := range m.Values {
			if strings.EqualFold(strings.TrimSpace(item), value) {
				return value
			}
		}
	}
	return ""
}

// StaysWithVolumes reports whether obj has [WithVolumes], and is not exempt from it.
func StaysWithVolumes(obj client.Object) bool {
	return object.Annotation(obj, WithVolumes) == "true" && object.Annotation(obj, Keep) != "never"
}

// MayBeKept reports whether obj has a marker that keeps it in a prune, in a teardown, or in both.
func MayBeKept(obj client.Object, ignored ...string) bool {
	return keeps(object.Annotation(obj, Keep)) || ForeignKeep(obj, ignored) != "" || StaysWithVolumes(obj)
}

func keeps(policy string) bool { return policy != "" && policy != "never" }

// MissingKeeps returns the labels and annotations that live needs in order to be
// kept wherever desired would be. Adding them never weakens a marker that live has.
func MissingKeeps(desired, live client.Object) (labels, annotations map[string]string) {
	labels, annotations = map[string]string{}, map[string]string{}
	switch want, have := object.Annotation(desired, Keep), object.Annotation(live, Keep); {
	case !keeps(want) || want == have:
	case !keeps(have):
		annotations[Keep] = want
	case have == "prune" || have == "teardown":
		annotations[Keep] = "always"
	}
	if StaysWithVolumes(desired) && object.Annotation(live, WithVolumes) != "true" {
		annotations[WithVolumes] = "true"
	}
	wantLabels, haveLabels := desired.GetLabels(), live.GetLabels()
	for _, marker := range ForeignKeeps {
		if marker.valueOn(desired, wantLabels) == "" || marker.valueOn(live, haveLabels) != "" {
			continue
		}
		if value := object.Annotation(desired, marker.Key); value != "" {
			annotations[marker.Key] = value
		}
		if value := wantLabels[marker.Key]; value != "" {
			labels[marker.Key] = value
		}
	}
	return labels, annotations
}

// LastingKeep returns the value of [WithVolumes] that live is to go on having although desired
// lacks it, or "". A desired list that says nothing of the mark may just not have the volumes that it is for.
func LastingKeep(desired, live client.Object) string {
	if !object.HasAnnotation(desired, Generate) || object.HasAnnotation(desired, WithVolumes) {
		return ""
	}
	return object.Annotation(live, WithVolumes)
}

// IsPaused reports whether obj has the annotation that stops all writes to it.
func IsPaused(obj client.Object) bool { return object.Annotation(obj, Paused) == "true" }

// IsNotWaitedFor reports whether obj, which may be nil, lets the order go on without being ready.
func IsNotWaitedFor(obj client.Object) bool {
	return !object.IsNil(obj) && object.Annotation(obj, Wait) == "false"
}

// IsOwned reports whether a desired object is meant to be a member, and not shared or external.
func IsOwned(desired client.Object) bool { return object.Annotation(desired, Ownership) == "" }
