package applyset

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/inventory"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Set is one parent's set during one pass. Call its methods one at a time.
type Set struct {
	// OnCreate has functions for some of the desired objects. One is called only
	// after a live read has shown its object missing. It may edit obj, which is
	// about to be created, or return false to leave it missing.
	OnCreate map[report.Ref]func(ctx context.Context, obj *unstructured.Unstructured, dryRun bool) (bool, error)
	// Replace is called for a member that cannot be updated, once the desired
	// object is known to be valid as a new one. It may delete live, as
	// prune.Gate.Replace does. With a zero entry, the update's error is reported.
	// After a pending entry, an object that is being adopted joins the set as it is.
	// After one with PutOff, a StatefulSet is applied with its immutable fields as they
	// are live, and Replace is called again once either form of it has changed.
	Replace func(ctx context.Context, desired, live client.Object, dryRun bool) report.Entry
	// Finalizer, if set, is put on the parent by Record, in the same write as the record.
	Finalizer string
	// Annotations are put on the parent in that write too. An empty value removes its key.
	Annotations map[string]string

	tracker *Tracker
	opts    Options
	parts

	// hooking makes the calls of BeforeChange and Replace one at a time.
	hooking sync.Mutex
	// recorded and protected are set once this pass has been through Record and Protect.
	recorded, protected bool
	// unprotected has the failures of a protection that the caller did not ask for, until their members' turn.
	unprotected map[report.Ref]error
	// failed is set once an apply or a protection has failed, which rules out a prune.
	failed bool
}

// Open starts a pass on parent's set. It writes nothing. desired is every object
// that should be in the set, or nil for a teardown; none of them is modified.
// One of a namespaced kind without a namespace gets the parent's.
//
// If the parent has lost its record, Open searches all kinds for the members.
//
// Later writes to the parent update only its metadata in the object given here.
func (t *Tracker) Open(ctx context.Context, parent client.Object, desired []client.Object, opts Options) (*Set, error) {
	s := &Set{tracker: t, opts: opts}
	err := s.open(ctx, parent, desired)
	if err == nil && s.desired.Vanished() {
		err = s.open(ctx, parent, desired) // this time its objects are skipped
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Desired returns the desired objects in their order, each with the namespace
// that it will have. Do not modify them.
func (s *Set) Desired() []client.Object {
	objs := make([]client.Object, len(s.desired.All))
	for i, m := range s.desired.All {
		objs[i] = m.Object
	}
	return objs
}

// Digest returns a digest of all desired objects that is the same in every
// process. It leaves out ignored fields and the values of Secrets.
func (s *Set) Digest() (string, error) { return s.desired.Digest() }

// Record widens the parent's record to cover the desired objects, and completes
// a takeover. It sends nothing if the record covers them already. Apply calls it.
// Set Finalizer to add one in the same write.
//
// A parent that is stale gives report.ErrStale.
func (s *Set) Record(ctx context.Context) error { return s.record(ctx) }

// Past tells what Open has found out about the parent's metadata.
func (s *Set) Past() Past { return Past(s.past.Findings) }

// Protect makes each member as safe as it is meant to be, whether its turn has come or not. It adds the
// desired keep markers, and takes the parent's ownerRef from what must outlive the parent. It leaves
// a paused member alone, and sends nothing if nothing is due. After a failure, nothing is pruned.
//
// Call it after Record. If you do not, the first Apply does, and reports a failure with that member.
func (s *Set) Protect(ctx context.Context) error { return s.protect(ctx).Err() }

// Confirm reads the parent, and gives report.ErrStale if more than its status has changed.
// Give it to a prune.Gate that has a BeforeDelete.
func (s *Set) Confirm(ctx context.Context) error { return s.parent.Reconfirm(ctx) }

// Apply applies some of the desired objects at once, by server-side apply. There
// is one entry for each, in order, and one failure does not stop the others. A
// stale parent gives report.ErrStale and no entries.
func (s *Set) Apply(ctx context.Context, objs []client.Object) (report.Entries, error) {
	return s.run(ctx, objs, decide.Due, false)
}

// Repair is Apply for objects whose turn has not come: it mends drift on those
// that were applied in their current form, and reports the others as held.
//
// A missing object is created again if this process has applied it, or if
// rolledOut says that all were applied once. Store [Set.Digest] to know that.
func (s *Set) Repair(ctx context.Context, objs []client.Object, rolledOut bool) (report.Entries, error) {
	if rolledOut {
		return s.run(ctx, objs, decide.RolledOut, false)
	}
	return s.run(ctx, objs, decide.Held, false)
}

// Preview returns what Apply would do, with a diff for each change. It sends
// only reads and dry runs.
func (s *Set) Preview(ctx context.Context, objs []client.Object) (report.Entries, error) {
	return s.run(ctx, objs, decide.Due, true)
}

// Get fills obj, which names one of the desired objects, with its live state.
// The first call reads it. After that it is cached like the rest, and costs no
// request while it does not change; but a Secret is never cached.
func (s *Set) Get(ctx context.Context, obj client.Object) error {
	m, err := s.desired.Find(obj)
	if err != nil {
		return err
	}
	var live *unstructured.Unstructured
	gvk, err := object.Kind(obj, s.tracker.scheme)
	if err == nil {
		live, err = s.liveAs(ctx, m, gvk)
	}
	if err != nil {
		return fail.On(m.Ref, err)
	}
	if u, ok := obj.(*unstructured.Unstructured); ok {
		live.DeepCopyInto(u)
		return nil
	}
	return fail.On(m.Ref, runtime.DefaultUnstructuredConverter.FromUnstructured(live.DeepCopy().Object, obj))
}

// Body returns what an apply of one of the desired objects would send over live, or for a
// create if live is nil. It is for code that writes beside the applies, as a workloads.Grower does.
func (s *Set) Body(desired client.Object, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	m, err := s.desired.Find(desired)
	if err != nil {
		return nil, err
	}
	form, err := s.desired.FormOf(m)
	if err != nil {
		return nil, err
	}
	return s.engine.Body(form, live), nil
}

// Members lists all members from the server, sorted, and writes nothing. They
// hold only metadata, except for ClusterRoles and those of a takeover that is yet to be done.
func (s *Set) Members(ctx context.Context) ([]client.Object, error) {
	found, err := s.inventory.Members(ctx)
	if err != nil {
		return nil, err
	}
	err = s.takeover.Inherited(ctx, func(ref report.Ref, live *unstructured.Unstructured) error {
		found[ref] = live
		return nil
	})
	if err != nil {
		return nil, err
	}
	return inventory.Sorted(found), nil
}

// Undesired names the members that were last seen to exist and are not desired,
// sorted. It sends no request, so it is for reports, not for deleting.
func (s *Set) Undesired() []report.Ref { return s.view.Undesired() }

// Dropped returns the members that are not desired, sorted and with only
// metadata, for the prune package to delete. It lists them from the server, and
// drops from the parent's record each kind that it finds empty and unwanted. Call
// it again after each round of deletes, as waves.Backward does.
//
// It sends no request if there is no sign of a dropped member, other than a
// Namespace or CRD that a desired object needs: those come back by name alone,
// and the gate leaves them be. Otherwise it fails if a lookup, a list or an apply
// of this pass has failed.
//
// With waves.Backward, prefer [Set.Pruner], which sends fewer lists.
func (s *Set) Dropped(ctx context.Context) ([]client.Object, error) {
	return s.Pruner(nil).Dropped(ctx)
}

// Pruner returns a [Pruner] that deletes with remove, which is usually a prune.Gate's Delete.
func (s *Set) Pruner(remove func(context.Context, []client.Object) (report.Entries, error)) *Pruner {
	return &Pruner{s, s.inventory.Pruner(remove)}
}

// Pruner serves one call of waves.Backward: pass it both methods. Since a Pruner sees
// the deletes, it can go by the watches of [Tracker.Source] in place of most lists.
type Pruner struct {
	set    *Set
	pruner *inventory.Pruner
}

// Dropped is like [Set.Dropped]. A kind still leaves the record only after a live list.
func (p *Pruner) Dropped(ctx context.Context) ([]client.Object, error) {
	if inUse, nothingElse := p.pruner.OnlyInUse(); nothingElse && !p.set.takeover.Pending() && !p.set.opts.Incomplete {
		return inUse, nil
	}
	if err := p.set.mayPrune(ctx); err != nil {
		return nil, err
	}
	return p.pruner.Dropped(ctx)
}

// Delete confirms that the parent is not stale, and hands objs to the function given to [Set.Pruner].
// It holds back, as in use, what a member's old Pods may need, and what its live Pod template goes on naming.
func (p *Pruner) Delete(ctx context.Context, objs []client.Object) (report.Entries, error) {
	return p.pruner.Delete(ctx, objs)
}

// Erase removes the record from the parent, unless that is being deleted, and
// frees what is cached. [Set.Dropped] must have found the set empty. With
// Takeover.Kinds, it leaves a note that those are not to be searched again.
func (s *Set) Erase(ctx context.Context) error {
	if err := s.inventory.CheckEmpty(); err != nil {
		return err
	}
	return s.parent.Erase(ctx, s.takeover.Trace())
}

// FromApplyConfigurations converts apply configurations to desired objects.
func FromApplyConfigurations(configs ...runtime.ApplyConfiguration) ([]client.Object, error) {
	objs := make([]client.Object, len(configs))
	for i, config := range configs {
		content, err := object.Content(config)
		if err != nil {
			return nil, fmt.Errorf("applyset: apply configuration %d: %w", i, err)
		}
		objs[i] = &unstructured.Unstructured{Object: content}
	}
	return objs, nil
}
