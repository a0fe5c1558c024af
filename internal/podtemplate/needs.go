package podtemplate

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// reference is the end of a path at which a Pod spec names an object of a kind in the core group.
type reference struct {
	kind string
	end  []string
}

var references = []reference{
	{"ConfigMap", []string{"configMap", "name"}},
	{"ConfigMap", []string{"configMapRef", "name"}},
	{"ConfigMap", []string{"configMapKeyRef", "name"}},
	{"Secret", []string{"secretName"}},
	{"Secret", []string{"secret", "name"}},
	{"Secret", []string{"secretRef", "name"}},
	{"Secret", []string{"secretKeyRef", "name"}},
	{"Secret", []string{"nodePublishSecretRef", "name"}},
	{"Secret", []string{"imagePullSecrets", "name"}},
	{"PersistentVolumeClaim", []string{"claimName"}},
	{"ServiceAccount", []string{"serviceAccountName"}},
}

// CanNeed reports whether a Pod can need an object of the kind in order to start again.
func CanNeed(gk schema.GroupKind) bool {
	return gk.Group == "" && slices.ContainsFunc(references, func(r reference) bool { return r.kind == gk.Kind })
}

// Needs is what a workload's Pod template names. It is one string, as it is cached for every workload.
type Needs string

// NeedsOf is empty for any other kind, and for a Job, whose Pods do not start again once it has ended.
func NeedsOf(gk schema.GroupKind, workload map[string]any) Needs {
	if !object.IsWorkload(gk) || gk == object.Job {
		return ""
	}
	const usualDepth = 16
	return Needs(appendNeeds(nil, workload["spec"], make([]string, 0, usualDepth)))
}

// Has takes an object in the workload's namespace.
func (n Needs) Has(ref report.Ref) bool {
	return ref.Group == "" && strings.Contains(string(n), item(ref.Kind, ref.Name))
}

// item relies on no name having a slash.
func item(kind, name string) string { return "//" + kind + "/" + name + "/" }

func appendNeeds(needs []byte, value any, path []string) []byte {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			needs = appendNeeds(needs, element, path)
		}
	case map[string]any:
		for key, field := range value {
			needs = appendNeeds(needs, field, append(path, key))
		}
	case string:
		for _, r := range references {
			if len(path) >= len(r.end) && slices.Equal(path[len(path)-len(r.end):], r.end) {
				needs = append(needs, item(r.kind, value)...)
			}
		}
	}
	return needs
}
