package reconcilekit

import (
	"context"
	"errors"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/inputs"
	"github.com/reconcilekit/reconcilekit/internal/confine"
	"github.com/reconcilekit/reconcilekit/report"
)

// Inputs returns the reader for what parent's desired objects are made from, in the
// parent's cluster. What is read through it, present or missing, wakes parent when
// it changes, and costs no request until then. Each Teardown, and each Sync that is not
// Incomplete, forgets what has not been read since the one before. Without
// [Kit.Source], each read is a request.
func (k *Kit) Inputs(parent client.Object) client.Reader {
	if k.inputs.home == nil && !k.remote && len(k.inputs.namespaces) > 0 {
		return confine.Reader(k.parents, k.inputs.namespaces)
	}
	return readerOf(k.inputs.home, parent, k.parents)
}

// trackers has the inputs in the parents' cluster and in the members'. They are
// the same but for a remote set, and nil for a Kit without a manager.
type trackers struct {
	home, members *inputs.Tracker
	// namespaces is Config.Namespaces, for when there is no tracker to enforce it.
	namespaces []string
}

func newTrackers(c cluster.Cluster, config Config) (t trackers, err error) {
	members := inputs.Config{Namespaces: config.Namespaces}
	if config.Remote == nil {
		t.home, err = inputs.New(c, members)
		return trackers{home: t.home, members: t.home}, err
	}
	members.Cluster = config.Remote.Cluster
	if t.home, err = inputs.New(c, inputs.Config{}); err == nil {
		t.members, err = inputs.New(c, members)
	}
	return t, err
}

func readerOf(tracker *inputs.Tracker, parent client.Object, live client.Reader) client.Reader {
	if tracker == nil {
		return live
	}
	return tracker.Reader(parent)
}

func (t trackers) all() []*inputs.Tracker {
	switch {
	case t.home == nil:
		return nil
	case t.home == t.members:
		return []*inputs.Tracker{t.home}
	}
	return []*inputs.Tracker{t.home, t.members}
}

func (t trackers) start(ctx context.Context, parentType client.Object, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) (err error) {
	for _, tracker := range t.all() {
		err = errors.Join(err, tracker.Source(parentType).Start(ctx, queue))
	}
	return err
}

// wrote lets a read that follows see these changes.
func (t trackers) wrote(entries report.Entries) {
	for i := range entries {
		if t.members != nil && entries[i].Action.Changed() {
			t.members.Invalidate(entries[i].Ref)
		}
	}
}

// end is for the end of a pass.
func (t trackers) end(parent client.Object, res Result) {
	if res.op == previewing || res.stale {
		return
	}
	t.wrote(res.Entries)
	if res.incomplete {
		return // the Reconcile goes on, and will not read again what it has read
	}
	for _, tracker := range t.all() {
		tracker.Sweep(parent)
	}
}
