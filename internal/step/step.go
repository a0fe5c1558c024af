// Package step takes the objects of one step of a plan through several functions, each of which may answer for some of them.
package step

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/report"
)

// Func is a waves.Func.
type Func = func(ctx context.Context, objs []client.Object) (report.Entries, error)

// Interceptor returns an object's entry, or false to leave the object to the functions after it.
type Interceptor = func(ctx context.Context, obj client.Object) (report.Entry, bool)

// Getter fills in the live state of a desired object, as an applyset.Set does.
type Getter interface {
	Get(ctx context.Context, obj client.Object) error
}

// Batch is some objects, and the entries that they have so far.
type Batch struct {
	Objects []client.Object
	// Entries has one for each object once Complete has succeeded.
	Entries report.Entries
	// answered has the entries from interceptors, by the object's position.
	answered map[int]report.Entry
}

// NewBatch returns one in which no object has an entry.
func NewBatch(objs []client.Object) *Batch { return &Batch{Objects: objs} }

// Intercept asks about each object that has no entry yet. It fails only for a stale parent.
func (b *Batch) Intercept(ctx context.Context, intercept Interceptor) error {
	for i, obj := range b.Objects {
		if _, done := b.answered[i]; done {
			continue
		}
		entry, answered := intercept(ctx, obj)
		if !answered {
			continue
		}
		if errors.Is(entry.Err, report.ErrStale) {
			return entry.Err
		}
		if b.answered == nil {
			b.answered = map[int]report.Entry{}
		}
		b.answered[i] = entry
	}
	return nil
}

// Complete hands the objects without an entry to do. It fails only if do has, with an error that is no object's.
func (b *Batch) Complete(ctx context.Context, do Func) error {
	rest := b.Objects
	if len(b.answered) > 0 {
		rest = nil
		for i, obj := range b.Objects {
			if _, done := b.answered[i]; !done {
				rest = append(rest, obj)
			}
		}
	}
	entries, err := do(ctx, rest)
	if err != nil && entries.Err() == nil {
		return err
	}
	if len(entries) != len(rest) {
		return errors.Join(err, fmt.Errorf("the function returned %d entries for %d objects", len(entries), len(rest)))
	}
	for _, i := range slices.Sorted(maps.Keys(b.answered)) {
		entries = slices.Insert(entries, i, b.answered[i])
	}
	b.Entries = entries
	return nil
}

// Result returns what a [Func] does. err is what has ended the batch, if anything has.
func (b *Batch) Result(err error) (report.Entries, error) {
	if err != nil {
		return nil, err
	}
	return b.Entries, b.Entries.Err()
}
