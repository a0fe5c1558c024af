// Package rollout restarts workloads when their configuration changes, and grows their
// volumes. Both write to a member beside its applies, through package workloads.
package rollout

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/step"
	"github.com/reconcilekit/reconcilekit/report"
)

// Set is what this package needs of an applyset.Set.
type Set interface {
	step.Getter
	Desired() []client.Object
	Undesired() []report.Ref
	Body(desired client.Object, live *unstructured.Unstructured) (*unstructured.Unstructured, error)
	Preview(ctx context.Context, objs []client.Object) (report.Entries, error)
}

// Members gives access to the members of one set.
type Members struct {
	Set Set
	// ID is the set's, and Manager its field manager.
	ID, Manager string
	// Client must not read from a cache.
	Client   client.Client
	NoUpdate bool
}

// updatable is a desired object that the set keeps up to date.
type updatable struct {
	ref     report.Ref
	version string
	desired client.Object
}

// updatable is false for an object that is shared, external, paused or not to be updated.
func (m Members) updatable(desired client.Object) (updatable, bool) {
	ref, gvk, err := object.Identify(desired, m.Client.Scheme())
	update, _ := object.Flag(desired, keys.Update, !m.NoUpdate)
	return updatable{ref, gvk.Version, desired}, err == nil && update && keys.IsOwned(desired) && !keys.IsPaused(desired)
}

// live returns nil unless the object is a member that may be written to. It costs no
// request while that stays as it is, unless uncached is set, as after a write behind the set's back.
func (m Members) live(ctx context.Context, u updatable, uncached bool) (*unstructured.Unstructured, error) {
	live, err := m.liveOrReleased(ctx, u, uncached)
	if live == nil || keys.SetOf(u.ref, live) != m.ID {
		return nil, err
	}
	return live, nil
}

// liveOrReleased also returns an object that the set has released, and that its apply is going to take back.
func (m Members) liveOrReleased(ctx context.Context, u updatable, uncached bool) (live *unstructured.Unstructured, err error) {
	live = object.Named(u.ref, u.version)
	if uncached {
		err = m.Client.Get(ctx, client.ObjectKeyFromObject(live), live)
	} else {
		err = m.Set.Get(ctx, live)
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	marker, label := keys.ReadMarker(live), live.GetLabels()[keys.PartOf]
	ours := marker.Set == m.ID && marker.Self == u.ref && (label == m.ID || label == "" && metav1.GetControllerOfNoCopy(live) == nil)
	if !ours || live.GetDeletionTimestamp() != nil || keys.IsPaused(live) {
		return nil, nil
	}
	return live, nil
}
