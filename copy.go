package reconcilekit

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/kit/copied"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

// CopyableMetadata returns the labels and annotations of parent that are fit to copy to
// its children and their Pod templates. The maps are new, and never nil.
//
// It leaves out the keys by which a tool tracks, orders or keeps one object: this library's,
// KEP-3659's, and those of kubectl, Helm, Argo CD, Flux and the like. app.kubernetes.io/managed-by
// and app.kubernetes.io/instance are among them, so set your own.
func CopyableMetadata(parent client.Object) (labels, annotations map[string]string) {
	if object.IsNil(parent) {
		return copied.Copyable(nil), copied.Copyable(nil)
	}
	return copied.Copyable(parent.GetLabels()), copied.Copyable(parent.GetAnnotations())
}
