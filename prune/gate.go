package prune

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// concurrency bounds the deletes and releases in flight.
const concurrency = 16

// Gate judges and deletes. Use it in place of [Run] to delete a few objects at
// a time, in an order of your own. Otherwise prefer [Owned].
type Gate struct {
	// Client talks to the cluster of the children.
	Client client.Client
	// Parent is what a kept object is released from.
	Parent client.Object
	// Remote says that Parent is in another cluster, so no Namespace here holds it.
	Remote bool
	// Desired are never deleted, and nor are the Namespaces and CRDs that they need.
	Desired []client.Object
	// Live are the children that exist, those of later calls included. A Namespace
	// is only known to hold a child if that is listed here.
	Live []client.Object
	// Teardown selects the keep policies for a teardown, and needs no Desired. It
	// is implied if the parent is being deleted.
	Teardown bool
	Options  Options
	// Confirm, if set, runs after the last BeforeDelete and before the first delete or release. An error
	// stops them. Use it to make sure that the parent has not changed meanwhile, as applyset's Set.Confirm does.
	Confirm func(context.Context) error

	// doubtsRollouts is for a caller who knows the workloads from a cache. After a change that was taken
	// back, a cached one looks as desired and ready, while the live one still needs what is to go.
	doubtsRollouts bool
}

// Delete deletes, or releases, objs as they were read from the cluster. One
// failure does not stop the others. There is one entry for each object, in order.
// One that waits, for a terminating object say, asks for a requeue.
func (g *Gate) Delete(ctx context.Context, objs []client.Object) (report.Entries, error) {
	return g.run(ctx, objs, false)
}

// Preview returns what Delete would do, assuming that the rest of Live is deleted
// first. It writes nothing.
func (g *Gate) Preview(ctx context.Context, objs []client.Object) (report.Entries, error) {
	return g.run(ctx, objs, true)
}

// Replace deletes a desired object so that it can be created anew. It refuses a
// Namespace, a CRD, a PersistentVolumeClaim, a PersistentVolume that has a claim and
// anything with a keep marker; the last two stay children, but lose their native
// ownerRef. If the Pods are to be left running, it refuses a workload whose successor in
// Desired would not select them. It puts off such a StatefulSet, with a pending entry that has
// PutOff, while its successor might replace Pods unasked. Claims that it owns, and that
// have no Pod, pass to that successor when a Gate deletes it in turn. With dryRun it writes nothing.
func (g *Gate) Replace(ctx context.Context, live client.Object, dryRun bool) report.Entry {
	found, err := identify(g.Client.Scheme(), []client.Object{live})
	if err != nil {
		return report.Entry{Action: report.Failed, Err: err}
	}
	c := found[0]
	if object.HoldsData(c.gvk.GroupKind()) {
		return fail.Entry(c.ref, fail.Permanent(c.ref, "a %s is never recreated, as that would destroy its contents", c.ref.Kind))
	}
	p, err := g.start(dryRun)
	if err != nil {
		return fail.Entry(c.ref, err)
	}
	p.replacing = true
	if _, partial := live.(*metav1.PartialObjectMetadata); partial {
		if err := p.refresh(ctx, &c); err != nil {
			return fail.Entry(c.ref, err)
		}
	}
	if p.deletesClaims(c) {
		return fail.Entry(c.ref, fail.Permanent(c.ref,
			"recreating it would delete its volume claims, by its retention policy; recreate it with its Pods left running"))
	}
	if p.strandsPods(c) {
		return fail.Entry(c.ref, fail.Permanent(c.ref, "its Pods cannot be left running, as the new selector would not take them back"))
	}
	entries, err := p.handle(ctx, []child{c})
	if err != nil {
		return fail.Entry(c.ref, err)
	}
	entry := entries[0]
	entry.Orphans = entry.Action == report.Deleted && p.propagation(c) == metav1.DeletePropagationOrphan
	if entry.Action == report.Kept {
		entry.Err = fail.Permanent(c.ref, "it cannot be recreated: %s", entry.Message)
	}
	return entry
}

// child is an object with its identity.
type child struct {
	ref report.Ref
	gvk schema.GroupVersionKind
	obj client.Object
}

func identify(scheme *runtime.Scheme, objs []client.Object) ([]child, error) {
	all := make([]child, len(objs))
	for i, obj := range objs {
		ref, gvk, err := object.Identify(obj, scheme)
		if err != nil {
			return nil, err
		}
		all[i] = child{ref, gvk, obj}
	}
	return all, nil
}

// pass is one call of the gate. It judges, and leaves all writes to [writer].
type pass struct {
	Gate
	parent report.Ref
	wanted wanted
	extra  []child // in Live, but not in Desired
	// desiredIn has, by namespace, a live child whose desired object names no namespace.
	desiredIn map[string]report.Ref
	// partialRollouts returns the desired workloads that can be ready with Pods of an earlier template.
	partialRollouts func() []child
	// liveWorkloads has those that were read from the server, so that each is read only once.
	liveWorkloads map[report.Ref]*unstructured.Unstructured
	// released has the children that this call has judged to be kept.
	released  sets.Set[report.Ref]
	dryRun    bool
	replacing bool
}

func (g *Gate) start(dryRun bool) (*pass, error) {
	p := &pass{Gate: *g, dryRun: dryRun, released: sets.New[report.Ref]()}
	var err error
	if p.parent, _, err = object.Identify(g.Parent, g.Client.Scheme()); err != nil {
		return nil, err
	}
	p.Teardown = p.Teardown || g.Parent.GetDeletionTimestamp() != nil
	p.Options.Orphan = p.Options.Orphan || object.IsOrphaning(g.Parent)
	if !slices.Contains([]KeepPolicy{"", KeepNever, KeepOnPrune, KeepOnTeardown, KeepAlways}, g.Options.Keep) {
		return nil, fail.Permanent(p.parent, "%q is no keep policy", g.Options.Keep)
	}
	if err := keys.CheckIgnoredKeeps(g.Options.IgnoreKeepMarkers); err != nil {
		return nil, fail.Permanent(p.parent, "%w", err)
	}
	if p.wanted, err = index(g.Client.Scheme(), g.Desired); err != nil {
		return nil, err
	}
	live, err := identify(g.Client.Scheme(), g.Live)
	p.partialRollouts, p.liveWorkloads = p.wanted.partialRollouts(live, g.doubtsRollouts), map[report.Ref]*unstructured.Unstructured{}
	p.desiredIn = p.wanted.byLiveNamespace(live)
	p.extra = p.wanted.unwanted(live)
	return p, err
}

func (g *Gate) run(ctx context.Context, objs []client.Object, dryRun bool) (report.Entries, error) {
	p, err := g.start(dryRun)
	if err != nil {
		return nil, err
	}
	children, err := identify(g.Client.Scheme(), objs)
	if err != nil {
		return nil, err
	}
	if !p.Teardown {
		if len(g.Desired) == 0 && !g.Options.AllowEmpty {
			return nil, fail.Permanent(p.parent, "%w", ErrEmpty)
		}
		if err := p.checkCap(children); err != nil {
			return nil, err
		}
	}
	entries, err := p.handle(ctx, children)
	if err != nil {
		return nil, err
	}
	for i := range entries {
		if e := &entries[i]; e.Waiting && e.RetryAfter == 0 && !dryRun {
			e.RetryAfter = askAgain
		}
	}
	return entries, entries.Err()
}

// checkCap enforces MaxDeletes. It counts all of Live, so that several small calls cannot add up to more.
func (p *pass) checkCap(children []child) error {
	if p.Options.MaxDeletes <= 0 {
		return nil
	}
	toDelete := sets.New[report.Ref]()
	for _, c := range slices.Concat(p.extra, children) {
		user, err := p.desiredUser(c)
		if err != nil {
			return fail.On(c.ref, err)
		}
		if user == nil && c.obj.GetDeletionTimestamp() == nil && !isPaused(c) && p.keptBecause(c) == "" {
			toDelete.Insert(c.ref)
		}
	}
	if len(toDelete) > p.Options.MaxDeletes {
		return fail.Permanent(p.parent, "pruning would delete %d objects, and MaxDeletes is %d", len(toDelete), p.Options.MaxDeletes)
	}
	return nil
}

// handle judges one object at a time, and then acts on all at once. Namespaces,
// CRDs and PersistentVolumes come second, as they must stay if an object that needs them was kept.
func (p *pass) handle(ctx context.Context, children []child) (report.Entries, error) {
	entries := make(report.Entries, len(children))
	for _, containers := range []bool{false, true} {
		var batch []int
		for i := range children {
			if gk := children[i].gvk.GroupKind(); containers == (gk == object.Namespace || gk == object.CRD || gk == object.PV) {
				if entries[i] = p.judge(ctx, &children[i]); entries[i].Action == report.Kept {
					p.released.Insert(children[i].ref)
				}
				batch = append(batch, i)
			}
		}
		if p.dryRun {
			continue
		}
		writes := slices.ContainsFunc(batch, func(i int) bool { return entries[i].Action.Changed() })
		if writes && p.Confirm != nil {
			if err := p.Confirm(ctx); err != nil {
				return nil, err
			}
		}
		if !p.replacing {
			writer{p}.recordKept(ctx, children, entries, batch)
		}
		var group errgroup.Group
		group.SetLimit(concurrency)
		for _, i := range batch {
			group.Go(func() error {
				entries[i] = writer{p}.act(ctx, children[i], entries[i])
				return nil
			})
		}
		_ = group.Wait() // failures are in the entries
	}
	return entries, nil
}

// changed is the outcome for an object that is not what was judged. Only the
// caller's next list can tell whether it is still a child.
func changed(ref report.Ref) report.Entry {
	return report.Entry{Ref: ref, Action: report.Pending, Waiting: true, RetryAfter: 250 * time.Millisecond,
		Message: "it changed after it was listed, and will be judged again"}
}

func (p *pass) read(ctx context.Context, gvk schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
	return direct.Get(ctx, p.Client, gvk, client.ObjectKey{Namespace: namespace, Name: name})
}

// refresh replaces c's object with the live one. It gives report.ErrStale if
// that may no longer be the child that the caller listed.
func (p *pass) refresh(ctx context.Context, c *child) error {
	live, err := direct.Reread(ctx, p.Client, c.gvk, c.obj)
	if errors.Is(err, report.ErrStale) {
		return err
	}
	if err != nil {
		return fmt.Errorf("reading it before deletion: %w", err)
	}
	c.obj = live
	return nil
}

func (p *pass) propagation(c child) metav1.DeletionPropagation {
	switch {
	case p.Options.Propagation != "":
		return p.Options.Propagation
	case object.IsWorkload(c.gvk.GroupKind()):
		return metav1.DeletePropagationForeground // else it is gone while its Pods still run
	}
	return metav1.DeletePropagationBackground
}
