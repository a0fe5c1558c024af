package applyset

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/applyset/internal/decide"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// brake slows the writes to a member that never stays as desired. Each write wakes
// the parent through the watch, so such a member would keep it in a hot loop.
type brake struct{ *task }

func (b brake) engaged() bool {
	streak, ok := b.streaks[b.Ref]
	return ok && !b.dryRun && b.began.Before(streak.NotBefore())
}

// unexplained reports whether the live object is needed to say why it is engaged.
func (b brake) unexplained() bool { return b.engaged() && b.streaks[b.Ref].Fight == nil }

// count notes a write. A first creation is none of a streak.
func (b brake) count(entry report.Entry, known bool) {
	if b.dryRun || b.index == nil || !known || !entry.Action.Changed() || entry.Action == report.Deleted {
		return
	}
	streak := b.streaks[b.Ref]
	streak.Writes++
	streak.Steady = streak.Steady && streak.Desired == b.hash
	streak.Last, streak.Desired, streak.Generation, streak.Fight = time.Now(), b.hash, b.parent.obj.GetGeneration(), nil
	b.cache.PutStreak(b.Ref, streak)
}

// wait returns the entry of a member whose write is put off.
func (b brake) wait(ctx context.Context) report.Entry {
	streak := b.streaks[b.Ref]
	if streak.Fight == nil {
		streak.Fight = b.investigate(ctx)
		b.cache.PutStreak(b.Ref, streak)
	}
	entry := report.Entry{Ref: b.Ref, Action: report.Throttled, Waiting: true, Fight: streak.Fight,
		RetryAfter: max(time.Until(streak.NotBefore()), time.Millisecond)}
	switch fight := streak.Fight; {
	case streak.Desired != b.hash:
		entry.Message = fmt.Sprintf("the desired %s differs on each pass", fight.Field)
	case b.live == nil:
		entry.Message = "something keeps deleting it"
	case fight.Manager == "":
		entry.Message = fmt.Sprintf("something keeps changing %s", fight.Field)
	default:
		entry.Message = fmt.Sprintf("the field manager %q keeps changing %s", fight.Manager, fight.Field)
	}
	entry.Message += ", so its writes are slowed"
	if b.state == decide.Present {
		e := b.final(b.live)
		e.Result, e.RecheckAt, e.Outdated = &entry, streak.NotBefore(), streak.Desired != b.hash
		b.cache.Put(&b.State, e)
	}
	return entry
}

var conflictWith = regexp.MustCompile(`^conflict with "((?:[^"\\]|\\.)*)"`)

// investigate asks the server what an apply would change, and whose field that is.
func (b brake) investigate(ctx context.Context) *report.Fight {
	fight := &report.Fight{Field: "object"}
	if b.live == nil {
		return fight
	}
	after, err := previewer(b).dryApply(ctx, b.marks.body(b.member, b.live), false)
	cause, _ := apierrors.StatusCause(err, metav1.CauseTypeFieldManagerConflict)
	if match := conflictWith.FindStringSubmatch(cause.Message); match != nil {
		return &report.Fight{Field: object.Clip(strings.TrimPrefix(cause.Field, "."), 200), Manager: match[1]}
	}
	if err != nil {
		return fight
	}
	// A field that was removed has no manager.
	if paths := fields.DiffPaths(diff(b.member, b.live.Object, after.Object)); len(paths) > 0 {
		fight.Field = object.Clip(paths[0][len("~ "):], 200)
	}
	return fight
}
