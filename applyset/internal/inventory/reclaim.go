package inventory

import (
	"context"
	"fmt"

	k8sfields "k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/parallel"
	"github.com/reconcilekit/reconcilekit/report"
)

// reclaim adds to the lists each dropped member that was stripped of its marker,
// as by kubectl replace, and marks it again. Only its cached UID can tell it
// from a stranger. A released object still has its marker.
func (v *Inventory) reclaim(ctx context.Context, all []*listing, cached map[record.Pair]map[report.Ref]*cache.Entry) error {
	parallel.Each(v.View.Concurrency, all, func(l *listing) {
		missing := map[string]types.UID{}
		for ref, e := range cached[l.Pair] {
			if l.members[ref] == nil && !e.Deleted {
				missing[ref.Name] = e.UID
			}
		}
		l.err = nil
		if len(missing) > 0 && l.version != "" {
			l.err = v.reclaimIn(ctx, l, missing)
		}
	})
	var failures report.Entries
	for _, l := range all {
		failures = append(failures, report.Entry{Err: l.err})
	}
	return failures.Err()
}

// reclaimIn takes one list, since most of the missing were simply deleted and a read for each would double a prune.
func (v *Inventory) reclaimIn(ctx context.Context, l *listing, uids map[string]types.UID) error {
	var stripped []client.Object
	consider := func(obj client.Object) {
		if uids[obj.GetName()] == obj.GetUID() && keys.ReadMarker(obj).Set == "" {
			stripped = append(stripped, obj)
		}
	}
	for _, obj := range l.unproven {
		consider(obj)
	}
	unlabelled := kube.Query{Kind: l.Kind.WithVersion(""), Namespace: l.Namespace}
	unlabelled.Options.LabelSelector = "!" + keys.PartOf
	if len(uids) == 1 {
		for name := range uids {
			unlabelled.Options.FieldSelector = k8sfields.OneTermEqualSelector("metadata.name", name).String()
		}
	}
	if _, err := v.View.API.List(ctx, unlabelled, consider); err != nil {
		return fail.On(v.Parent.Ref, fmt.Errorf("listing %s: %w", l.Pair, err))
	}
	for _, obj := range stripped {
		ref := object.RefOf(l.Kind, obj)
		live, err := v.Engine.PatchMeta(ctx, obj, v.Marks.Membership(ref))
		if err != nil {
			return fail.On(ref, err)
		}
		l.members[ref] = live
	}
	return nil
}
