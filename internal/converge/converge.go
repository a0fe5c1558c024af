// Package converge brings one object to its desired form. It observes the live object, has
// package decide pick a step, and carries that out, until nothing is left to do.
//
// It knows nothing of sets, records or watches. It needs only a [Server] and a field manager's name:
//
//	engine := &converge.Engine{Server: converge.ForClient(c), Manager: "shop", Hasher: body.NewHasher()}
//	form, err := engine.Prepare(ref, gvk, desired, nil)
//	outcome, err := engine.Run(ctx, converge.Request{Form: form})
package converge

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/consent"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
)

// Engine has what is the same for many objects. It is safe for concurrent use.
type Engine struct {
	Server Server
	// Manager is the field manager that applies.
	Manager string
	Hasher  body.Hasher
	// Earlier are other field managers whose fields become ours.
	Earlier []string
	// KeepPodTemplates leaves their fields in a Pod template until that changes anyway.
	KeepPodTemplates bool
	// ExactPodTemplates removes what other managers have added to a Pod template.
	ExactPodTemplates bool
	// NoUpdate leaves the content of existing objects alone, unless they ask for updates.
	NoUpdate bool
	// NoForce makes a conflict with another field manager an error.
	NoForce bool
	Owner   Owner
	IDLabel IDLabel
	// Marks may be nil.
	Marks Marks
	// BeforeWrite, if set, comes before each write, and before each hook that may write. Its error stops that.
	BeforeWrite func(context.Context) error
	// BeforeChange, if set, can put off a change to an object that exists.
	BeforeChange consent.Func
}

// Request is one object to converge. Only Form is required.
type Request struct {
	Form *Form
	Turn decide.Turn
	// DryRun turns each write into a dry run, and has the outcome say what would change.
	DryRun bool
	// ReadFirst rules out a write before the object was read. Throttled rules out any.
	ReadFirst, Throttled bool
	Known                Known
	// SameRevision is a second value of the revision annotation that calls for no replacement.
	SameRevision string
	// Live is the object, if the caller has just read it.
	Live *unstructured.Unstructured

	// Claim is asked about each reading of the object. Without it, any object may be written to.
	Claim func(ctx context.Context, live *unstructured.Unstructured) Claim
	// BeforeUpdate can refuse to have next applied over live.
	BeforeUpdate func(ctx context.Context, live, next *unstructured.Unstructured) error
	// OnCreate is called once a read has shown the object missing. It may edit obj, or return false to leave it missing.
	OnCreate func(ctx context.Context, obj *unstructured.Unstructured, dryRun bool) (bool, error)
	// Replace may delete an object that no update can reach. If its entry has no action, the server's refusal stands.
	// If its entry has PutOff, the rest of a StatefulSet is applied.
	Replace func(ctx context.Context, desired, live client.Object, dryRun bool) report.Entry
}

// Known is what the caller remembers of the object. It only saves requests.
type Known struct {
	decide.Cached
	UID     types.UID
	Version string
	// ServerDrift is [Outcome.Drift] from when this very desired object was applied to that UID.
	ServerDrift uint64
}

// Claim says on what terms an object that exists may be written to.
type Claim struct {
	// Refusal is why it may not.
	Refusal error
	// FormerOwner, if set, is an owner whose reference has to go first.
	FormerOwner report.Ref
}

// State says how far a run has come.
type State int

// The states.
const (
	// Reported means that the entry says it all. It comes from a hook or a dry run.
	Reported State = iota
	// Unread means that what the caller knows still holds.
	Unread
	// Settled means that Live is as desired.
	Settled
	// NotStored means that Live is as desired, but the client has sent only dry runs.
	NotStored
	// Waiting means that nothing can be done for now. Live is nil if it is missing or unread.
	Waiting
	// LeftMissing means that OnCreate has said so.
	LeftMissing
	// Joined means that Live has got its marks, and is yet to be changed.
	Joined
)

// Outcome is what a run has done. With an error, State and Live mean nothing.
type Outcome struct {
	State State
	// Reason is why it waits.
	Reason decide.Reason
	// Entry has the action and the diff. It says nothing of readiness.
	Entry report.Entry
	Live  *unstructured.Unstructured
	// Drift sums up how Live differs from what was applied. That is the server's work, which another apply would not change.
	Drift uint64
	// Replaced is the object that Replace has deleted.
	Replaced *unstructured.Unstructured
	// MayBeMarked means that a write with the marks has, or may have, been stored.
	MayBeMarked bool
	// Raced means that the object has changed under the run, so that what the caller knew is out of date.
	Raced bool
}

// Run takes the object as far as it can go now, and reads it only when it must.
func (e *Engine) Run(ctx context.Context, req Request) (Outcome, error) {
	t := e.newTask(req)
	err := t.run(ctx)
	return t.conclude(ctx, err), err
}

// Examine returns the first decision about req.Live, and the [Outcome.Drift] if that is to do nothing. It sends no request.
func (e *Engine) Examine(ctx context.Context, req Request) (first decide.Decision, drift uint64) {
	t := e.newTask(req)
	t.observe(ctx, req.Live)
	if e.Refresh(req.Form) != nil {
		return decide.Decision{Step: decide.Refuse, Reason: decide.Unusable}, 0
	}
	first = decide.Next(t.facts())
	return first, t.drift.Sum
}

// PatchMeta changes the metadata of that version of the object, under the manager whose fields the next apply takes over.
func (e *Engine) PatchMeta(
	ctx context.Context, live client.Object, change patch.Meta, opts ...client.PatchOption,
) (*unstructured.Unstructured, error) {
	data, err := change.Body(live)
	if err != nil {
		return nil, err
	}
	if err := e.beforeWrite(ctx); err != nil {
		return nil, err
	}
	return e.Server.Patch(ctx, live, client.RawPatch(types.MergePatchType, data), append(opts, e.patchManager())...)
}

func (e *Engine) patchManager() client.FieldOwner { return client.FieldOwner(direct.Marker(e.Manager)) }

func (e *Engine) beforeWrite(ctx context.Context) error {
	if e.BeforeWrite == nil {
		return nil
	}
	return e.BeforeWrite(ctx)
}

// Updates reports whether the content of an existing object follows the desired one.
func (e *Engine) Updates(desired client.Object) bool {
	update, _ := object.Flag(desired, keys.Update, !e.NoUpdate) // Prepare reports a bad value
	return update
}

// Folded returns the managers whose fields an apply takes over. Our own patches are among them.
func (e *Engine) Folded() []string { return append(slices.Clip(e.Earlier), direct.Marker(e.Manager)) }

func (e *Engine) canFold(live *unstructured.Unstructured) bool {
	return fields.CanFold(live.Object, e.Folded(), e.Manager)
}

// Predictable reports whether the next body for live can be made without reading it again.
func (e *Engine) Predictable(live *unstructured.Unstructured) bool {
	return !e.canFold(live) && !e.hasLeftovers(live) && e.Owner.Predictable(live) && !e.IDLabel.In(live.Object)
}
