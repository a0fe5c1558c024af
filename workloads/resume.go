package workloads

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Resume carries on with the replacement that is recorded on parent. Until the entries are
// done, neither apply nor delete that StatefulSet. With no record, there is no entry and no request.
//
// If the parent has lost a record that this Grower knows, Resume puts it back. See [Grower.Recover] for any other.
func (g *Grower) Resume(ctx context.Context, parent client.Object) (report.Entries, error) {
	return g.memory().keeper.Resume(ctx, parent)
}

// Recover is [Grower.Resume] for a parent that may have lost its annotations, as by kubectl replace. It looks for
// a copy of the record on the claims of desired, which costs a list. Call it before you create that StatefulSet.
//
// last is the UID that the StatefulSet had, or "" if that is not known. It rules out a copy from a resize that is long over.
func (g *Grower) Recover(ctx context.Context, parent, desired client.Object, last types.UID) (report.Entries, error) {
	ref, set, err := asUnstructured(desired, g.Client.Scheme())
	if err != nil || object.GroupKind(ref) != object.StatefulSet {
		return nil, err
	}
	return g.memory().keeper.Recover(ctx, parent, set, last)
}
