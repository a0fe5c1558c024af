// Package preview walks through a plan with dry runs, as if every wave became ready.
package preview

import (
	"context"
	"errors"
	"iter"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/step"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// Walk goes through all steps without waiting. Readiness has no part in a preview.
func Walk(ctx context.Context, steps iter.Seq2[int, waves.Step], dryRun waves.Func) (report.Entries, error) {
	var all report.Entries
	for _, next := range steps {
		entries, err := dryRun(ctx, next.Objects)
		if entries == nil {
			return all, errors.Join(err, all.Err())
		}
		for _, entry := range entries {
			if entry.Action == report.Unchanged {
				entry = report.Entry{Ref: entry.Ref, Action: report.Unchanged}
			}
			entry.Wave, entry.RetryAfter = next.Wave, 0
			all = append(all, entry)
		}
	}
	return all, all.Err()
}

// NotUpdated returns the desired objects with the option NoUpdate as their annotation, which is all that a gate can see.
func NotUpdated(desired []client.Object) []client.Object {
	desired = slices.Clone(desired)
	for i, obj := range desired {
		if !object.HasAnnotation(obj, keys.Update) {
			desired[i] = object.Annotated(obj, keys.Update, "false")
		}
	}
	return desired
}

// Prerequisites has the objects that earlier steps of one walk would create.
type Prerequisites struct {
	set     step.Getter
	created sets.Set[report.Ref]
}

// NewPrerequisites begins a walk.
func NewPrerequisites(set step.Getter) *Prerequisites {
	return &Prerequisites{set: set, created: sets.New[report.Ref]()}
}

// Excuse passes each new object whose dry run has failed only for want of an account or role that would be there by then.
func (p *Prerequisites) Excuse(ctx context.Context, objs []client.Object, entries report.Entries) {
	for i, e := range entries {
		if e.Action == report.Created {
			p.created.Insert(e.Ref)
		}
		if e.Action != report.Failed {
			continue
		}
		needed, _ := object.Needs(e.Ref, objs[i])
		if p.created.Has(needed) && fail.Lacks(e.Err, needed.Name) && apierrors.IsNotFound(p.set.Get(ctx, object.Named(e.Ref, "v1"))) {
			message := "not validated, as " + needed.String() + " is yet to be created"
			entries[i] = report.Entry{Ref: e.Ref, Action: report.Created, Message: message}
		}
	}
}
