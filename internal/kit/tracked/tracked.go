// Package tracked has a Kit's tracked inputs: those in the parents' cluster, and those in the members'.
package tracked

import (
	"context"
	"errors"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/inputs"
	"github.com/reconcilekit/reconcilekit/report"
)

// Inputs has one tracker for each cluster. They are the same but for a remote set, and nil without a manager.
type Inputs struct {
	home, members *inputs.Tracker
}

// New takes the members' cluster, or nil if that is c, and the namespaces to which it is confined.
func New(c, remote cluster.Cluster, namespaces []string) (t Inputs, err error) {
	members := inputs.Config{Namespaces: namespaces, Cluster: remote}
	if remote == nil {
		t.home, err = inputs.New(c, members)
		return Inputs{home: t.home, members: t.home}, err
	}
	if t.home, err = inputs.New(c, inputs.Config{}); err == nil {
		t.members, err = inputs.New(c, members)
	}
	return t, err
}

// Home returns parent's reader in its own cluster, or live if nothing is tracked.
func (t Inputs) Home(parent client.Object, live client.Reader) client.Reader {
	return readerOf(t.home, parent, live)
}

// Members is the same in the members' cluster.
func (t Inputs) Members(parent client.Object, live client.Reader) client.Reader {
	return readerOf(t.members, parent, live)
}

// Versions returns the function for applyset.Options.InputVersions, or nil.
func (t Inputs) Versions(parent client.Object) func() map[report.Ref]string {
	if t.home == nil {
		return nil
	}
	return func() map[report.Ref]string { return t.home.Versions(parent) }
}

func readerOf(tracker *inputs.Tracker, parent client.Object, live client.Reader) client.Reader {
	if tracker == nil {
		return live
	}
	return tracker.Reader(parent)
}

func (t Inputs) all() []*inputs.Tracker {
	switch {
	case t.home == nil:
		return nil
	case t.home == t.members:
		return []*inputs.Tracker{t.home}
	}
	return []*inputs.Tracker{t.home, t.members}
}

// Start starts the trackers' sources.
func (t Inputs) Start(
	ctx context.Context, parentType client.Object, queue workqueue.TypedRateLimitingInterface[reconcile.Request],
) (err error) {
	for _, tracker := range t.all() {
		err = errors.Join(err, tracker.Source(parentType).Start(ctx, queue))
	}
	return err
}

// Wrote lets a read that follows see these changes.
func (t Inputs) Wrote(entries report.Entries) {
	for i := range entries {
		if t.members != nil && entries[i].Action.Changed() {
			t.members.Invalidate(entries[i].Ref)
		}
	}
}

// Sweep forgets what parent has not read since the last one.
func (t Inputs) Sweep(parent client.Object) {
	for _, tracker := range t.all() {
		tracker.Sweep(parent)
	}
}
