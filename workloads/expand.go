package workloads

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/away"
	"github.com/reconcilekit/reconcilekit/internal/claims"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file has the first step of a resize. A volume cannot shrink again, so every write is tried as a dry run before any is made.

func (r *resize) growClaims(ctx context.Context) (report.Entry, error) {
	all, err := claims.Of(ctx, r.Client, r.live)
	if err != nil {
		return report.Entry{}, err
	}
	return r.grow(ctx, all)
}

func (r *resize) grow(ctx context.Context, all []claims.Claim) (report.Entry, error) {
	changing, err := r.plan(ctx, all)
	if err != nil || len(changing) == 0 {
		return unchanged(r.ref), err
	}
	if len(r.To) > 0 {
		if wait, err := r.reread(ctx); err != nil || wait.Waiting {
			return wait, err
		}
		// A replacement that is only put off is no obstacle.
		if wait, err := r.tryReplacement(ctx, r.record(all)); err != nil || wait.Waiting && wait.PutOff == "" {
			return wait, err
		}
	}
	if wait, err := r.tryClaims(ctx, changing); err != nil || wait.Waiting {
		return wait, err
	}
	if wait, err := r.ask(ctx, changing); err != nil || wait.Waiting {
		return wait, err
	}
	// BeforeChange may have taken long, and the StatefulSet may no longer be the one that needs these claims.
	if wait, err := r.reread(ctx); err != nil || wait.Waiting {
		return wait, err
	}
	if err := r.tryParent(ctx, r.record(all)); err != nil {
		return report.Entry{}, err
	}
	for _, c := range changing {
		if err := c.Resize(ctx, r.Client, r.live.GetUID(), r.manager()); err != nil {
			return report.Entry{}, err
		}
	}
	log.FromContext(ctx).Info("Claims resized", "object", r.ref.String(), "claims", len(changing))
	return report.Entry{Ref: r.ref, Action: report.Configured}, nil
}

// plan returns the claims whose requests have to change, each with its new size. It refuses a shrink.
func (r *resize) plan(ctx context.Context, all []claims.Claim) (changing []claims.Claim, _ error) {
	for _, name := range slices.Sorted(maps.Keys(r.To)) {
		if r.shrinks(name) && !slices.ContainsFunc(all, func(c claims.Claim) bool { return c.Template == name }) {
			return nil, r.refuseShrink(name, r.From[name]) // its claims may be about to be made
		}
	}
	for _, c := range all {
		size, wanted := r.Wanted[c.Template]
		c.Size = size
		// The server resizes only a bound claim, and one that has no Pod may never be bound.
		if !wanted || !c.IsBound() && !c.InUse {
			continue
		}
		if c.TooSmall() {
			changing = append(changing, c)
		} else if r.asksTooMuch(c) {
			// The server lets a request fall, as long as it stays above what the volume has.
			if err := c.Resize(ctx, client.NewDryRunClient(r.Client), r.live.GetUID(), r.manager()); fail.IsValidationFailure(err) {
				return nil, r.refuseShrink(c.Template, *c.Request())
			} else if err != nil {
				return nil, err
			}
			changing = append(changing, c)
		}
	}
	return changing, nil
}

func (r *resize) shrinks(template string) bool {
	to, changes := r.To[template]
	return changes && to.Cmp(r.From[template]) < 0
}

// asksTooMuch is false for a claim that somebody else has made larger than its template.
func (r *resize) asksTooMuch(c claims.Claim) bool {
	_, changes := r.To[c.Template]
	raisedByUs := c.Annotations[keys.Requested] == claims.RequestNote(r.live.GetUID(), c.Request())
	return c.Request().Cmp(c.Size) > 0 && (r.shrinks(c.Template) || changes && raisedByUs)
}

func (r *resize) refuseShrink(template string, from resource.Quantity) error {
	to := r.To[template]
	return fail.Permanent(r.ref, "claim template %s %w from %s to %s", template, ErrShrink, &from, &to)
}

func (r *resize) tryClaims(ctx context.Context, changing []claims.Claim) (report.Entry, error) {
	dry := client.NewDryRunClient(r.Client)
	for _, c := range changing {
		if !c.IsBound() {
			wait := object.Pending(r.ref, "its volumes grow once PersistentVolumeClaim "+c.Name+" is bound", 10*time.Second)
			if len(r.To) > 0 {
				wait.PutOff = "its claims have yet to grow"
			}
			return wait, nil
		}
		if err := c.Resize(ctx, dry, r.live.GetUID(), r.manager()); err != nil {
			return report.Entry{}, err
		}
	}
	// Each dry run above was checked against the quota alone, so try their sum too. Ignore other
	// refusals of the sum, such as a LimitRange's: no real claim will be that large.
	for _, total := range claims.Totals(changing) {
		if err := total.Resize(ctx, dry, r.live.GetUID(), r.manager()); fail.IsOverQuota(err) {
			return report.Entry{}, fmt.Errorf("its volumes cannot all grow: %w", errors.Unwrap(err))
		}
	}
	return report.Entry{}, nil
}

// tryParent makes sure that the parent is not stale, and has room for the record if one is going to be needed.
func (r *resize) tryParent(ctx context.Context, saved away.Record) error {
	if _, err := direct.Confirm(ctx, r.parents(), r.parent); err != nil || len(r.To) == 0 {
		return err
	}
	record, err := saved.Encode()
	if err != nil {
		return err
	}
	change := patch.Meta{Annotations: map[string]*string{keys.Resize(r.Set): &record}}
	return patch.Send(ctx, client.NewDryRunClient(r.parents()), object.Shallow(r.parent), change)
}
