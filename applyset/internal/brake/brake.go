// Package brake slows the writes to a member that never stays as desired. Each write
// wakes the parent through the watch, so such a member would keep it in a hot loop.
package brake

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/applyset/internal/notes"
	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Brake is the state of one set's brakes as of the start of a pass.
type Brake struct {
	notes   *notes.Keeper
	render  cache.Render
	began   time.Time
	streaks map[report.Ref]cache.Streak
}

// New begins a pass. inputs, which may be nil, gives the versions of what else the desired objects were made from.
func New(keeper *notes.Keeper, parent client.Object, desired *members.List, inputs func() map[report.Ref]string, incomplete bool) *Brake {
	hashOf := func(ref report.Ref) uint64 {
		if m := desired.Get(ref); m != nil {
			return m.Hash
		}
		return 0
	}
	h := keeper.Engine.Hasher
	cause := sync.OnceValue(func() uint64 {
		sum := hashOfParent(h, parent)
		if inputs == nil {
			return sum
		}
		for ref, version := range inputs() {
			// Our own writes change the parent and the members.
			if ref != keeper.Marks.Owner.Ref && !desired.IsLocalMember(ref) {
				sum += h.Join(h.Value(ref.String()), h.Value(version))
			}
		}
		return sum
	})
	b := &Brake{notes: keeper, render: cache.Render{HashOf: hashOf, Cause: cause, Incomplete: incomplete}, began: time.Now()}
	b.streaks = keeper.Cache.Streaks(b.began, b.render)
	return b
}

// hashOfParent covers what a user can change, and nothing that we or another tool keep there.
func hashOfParent(h body.Hasher, parent client.Object) uint64 {
	var sum uint64
	for i, section := range []map[string]string{parent.GetLabels(), parent.GetAnnotations()} {
		for key, value := range section {
			if keys.Copyable(key) {
				sum += h.Join(uint64(i), h.Join(h.Value(key), h.Value(value)))
			}
		}
	}
	// The generation will do only if there is nothing else. Some kinds have none, and our annotations raise that of others.
	if _, metadataOnly := parent.(*metav1.PartialObjectMetadata); metadataOnly {
		return h.Join(sum, h.Value(parent.GetGeneration()))
	}
	content, _ := object.Content(parent) // it came from the server
	for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(content, field)
	}
	return h.Join(sum, h.Value(content))
}

// Engaged reports whether a write to m has to wait.
func (b *Brake) Engaged(m *members.Member) bool {
	streak, ok := b.streaks[m.Ref]
	return ok && b.began.Before(streak.NotBefore())
}

// Unexplained reports whether the live object is needed to say why it is engaged.
func (b *Brake) Unexplained(m *members.Member) bool {
	return b.Engaged(m) && b.streaks[m.Ref].Fight == nil
}

// Count notes a write to a member that was known before. Without a watch, no write wakes the parent, so none counts.
func (b *Brake) Count(m *members.Member) {
	if m.Index == nil {
		return
	}
	streak := b.streaks[m.Ref]
	b.notes.Cache.PutStreak(m.Ref, cache.Streak{
		Writes:    streak.Writes + 1,
		Last:      time.Now(),
		Desired:   m.Hash,
		Cause:     b.render.Cause(),
		Steady:    streak.Steady && streak.Desired == m.Hash,
		MidRender: b.render.Incomplete,
	})
}

// Wait returns the entry of a member whose write is put off. live is nil if it is missing or was not read.
func (b *Brake) Wait(ctx context.Context, m *members.Member, live *unstructured.Unstructured) report.Entry {
	streak := b.streaks[m.Ref]
	if streak.Fight == nil {
		streak.Fight = ptr.To(b.notes.Engine.Fight(ctx, m.Form, live))
		b.notes.Cache.PutStreak(m.Ref, streak)
	}
	fight, isDrift := *streak.Fight, streak.Desired == m.Hash
	if live != nil && isDrift {
		readiness := b.notes.Readiness(ctx, m.Ref, live)
		fight.Ready = !readiness.Waiting && readiness.Err == nil
	}
	entry := report.Entry{Ref: m.Ref, Action: report.Throttled, Waiting: true, Fight: &fight}
	entry.RetryAfter = max(time.Until(streak.NotBefore()), time.Millisecond)
	switch {
	case !isDrift:
		entry.Message = fmt.Sprintf("the desired %s differs on each pass", fight.Field)
	case live == nil:
		entry.Message = "something keeps deleting it"
	case fight.Manager == "":
		entry.Message = fmt.Sprintf("something keeps changing %s", fight.Field)
	default:
		entry.Message = fmt.Sprintf("the field manager %q keeps changing %s", fight.Manager, fight.Field)
	}
	entry.Message += ", so its writes are slowed"
	if live != nil {
		e := b.notes.Final(m, live)
		e.Result, e.RecheckAt, e.Outdated = &entry, streak.NotBefore(), !isDrift
		b.notes.Cache.Put(&m.State, e)
	}
	return entry
}
