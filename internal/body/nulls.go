package body

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/internal/fail"
)

// DropRefusedNulls removes the nulls that the causes of a refusal name, and
// reports whether there were any. A create drops the nulls that a custom resource's
// schema does not allow, while an apply is refused for them.
func DropRefusedNulls(content map[string]any, causes []metav1.StatusCause) bool {
	refused := sets.New[string]()
	for _, cause := range causes {
		if fail.IsAboutNull(cause) {
			refused.Insert("." + fail.WithoutPositions(cause.Field))
		}
	}
	return len(refused) > 0 && dropNullsAt(content, "", refused)
}

func dropNullsAt(content any, path string, refused sets.Set[string]) (dropped bool) {
	switch content := content.(type) {
	case []any:
		for _, item := range content {
			dropped = dropNullsAt(item, path, refused) || dropped
		}
	case map[string]any:
		for key, value := range content {
			at := path + "." + fail.WithoutPositions(key)
			if value == nil && refused.Has(at) {
				delete(content, key)
				dropped = true
			}
			dropped = dropNullsAt(value, at, refused) || dropped
		}
	}
	return dropped
}
