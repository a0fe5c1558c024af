// Package keep decides from metadata alone which objects must not be deleted. Package prune
// uses it, and so does the choice of which members the garbage collector may delete.
package keep

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

// Rules are the options of package prune, and the reason for the delete.
type Rules struct {
	// Policy is for an object that has none of its own.
	Policy                                   string
	DeleteNamespaces, DeleteCRDs, DeletePVCs bool
	Teardown, Replacing                      bool
	// IgnoredMarkers are the keys of other tools' markers that do not count.
	IgnoredMarkers []string
}

// WithVolumes is the only reason to keep an object that does not also keep its Namespace.
// The object is kept for the sake of volumes, and they do not keep the Namespace either.
const WithVolumes = "it was generated, and volumes that may need it stay"

// Because returns the reason to keep obj, or "".
func (r Rules) Because(gk schema.GroupKind, obj client.Object) string {
	if marker := keys.ForeignKeep(obj, r.IgnoredMarkers); marker != "" {
		return "it is marked " + marker
	}
	policy, why := r.Policy, "the keep policy is "
	own := object.Annotation(obj, keys.Keep)
	if own != "" {
		policy, why = own, "it is marked "+keys.Keep+": "
	}
	otherPath := policy == "prune" && r.Teardown || policy == "teardown" && !r.Teardown
	switch {
	case policy != "" && policy != "never" && (!otherPath || r.Replacing && own != ""):
		return why + object.Clip(policy, 64)
	case gk == object.Namespace && !r.DeleteNamespaces:
		return "deleting Namespaces is not enabled"
	case gk == object.CRD && !r.DeleteCRDs:
		return "deleting CRDs is not enabled"
	case gk == object.PVC && !r.DeletePVCs:
		return "deleting PersistentVolumeClaims is not enabled"
	case keys.StaysWithVolumes(obj):
		return WithVolumes
	}
	return ""
}
