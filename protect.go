package reconcilekit

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// protectAnyway protects the members in a pass that applies nothing. If the desired list was refused as
// a whole, it goes by those objects that have a keep marker.
func (p *pass) protectAnyway(ctx context.Context) error {
	if p.set != nil {
		return p.set.Protect(ctx)
	}
	kept := map[report.Ref]client.Object{}
	for _, obj := range p.local.take(p.given) {
		if ref, _, err := object.Identify(obj, p.members.Scheme()); err == nil && keys.MayBeKept(obj) {
			ref.Namespace = cmp.Or(ref.Namespace, p.ref.Namespace)
			kept[ref] = obj
		}
	}
	if len(kept) == 0 && !p.opts.Collect || !object.HasAnnotation(p.parent, keys.OnParent("set", p.setName)) || p.parent.GetDeletionTimestamp() != nil {
		return nil
	}
	opts := p.applyOptions()
	opts.IgnoreFields, opts.Takeover = nil, applyset.Takeover{} // they play no part, and may be what was refused
	set, err := p.tracker.Open(ctx, p.parent, slices.Collect(maps.Values(kept)), opts)
	if err != nil {
		return nil // the parent itself is at fault, which the first error has said
	}
	return set.Protect(ctx)
}
