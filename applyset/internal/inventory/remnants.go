package inventory

import (
	"context"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/fail"
)

// ReleaseRemnants comes before pairs are added to the record. A pair is recorded before its first member
// is written, so what has the set's marks there already is not this parent's. An earlier parent of the same
// name has left it, with no teardown to release it. Members that were restored with their parent are
// in recorded pairs, and one that is desired is taken back.
func (v *Inventory) ReleaseRemnants(ctx context.Context, added record.Scope) error {
	if len(added) == 0 {
		return nil
	}
	// A pair with desired objects has been observed, so a list is needed only if that showed others.
	inhabited := added.Clone()
	maps.DeleteFunc(inhabited, func(pair record.Pair, _ sets.Empty) bool { return v.View.Groups[pair].Wanted() })
	for _, ref := range v.View.Undesired() {
		if pair := record.PairOf(ref); added.Has(pair) {
			inhabited.Insert(pair)
		}
	}
	all, err := v.list(ctx, record.Sorted(inhabited))
	if err != nil {
		return err
	}
	cached := v.cachedByPair()
	for _, l := range all {
		for ref, obj := range l.members {
			if v.View.Desired.Has(ref) || v.Marks.Owner.Owns(obj) || v.cameAfterParent(obj) {
				continue
			}
			if _, err := v.Engine.PatchMeta(ctx, obj, v.Marks.Release(ref, obj)); err != nil {
				return fail.On(ref, fmt.Errorf("releasing it, as an earlier parent of this name has left it: %w", err))
			}
			log.FromContext(ctx).Info("An earlier parent's member released", "action", "kept", "object", ref.String())
			delete(l.members, ref)
		}
		v.remember(l, cached[l.Pair])
	}
	return nil
}

// cameAfterParent is for a parent that has lost its record, and has nothing else to show for it. What was made
// in its lifetime is no earlier parent's. The reverse would be wrong, as a backup restores objects in any order.
func (v *Inventory) cameAfterParent(obj client.Object) bool {
	return !v.Parent.Record.Present && obj.GetCreationTimestamp().After(v.Parent.Object.GetCreationTimestamp().Time)
}
