// Package step combines the functions that apply or delete the objects of one step.
package step

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/report"
)

// Func is a waves.Func.
type Func = func(ctx context.Context, objs []client.Object) (report.Entries, error)

// Unless returns apply, but for the objects for which first returns an entry of its own.
func Unless(first func(context.Context, client.Object) report.Entry, apply Func) Func {
	return func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		entries := make(report.Entries, len(objs))
		var rest []client.Object
		for i, obj := range objs {
			if entries[i] = first(ctx, obj); errors.Is(entries[i].Err, report.ErrStale) {
				return nil, entries[i].Err
			} else if entries[i].Action == "" {
				rest = append(rest, obj)
			}
		}
		applied, err := apply(ctx, rest)
		if len(applied) != len(rest) || err != nil && applied.Err() == nil {
			return nil, err
		}
		for i := range entries {
			if entries[i].Action == "" {
				entries[i], applied = applied[0], applied[1:]
			}
		}
		return entries, entries.Err()
	}
}
