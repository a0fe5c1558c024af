// Package finish writes a parent's status, and says when to come back to a parent that is stale.
package finish

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/perparent"
	"github.com/reconcilekit/reconcilekit/internal/status"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	// FirstDelay gives the caller's cache time to catch up with the parent. It is used a few times before it doubles.
	FirstDelay = 250 * time.Millisecond
	quickTries = 4
	maxDelay   = 30 * time.Second
)

// Finisher is safe for concurrent use on different parents. What it notes of one matters only
// for a short time, and may be noted after the parent has gone, so it keeps only the latest.
type Finisher struct {
	client client.Client
	stale  perparent.Map[staleVersion]
	writes perparent.Map[statusWrite]
}

// staleVersion is the last version of a parent that was found stale, and how often it was.
type staleVersion struct {
	version string
	times   int
}

// statusWrite is the version that our last write to a parent's status has made.
type statusWrite struct {
	version string
	// awaited is set once a pass has come with an earlier one.
	awaited bool
}

// New takes a client that does not read from a cache.
func New(c client.Client) *Finisher {
	return &Finisher{client: c, stale: perparent.New[staleVersion](), writes: perparent.New[statusWrite]()}
}

// Forget drops what was noted of a parent that is gone.
func (f *Finisher) Forget(parent client.Object) {
	f.stale.Forget(parent.GetUID())
	f.writes.Forget(parent.GetUID())
}

// Delay notes that parent is stale, and returns when to look again. That grows while the
// same version keeps coming.
func (f *Finisher) Delay(parent client.Object) time.Duration {
	if object.IsNil(parent) {
		return FirstDelay
	}
	last, _ := f.stale.Get(parent.GetUID())
	if last.version != parent.GetResourceVersion() {
		last = staleVersion{version: parent.GetResourceVersion()}
	}
	last.times++
	f.stale.Put(parent.GetUID(), last, false)
	doublings := min(max(last.times-quickTries, 0), 10)
	return min(FirstDelay<<doublings, maxDelay)
}

// WriteStatus patches the status if that, with the condition set, differs from read's. It gives report.ErrStale for a conflict.
func (f *Finisher) WriteStatus(ctx context.Context, read, parent client.Object, ready metav1.Condition) error {
	ref, gvk, err := object.Identify(parent, f.client.Scheme())
	if err != nil {
		return err
	}
	if object.IsNil(read) || read == parent || read.GetUID() != parent.GetUID() || parent.GetResourceVersion() == "" {
		return fail.Permanent(ref, "Finish needs the parent from the cluster, and a copy of it as it was read")
	}
	if parent.GetDeletionTimestamp() != nil && len(parent.GetFinalizers()) == 0 {
		return nil // it went with its last finalizer
	}
	sent := false
	err = status.Write(read, parent, ready, func(patch []byte) error {
		sent = true
		return f.client.Status().Patch(ctx, parent, client.RawPatch(types.MergePatchType, patch))
	})
	switch {
	case err == nil && parent.GetUID() == "": // as with a fake client, where it could not be told from another
	case err == nil && sent:
		f.writes.Put(parent.GetUID(), statusWrite{version: parent.GetResourceVersion()}, false)
	case err == nil:
		err = f.checkCurrent(ctx, gvk, parent)
	case apierrors.IsNotFound(err):
		err = f.explainNotFound(ctx, gvk, parent)
	}
	switch {
	case err == nil:
		return nil
	case apierrors.IsConflict(err) || errors.Is(err, report.ErrStale):
		return report.ErrStale
	}
	// Never permanent: what mends it, such as a new CRD, brings no event.
	return &report.Error{Ref: ref, Err: fmt.Errorf("writing its status: %w", err)}
}

// checkCurrent is for a status that needs no write. If the parent in hand is from before our last
// write, the server has another status, and no event may come that would have it put right.
func (f *Finisher) checkCurrent(ctx context.Context, gvk schema.GroupVersionKind, parent client.Object) error {
	last, wrote := f.writes.Get(parent.GetUID())
	if !wrote {
		return nil
	}
	if order, err := resourceversion.CompareResourceVersion(parent.GetResourceVersion(), last.version); err != nil || order >= 0 {
		f.writes.Forget(parent.GetUID())
		return nil
	}
	if !last.awaited {
		f.writes.Put(parent.GetUID(), statusWrite{version: last.version, awaited: true}, false)
		return report.ErrStale
	}
	// After a restore of etcd, the earlier version is the current one.
	live, err := f.metadata(ctx, gvk, parent)
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	if live.ResourceVersion != parent.GetResourceVersion() {
		return report.ErrStale
	}
	f.writes.Forget(parent.GetUID())
	return nil
}

// explainNotFound returns nil if the parent is gone. A kind without the subresource gives the same answer.
func (f *Finisher) explainNotFound(ctx context.Context, gvk schema.GroupVersionKind, parent client.Object) error {
	live, err := f.metadata(ctx, gvk, parent)
	if err == nil && live.UID == parent.GetUID() {
		return errors.New("its kind has no status subresource")
	}
	return client.IgnoreNotFound(err)
}

func (f *Finisher) metadata(ctx context.Context, gvk schema.GroupVersionKind, parent client.Object) (*metav1.PartialObjectMetadata, error) {
	live := &metav1.PartialObjectMetadata{}
	live.SetGroupVersionKind(gvk)
	return live, f.client.Get(ctx, client.ObjectKeyFromObject(parent), live)
}
