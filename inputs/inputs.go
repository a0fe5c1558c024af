// Package inputs wakes a parent when an object that its Reconcile has read
// changes: a Secret that the user names, say, or one that does not exist yet.
//
// Give [Tracker.Source] to the controller, and read through [Tracker.Reader].
// There is no index or map function to write. One metadata watch for each kind
// serves all parents, only the objects that were read are held, and reading one
// again costs no request until it changes.
//
// With a Kit, prefer its method Inputs, which needs no source or sweep of its own.
//
// The usual mistake is to leave out [Tracker.Sweep] at the end of Reconcile. A
// parent then goes on being woken by all that it has ever read.
package inputs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/internal/confine"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/parentevents"
	"github.com/reconcilekit/reconcilekit/report"
)

// Config says where a [Tracker] reads. The zero value is anywhere in the parents' cluster.
type Config struct {
	// Namespaces, if any, are the only ones that are read and watched.
	Namespaces []string
	// Cluster is where the inputs are, if not with the parents.
	Cluster cluster.Cluster
}

// Tracker remembers what each parent has read. It is safe for concurrent use.
type Tracker struct {
	home, from cluster.Cluster
	namespaces confine.Namespaces
	store      *store
	watches    *watches
	mapper     *direct.Mapper
	// mappings has the *meta.RESTMapping of each GroupVersionKind that was found.
	mappings sync.Map
}

// New returns a Tracker for parents in c, which is usually a manager. It sends no request.
func New(c cluster.Cluster, config Config) (*Tracker, error) {
	if c == nil {
		return nil, errors.New("inputs: New needs a cluster")
	}
	t := &Tracker{home: c, from: cmp.Or(config.Cluster, c), namespaces: slices.Clone(config.Namespaces), store: newStore()}
	t.mapper = direct.NewMapper(t.from.GetRESTMapper())
	meta, err := metadata.NewForConfigAndClient(direct.Config(t.from), t.from.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	t.watches = &watches{meta: meta, store: t.store, confined: len(t.namespaces) > 0, all: map[scope]*watcher{}}
	return t, nil
}

// Source wakes a parent of parentType's kind when one of its inputs changes. Give
// it to the builder's WatchesRawSource. Until it has started, each read is a request.
// If the parent's CRD is not installed yet, its Start waits for that.
func (t *Tracker) Source(parentType client.Object) source.Source {
	return source.Func(func(ctx context.Context, q queue) error {
		gvk, err := object.Kind(parentType, t.home.GetScheme())
		if err != nil {
			return err
		}
		identify := func(obj client.Object) parent {
			return parent{gvk.GroupKind(), client.ObjectKeyFromObject(obj), obj.GetUID()}
		}
		events := parentevents.Funcs{
			Seen: func(obj client.Object) { t.store.readmit(identify(obj)) },
			Gone: func(obj client.Object) {
				t.store.forget(identify(obj))
				t.watches.stopUnused()
			},
		}
		if err := events.Listen(ctx, t.home.GetCache(), parentType); err != nil {
			return err
		}
		t.watches.runUntil(ctx)
		t.store.serve(gvk.GroupKind(), q)
		context.AfterFunc(ctx, func() {
			t.store.retire(gvk.GroupKind(), q)
			t.watches.stopUnused()
		})
		return nil
	})
}

// Reader returns a reader on behalf of parent. What is read through it wakes
// parent when it changes, appears or goes; so does an object that joins or leaves a list.
//
// It needs the permission to get what it reads, and to list and watch the kind.
// Without the last two, each read is a request and parent is woken every 30 seconds.
func (t *Tracker) Reader(parent client.Object) client.Reader {
	p, err := t.identify(parent)
	return reader{Tracker: t, parent: p, err: err}
}

// Sweep forgets what parent has not read since the Sweep before. A parent that
// is deleted is forgotten by itself.
func (t *Tracker) Sweep(parent client.Object) {
	if p, err := t.identify(parent); err == nil && t.store.sweep(p) {
		t.watches.stopUnused()
	}
}

// Versions returns the resourceVersion of each object that parent has read, as
// it was last read. It sends no request. It is for applyset.Options.InputVersions.
func (t *Tracker) Versions(parent client.Object) map[report.Ref]string {
	p, _ := t.identify(parent) // one that cannot be identified has read nothing
	return t.store.versions(p)
}

// Invalidate makes the next read of an object a live one, and wakes the parents that
// have read it. Call it after writing the object, if a read must not wait for the watch to tell of that.
func (t *Tracker) Invalidate(ref report.Ref) {
	t.store.invalidate(target{scope{object.GroupKind(ref), ref.Namespace}, ref.Name})
}

func (t *Tracker) identify(obj client.Object) (parent, error) {
	ref, gvk, err := object.Identify(obj, t.home.GetScheme())
	if err != nil {
		return parent{}, err
	}
	return parent{gvk.GroupKind(), client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, obj.GetUID()}, nil
}
