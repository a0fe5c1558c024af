package keys

import (
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
)

// Keep is our own keep marker.
const Keep = "reconcilekit.io/keep"

// LocalConfig set to "true" marks input for a tool such as kustomize or kpt, which is not meant for a cluster.
const LocalConfig = "config.kubernetes.io/local-config"

// ForeignKeeps lists other tools' keep annotations, with the values that ask for it.
var ForeignKeeps = []struct {
	Key    string
	Values []string
}{
	{"helm.sh/resource-policy", []string{"keep"}},
	{"argocd.argoproj.io/sync-options", []string{"Prune=false", "Delete=false", "Prune=confirm", "Delete=confirm"}},
	{"kustomize.toolkit.fluxcd.io/prune", []string{"disabled"}},
	{"kustomize.toolkit.fluxcd.io/reconcile", []string{"disabled"}},
	{"kustomize.toolkit.fluxcd.io/ssa", []string{"Ignore"}},
	{"cli-utils.sigs.k8s.io/on-remove", []string{"keep"}},
	{"client.lifecycle.config.k8s.io/deletion", []string{"detach"}},
	{LocalConfig, []string{"true"}},
}

// ForeignKeep returns another tool's keep marker on obj, or "". It is more
// lenient than those tools about case, spaces and labels, since a wrong "keep"
// can be undone and a wrong delete cannot.
func ForeignKeep(obj client.Object) string {
	labels := obj.GetLabels()
	for _, marker := range ForeignKeeps {
		for item := range strings.SplitSeq(object.Annotation(obj, marker.Key)+","+labels[marker.Key], ",") {
			for _, value := range marker.Values {
				if strings.EqualFold(strings.TrimSpace(item), value) {
					return marker.Key + ": " + value
				}
			}
		}
	}
	return ""
}

// MayBeKept reports whether obj has a marker that keeps it on some path.
func MayBeKept(obj client.Object) bool {
	own := object.Annotation(obj, Keep)
	return own != "" && own != "never" || ForeignKeep(obj) != ""
}
