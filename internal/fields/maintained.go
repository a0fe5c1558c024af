package fields

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/internal/body"
)

// leaveMaintained goes on sending a field that Kubernetes maintains for as long as manager owns it
// in live. Such fields are left out of every body, but to stop sending one would be a write that removes it.
func leaveMaintained(gk schema.GroupKind, want, live map[string]any, manager string) {
	// A ClusterRole's rules are maintained only while it is aggregated.
	if live == nil || body.Maintained(live, gk) == nil {
		return
	}
	var paths []Path
	for _, keys := range body.Maintained(want, gk) {
		var path Path
		for _, key := range keys {
			path = append(path, segment{key: key})
		}
		paths = append(paths, path)
	}
	Leave(paths, want, live, manager)
}
