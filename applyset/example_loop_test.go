package applyset_test

import (
	"context"
	"log"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

const cleanup = "example.com/members"

// converge is one pass. It is finished when the entries are done.
func converge(ctx context.Context, c client.Client, tracker *applyset.Tracker, parent client.Object, desired []client.Object) (report.Entries, error) {
	if parent.GetDeletionTimestamp() != nil {
		return tearDown(ctx, c, tracker, parent)
	}
	set, err := tracker.Open(ctx, parent, desired, applyset.Options{})
	if err != nil {
		return nil, err
	}
	plan, err := waves.Sort(c.Scheme(), set.Desired(), waves.Options{})
	if err != nil {
		return nil, err
	}
	if err := finalizer.Add(ctx, c, parent, cleanup); err != nil {
		return nil, err
	}
	applied, err := plan.Forward(ctx, set.Apply, nil)
	if err != nil || !applied.Done() {
		return applied, err
	}
	pruned, err := deleteDropped(ctx, set, prune.Gate{Client: c, Parent: parent, Desired: set.Desired()})
	return append(applied, pruned...), err
}

func tearDown(ctx context.Context, c client.Client, tracker *applyset.Tracker, parent client.Object) (report.Entries, error) {
	set, err := tracker.Open(ctx, parent, nil, applyset.Options{})
	if err != nil {
		return nil, err
	}
	entries, err := deleteDropped(ctx, set, prune.Gate{Client: c, Parent: parent, Teardown: true})
	if err != nil || !entries.Done() {
		return entries, err
	}
	if err := set.Erase(ctx); err != nil {
		return entries, err
	}
	return entries, finalizer.Remove(ctx, c, parent, cleanup)
}

// deleteDropped lists again after each step, so that the gate judges what is there now.
func deleteDropped(ctx context.Context, set *applyset.Set, gate prune.Gate) (report.Entries, error) {
	list := func(ctx context.Context) (_ []client.Object, err error) {
		gate.Live, err = set.Dropped(ctx)
		return gate.Live, err
	}
	return waves.Backward(ctx, gate.Client.Scheme(), list, gate.Delete, waves.Options{})
}

// A loop written by hand from applyset, waves, prune and finalizer, for a
// controller that needs steps of its own between theirs.
func Example_handWrittenLoop() {
	var (
		mgr     ctrl.Manager    // the program's
		parent  client.Object   // the object being reconciled
		desired []client.Object // all that was rendered from it
	)
	tracker, err := applyset.New(mgr, "my-operator", applyset.Config{Ready: waves.Checks{}.Ready})
	if err != nil {
		log.Fatal(err)
	}

	entries, err := converge(context.Background(), mgr.GetClient(), tracker, parent, desired)
	log.Println(entries.Status(), err) // a Reconcile requeues after the status's RetryAfter
}
