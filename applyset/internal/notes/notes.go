// Package notes turns what the engine has found into entries of the cache, and those back into what the engine need not find out.
package notes

import (
	"context"
	"hash/crc32"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/cache"
	"github.com/reconcilekit/reconcilekit/applyset/internal/marks"
	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Ready judges an applied object.
type Ready = func(ctx context.Context, live *unstructured.Unstructured) (report.Status, error)

// Keeper keeps the notes of one set.
type Keeper struct {
	Engine *converge.Engine
	Marks  *marks.Set
	Cache  *cache.Set
	// Ready may be nil, which finds all ready.
	Ready Ready
	// Verify comes before Ready, for the members that it has.
	Verify map[report.Ref]func(live *unstructured.Unstructured) error
	// ReplacePolicy stands for the options under which a replacement is put off.
	ReplacePolicy string
}

// readyFor returns all that judges one member.
func (k *Keeper) readyFor(ref report.Ref) Ready {
	verify := k.Verify[ref]
	if verify == nil {
		return k.Ready
	}
	return func(ctx context.Context, live *unstructured.Unstructured) (report.Status, error) {
		if err := verify(live); err != nil || k.Ready == nil {
			return report.Status{Done: err == nil}, err
		}
		return k.Ready(ctx, live)
	}
}

// Known returns what the cache says of m. Without m's form, it does not tell that the desired object has changed.
func (k *Keeper) Known(m *members.Member, hasOnCreate bool) converge.Known {
	known, e := converge.Known{Cached: decide.Cached{Exists: m.Exists}}, m.Cached
	if e == nil {
		return known
	}
	known.UID, known.Version = e.UID, e.Version
	switch {
	case e.Desired == m.Hash:
		known.Applied, known.ServerDrift = !e.Outdated, e.ServerDrift
		// OnCreate left it missing, and has no say any more.
		due := e.Version == "" && m.Ownership == decide.Member && !hasOnCreate
		due = due || e.LacksIDLabel && k.Engine.IDLabel.Sent()
		due = due || e.Result != nil && e.Result.PutOff != "" && e.PutOffUnder != k.replacePolicy()
		known.Unchanged = m.Fresh && e.Final && !due && (e.RecheckAt.IsZero() || time.Now().Before(e.RecheckAt))
	case m.Fresh && e.Member && m.Ownership == decide.Member && m.Form != nil:
		known.DesiredChanged = true
		known.NewDigest = e.Applied != m.Form.Digest || m.GVK.GroupKind() == object.Secret
		mayHaveAdditions := k.Engine.ExactPodTemplates && !e.Exact
		// If the parent's ID label is all that is new, a read shows that there is nothing to write.
		known.BodyKnown = e.Final && e.Writable && !mayHaveAdditions && k.needsNoRead(m.Form, e.Traits) &&
			(known.NewDigest || !m.Form.LacksIDLabel)
	}
	return known
}

// needsNoRead reports whether f can be applied to an object of which only those traits are known.
func (k *Keeper) needsNoRead(f *converge.Form, live inplace.Traits) bool {
	gk, owner := f.GVK.GroupKind(), k.Engine.Owner
	if len(f.Ignored) > 0 || owner.Refer && owner.If == nil || gk == object.Namespace || len(k.Engine.Earlier) > 0 {
		return false
	}
	traits := inplace.TraitsOf(f.Content, gk)
	return object.Annotation(f.Object, keys.Revision) == "" && !live.MayLinger(traits) && !live.SelectsOthers(traits)
}

// ProtectedAs returns the value for cache.Entry.Protected.
func (k *Keeper) ProtectedAs(m *members.Member, live client.Object) uint64 {
	return k.Marks.ProtectedAs(k.Engine.Hasher, m.Ref, m.Object, live)
}

// Final returns an entry that says that nothing more is to be done about this version. live may be nil.
func (k *Keeper) Final(m *members.Member, live *unstructured.Unstructured) *cache.Entry {
	e := &cache.Entry{}
	if live != nil {
		e = k.Marks.Entry(live, m.Index)
		e.Member, e.Protected = k.Marks.Has(m.Ref, live), k.ProtectedAs(m, live)
		if e.Watch != 0 && m.Ownership == decide.Member {
			m.Index.Expect(live, false, time.Now())
		}
		if m.Cached != nil && m.Cached.Live != nil {
			e.Live = live.DeepCopy() // a readiness check may edit what it is given
		}
	}
	if m.Ownership != decide.Member {
		e.Watch = m.Index.ID()
	}
	e.Desired, e.Applied, e.Final, e.LacksIDLabel = m.Hash, m.Form.Digest, true, m.Form.LacksIDLabel
	return e
}

// Remember caches a result that holds until the object or the desired object changes.
func (k *Keeper) Remember(m *members.Member, live *unstructured.Unstructured, result report.Entry) report.Entry {
	e := k.Final(m, live)
	e.Result = &result
	e.Outdated = live != nil && object.Annotation(live, keys.Applied) != m.Form.Digest && m.Ownership == decide.Member
	k.Cache.Put(&m.State, e)
	return result
}

// Seen caches a member that is not known to be as desired.
func (k *Keeper) Seen(m *members.Member, live *unstructured.Unstructured) {
	e := k.Marks.Entry(live, m.Index)
	e.Protected = k.ProtectedAs(m, live)
	k.Cache.Put(&m.State, e)
}

// Settled caches that live is as desired, and returns its readiness.
func (k *Keeper) Settled(ctx context.Context, m *members.Member, live *unstructured.Unstructured, serverDrift uint64) report.Entry {
	e := k.Final(m, live)
	e.ServerDrift, e.Writable = serverDrift, e.Member && k.Engine.Predictable(live)
	e.Traits, e.Exact = inplace.TraitsOf(live.Object, m.GVK.GroupKind()), k.Engine.ExactPodTemplates
	Judge(ctx, k.readyFor(m.Ref), m.Ref, live, e)
	// The time is never extended, as the server's clock may be far ahead of ours.
	if old := m.Cached; old != nil && old.UID == e.UID && old.ProvisionalUntil != nil && e.ProvisionalUntil != nil {
		e.ProvisionalUntil = old.ProvisionalUntil
	}
	k.Cache.Put(&m.State, e)
	return Result(m.Ref, e)
}

// PutOff comes after Settled if the engine's entry says that a replacement waits. It returns the result with that added.
func (k *Keeper) PutOff(m *members.Member, reported report.Entry) report.Entry {
	e := *m.Cached
	result := report.Entry{Ref: m.Ref, Action: report.Unchanged}
	if e.Result != nil {
		result = *e.Result
	}
	result.PutOff = reported.PutOff
	if reported.Waiting {
		result.Waiting, result.Message = true, reported.Message
	}
	e.Result, e.Writable, e.PutOffUnder = &result, false, k.replacePolicy()
	k.Cache.Put(&m.State, &e)
	return Result(m.Ref, &e)
}

// replacePolicy is short, as each member's entry has room for it.
func (k *Keeper) replacePolicy() uint32 { return crc32.ChecksumIEEE([]byte(k.ReplacePolicy)) }

// Readiness is Settled for an object that must not be taken for as desired later on. It caches nothing.
func (k *Keeper) Readiness(ctx context.Context, ref report.Ref, live *unstructured.Unstructured) report.Entry {
	var e cache.Entry
	Judge(ctx, k.readyFor(ref), ref, live.DeepCopy(), &e)
	return Result(ref, &e)
}

// NoteWrites caches what a run has done on its way, whatever became of it.
func (k *Keeper) NoteWrites(m *members.Member, out converge.Outcome) {
	if old := out.Replaced; old != nil {
		k.Cache.Put(&m.State, &cache.Entry{
			UID: old.GetUID(), Version: old.GetResourceVersion(), Member: true, Desired: m.Hash, Applied: m.Form.Digest,
		})
	}
	// With this entry, dropping the object leads to a list, even if no watch tells of it.
	if out.MayBeMarked && (m.Cached == nil || !m.Cached.Member) {
		k.Cache.Put(&m.State, &cache.Entry{Member: true})
	}
	m.Fresh = m.Fresh && !out.Raced
}

// Judge runs the caller's check, which may edit live, and puts its answer in e.
func Judge(ctx context.Context, ready Ready, ref report.Ref, live *unstructured.Unstructured, e *cache.Entry) {
	if ready == nil {
		return
	}
	status, err := ready(ctx, live)
	if err != nil || !status.Done {
		e.Result = &report.Entry{Ref: ref, Action: report.Unchanged, Waiting: err == nil, Message: status.Message, Err: fail.On(ref, err)}
	} else if status.Provisional > 0 {
		e.ProvisionalUntil = ptr.To(time.Now().Add(status.Provisional))
	}
	if status.RetryAfter > 0 || err != nil && !report.IsPermanent(err) {
		e.RecheckAt = time.Now().Add(status.RetryAfter)
	}
}

// Result returns the result that e holds.
func Result(ref report.Ref, e *cache.Entry) report.Entry {
	entry := report.Entry{Ref: ref, Action: report.Unchanged}
	if e.Result != nil {
		entry = *e.Result
	}
	if !e.RecheckAt.IsZero() {
		entry.RetryAfter = max(time.Until(e.RecheckAt), time.Millisecond)
	}
	if e.ProvisionalUntil != nil {
		entry.Provisional = max(time.Until(*e.ProvisionalUntil), 0)
	}
	return entry
}
