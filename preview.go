package reconcilekit

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

func (p *pass) preview(ctx context.Context) (report.Entries, error) {
	entries, err := walk(ctx, slices.All(p.plan.Steps()), growth{p}.previewing(p.restarts.previewing(supposingNeeds(p.set))))
	if err != nil || p.opts.Incomplete {
		return entries, err
	}
	pruned, err := p.previewPrune(ctx)
	if p.opts.PruneFirst {
		return append(pruned, entries...), err
	}
	return append(entries, pruned...), err
}

func (p *pass) previewPrune(ctx context.Context) (report.Entries, error) {
	gate := p.gate()
	var err error
	if gate.Live, err = p.set.Members(ctx); err != nil {
		return nil, err
	}
	dropped, err := prune.Diff(p.members.Scheme(), gate.Desired, gate.Live)
	if err == nil {
		_, err = p.findVolumes(ctx, dropped)
	}
	if err != nil {
		return nil, err
	}
	gate.Live, dropped = p.withMarks(gate.Live), p.withMarks(dropped)
	plan, err := waves.SortLive(p.members.Scheme(), dropped, p.liveOrder())
	if err != nil {
		return nil, err
	}
	return walk(ctx, slices.Backward(plan.Steps()), gate.Preview)
}

// walk goes through all steps without waiting. Readiness has no part in a preview.
func walk(ctx context.Context, steps iter.Seq2[int, waves.Step], preview waves.Func) (report.Entries, error) {
	var all report.Entries
	for _, step := range steps {
		entries, err := preview(ctx, step.Objects)
		if entries == nil {
			return all, errors.Join(err, all.Err())
		}
		for _, entry := range entries {
			if entry.Action == report.Unchanged {
				entry = report.Entry{Ref: entry.Ref, Action: report.Unchanged}
			}
			entry.Wave, entry.RetryAfter = step.Wave, 0
			all = append(all, entry)
		}
	}
	return all, all.Err()
}

// supposingNeeds is set.Preview, but passes a new object whose dry run fails only for
// want of an account or role that an earlier step would create.
func supposingNeeds(set *applyset.Set) waves.Func {
	created := map[report.Ref]bool{}
	return func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		entries, err := set.Preview(ctx, objs)
		if entries == nil {
			return nil, err
		}
		for i, e := range entries {
			if created[e.Ref] = e.Action == report.Created; e.Action != report.Failed {
				continue
			}
			needed, _ := object.Needs(e.Ref, objs[i])
			if !created[needed] || !strings.Contains(e.Err.Error(), strconv.Quote(needed.Name)+" not found") {
				continue
			}
			if live, err := readMember(ctx, set, e.Ref, "v1"); err == nil && live == nil {
				entries[i] = report.Entry{Ref: e.Ref, Action: report.Created, Message: "not validated, as " + needed.String() + " is yet to be created"}
			}
		}
		return entries, entries.Err()
	}
}
