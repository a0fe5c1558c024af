package rollout

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/heir"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/progress"
	"github.com/reconcilekit/reconcilekit/internal/step"
	"github.com/reconcilekit/reconcilekit/internal/volumes"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file says when a StatefulSet's claims are looked at: when it differs from the note that the progress has of it.
// The note is not on the StatefulSet, as a webhook may change the Pod template in any write to that.

// notYet is the note of a StatefulSet that is about to be created. It matches none that exists.
const notYet = "new"

// note sums up what decides which claims a StatefulSet has, and how large they should be. It begins with the UID.
func (s statefulSet) note() string {
	first, end := volumes.Ordinals(s.live)
	facts := fmt.Sprint(first, end)
	for _, name := range slices.Sorted(maps.Keys(s.Wanted)) {
		size := s.Wanted[name]
		facts += fmt.Sprintf(" %s=%d", name, size.Value())
	}
	if s.resizes() {
		// Its controller still makes claims of the old size, and changes the status whenever it does.
		facts += " " + s.live.GetResourceVersion()
	}
	sum := sha256.Sum256([]byte(facts))
	return string(s.live.GetUID()) + " " + base64.RawURLEncoding.EncodeToString(sum[:9])
}

// Open gives each StatefulSet its first note, for the caller to store before any apply. It returns entries
// if it has found a replacement of which the parent had lost the record. v is nil if the option is off.
func (v *Volumes) Open(ctx context.Context, p *progress.Progress, erased, incomplete bool) (resumed report.Entries, _ error) {
	if v == nil {
		return nil, nil
	}
	v.progress = p
	desired := sets.New[string]()
	for _, obj := range v.Set.Desired() {
		u, ok := v.updatable(obj)
		if object.GroupKind(u.ref) != object.StatefulSet {
			continue
		}
		desired.Insert(keys.Path(u.ref))
		if !ok {
			continue
		}
		entries, err := v.open(ctx, u, erased)
		resumed = append(resumed, entries...)
		if err != nil {
			return resumed, err
		}
	}
	if !incomplete {
		maps.DeleteFunc(p.Claims, func(path, _ string) bool { return !desired.Has(path) })
	}
	return resumed, nil
}

func (v *Volumes) open(ctx context.Context, u updatable, erased bool) (resumed report.Entries, _ error) {
	note := v.progress.Claims[keys.Path(u.ref)]
	if note == notYet && !erased {
		return nil, nil
	}
	body, err := v.Set.Body(u.desired, nil)
	if err != nil || len(volumes.Names(body)) == 0 {
		return nil, nil // its apply reports an error
	}
	live := object.Named(u.ref, u.version)
	err = v.Set.Get(ctx, live)
	missing := apierrors.IsNotFound(err) || live.GetDeletionTimestamp() != nil
	if err != nil && !missing {
		v.unread = append(v.unread, u.ref)
		return nil, nil // its own step reports that
	}
	if missing || erased {
		last, _, _ := strings.Cut(note, " ")
		resumed, err = v.Grower.Recover(ctx, v.Parent, body, types.UID(last))
		// The right to list claims may come with a Role in this very set, and no resize can have begun without it.
		if err != nil && (resumed != nil || !apierrors.IsForbidden(err)) {
			return resumed, err
		}
	}
	if missing {
		v.setNote(u.ref, notYet)
	} else if note == "" {
		v.takeAsItIs(u.ref, live)
	}
	return resumed, nil
}

// missedByOpen reports whether a StatefulSet that Open could not read turns out to be missing. If it
// were created without its note, it might later be taken as it is, with claims that are too small.
func (v *Volumes) missedByOpen(ctx context.Context, ref report.Ref) bool {
	return slices.Contains(v.unread, ref) && apierrors.IsNotFound(v.Set.Get(ctx, object.Named(ref, "v1")))
}

// takeAsItIs writes a first note without a look at the claims, so that neither an upgrade nor turning the option on grows one.
func (v *Volumes) takeAsItIs(ref report.Ref, live *unstructured.Unstructured) {
	v.setNote(ref, noteAsItIs(live))
}

func noteAsItIs(live *unstructured.Unstructured) string {
	same, _ := volumes.Compare(live, live) // a malformed size is reported by the StatefulSet's own step
	return statefulSet{live: live, Resize: same}.note()
}

func (v *Volumes) setNote(ref report.Ref, note string) {
	if v.progress.Claims == nil {
		v.progress.Claims = map[string]string{}
	}
	v.progress.Claims[keys.Path(ref)] = note
}

// growClaims sends no request while the StatefulSet matches its note.
func (v *Volumes) growClaims(ctx context.Context, set statefulSet) report.Entry {
	if v.progress.Claims[keys.Path(set.ref)] == set.note() {
		return report.Entry{Ref: set.ref, Action: report.Unchanged}
	}
	if !strings.HasPrefix(v.progress.Claims[keys.Path(set.ref)], string(set.live.GetUID())) {
		// It may be a recreate's successor. The gate would do this before a delete, but the garbage collector does not ask.
		if err := heir.TakeNoted(ctx, v.Client, v.Parent.GetUID(), set.live); errors.Is(err, report.ErrStale) {
			return object.Pending(set.ref, "it or a claim has changed, and is looked at again", 250*time.Millisecond)
		} else if err != nil {
			return fail.Entry(set.ref, err)
		}
	}
	entry, _ := v.Grower.GrowClaims(ctx, v.Parent, set.live, set.body, v.options(v.BeforeChange))
	if entry.Err == nil && !entry.Waiting {
		v.setNote(set.ref, set.note())
	}
	return entry
}

// CheckClaims comes after the write. It grows the claims that are too small, and holds each
// StatefulSet that still has one. save stores the progress.
func (v *Volumes) CheckClaims(ctx context.Context, b *step.Batch, save func(context.Context) error) error {
	checked := false
	for i, entry := range b.Entries {
		if object.GroupKind(entry.Ref) != object.StatefulSet || !object.Written(entry.Action) {
			continue
		}
		set, err := v.statefulSet(ctx, b.Objects[i])
		if err != nil {
			b.Entries[i] = fail.Entry(entry.Ref, err)
		} else if len(set.Wanted) > 0 {
			b.Entries[i], checked = v.withClaims(ctx, set, entry), true
		}
		if errors.Is(b.Entries[i].Err, report.ErrStale) {
			return b.Entries[i].Err
		}
	}
	if !checked {
		return nil
	}
	return save(ctx)
}

// withClaims returns the entry of the write, unless the claims are not as they should be.
func (v *Volumes) withClaims(ctx context.Context, set statefulSet, entry report.Entry) report.Entry {
	if v.progress.Claims[keys.Path(set.ref)] == "" && entry.Action == report.Unchanged {
		v.takeAsItIs(set.ref, set.live) // Open could not read it
	}
	before, putOff := v.putOff[set.ref]
	claims := before
	if !before.Waiting {
		claims = v.growClaims(ctx, set)
	}
	if putOff {
		entry.PutOff = before.PutOff
	}
	if claims.Err != nil || claims.Waiting {
		return claims
	}
	if entry.Action == report.Unchanged && (claims.Action.Changed() || before.Action.Changed()) {
		entry.Action = report.Configured
	}
	return entry
}
