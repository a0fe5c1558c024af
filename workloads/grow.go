package workloads

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/away"
	"github.com/reconcilekit/reconcilekit/internal/claims"
	"github.com/reconcilekit/reconcilekit/internal/consent"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/perparent"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/internal/volumes"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

// ErrShrink is the refusal of a smaller size than a StatefulSet's claims have.
var ErrShrink = errors.New("cannot shrink")

// Grower expands the volumes of a StatefulSet whose claim template asks for more. First the
// claims grow. Then, as the template cannot be updated, the StatefulSet is deleted with its Pods
// left running, and created again as it was but for the sizes. That second step is put off while
// a rollout is under way, or while admission would change the new one's Pod template. If a full quota refuses the
// dry run that tells, it is put off unless a list of the mutating webhooks and policies shows that none can.
//
// In between, it exists only in annotations. So the parent needs a finalizer, and
// each Reconcile, of a deleted parent too, must begin with [Grower.Resume].
//
// A Kit does two more things, which are left to you. It calls [Grower.GrowClaims] after the StatefulSet
// was created, scaled or replaced, and [Grower.Recover] before it creates one.
type Grower struct {
	// Client must not read from a cache.
	Client client.Client
	// Parents is the client for the parents, if they are in another cluster.
	Parents client.Client
	// Name is the field manager that applies the StatefulSets. The Grower writes as Name + "-resize".
	Name string
	// Set is a DNS label that tells apart the Growers that share a parent.
	Set string

	setUp      sync.Once
	remembered *memory
}

// memory is bounded, since nothing tells a Grower that an object has gone.
type memory struct {
	keeper *away.Keeper
	// waits has, by the StatefulSet's UID, why its replacement was put off.
	waits perparent.Map[wait]
}

func (g *Grower) memory() *memory {
	g.setUp.Do(func() {
		g.remembered = &memory{keeper: away.NewKeeper(g.Client, g.parents(), g.Name, keys.Resize(g.Set)), waits: perparent.New[wait]()}
	})
	return g.remembered
}

// GrowOptions tune one call of a [Grower].
type GrowOptions struct {
	// Keep is the policy for a StatefulSet that has none of its own. A kept one is refused.
	Keep prune.KeepPolicy
	// BeforeChange, if set, can put off a resize that has been found possible.
	BeforeChange func(context.Context, report.Change) (report.Status, error)
}

// Grow takes a resize as far as it can go, if desired asks for other sizes than live. If the
// entry is Unchanged, which costs no request, apply desired as usual; otherwise do not.
//
// Before any claim grows, it refuses a smaller size ([ErrShrink]), a claim that cannot expand,
// a keep marker, a finalizer, an invalid replacement and another immutable change.
//
// A rollout may need a change in order to end. So while the entry has PutOff, Grow itself
// applies desired with the live sizes, by server-side apply as Name, if BeforeChange agrees.
// Of a set's member, pass applyset.Set.Body as desired if the set's options ignore fields.
// To apply that in your own way, call [Grower.GrowClaims] and [Grower.Replace] instead.
func (g *Grower) Grow(ctx context.Context, parent, live, desired client.Object, opts GrowOptions) (report.Entry, error) {
	r, err := g.compare(parent, live, desired, opts)
	if err != nil || len(r.To) == 0 {
		return outcome(r.ref, unchanged(r.ref), err)
	}
	entry, err := r.growClaims(ctx)
	if err == nil && !entry.Waiting {
		entry, err = r.replace(ctx)
	}
	if err == nil && entry.PutOff != "" {
		entry, err = r.applyRest(ctx, entry)
	}
	return outcome(r.ref, entry, err)
}

// GrowClaims is the first step alone: it brings the claims of live to the sizes in desired. It lists them even if
// the sizes are the same, as a StatefulSet takes over any claim that it finds. The entry waits until none
// is too small. While that is for want of a volume, it has PutOff too, and other changes may go on.
func (g *Grower) GrowClaims(ctx context.Context, parent, live, desired client.Object, opts GrowOptions) (report.Entry, error) {
	r, err := g.compare(parent, live, desired, opts)
	if err != nil || len(r.Wanted) == 0 {
		return outcome(r.ref, unchanged(r.ref), err)
	}
	entry, err := r.growClaims(ctx)
	return outcome(r.ref, entry, err)
}

// Replace is the second step alone. Its entry is Unchanged if the sizes are the same. While it has PutOff,
// apply desired with the live sizes. Asking again is free until live or desired changes.
func (g *Grower) Replace(ctx context.Context, parent, live, desired client.Object, opts GrowOptions) (report.Entry, error) {
	r, err := g.compare(parent, live, desired, opts)
	if err != nil || len(r.To) == 0 {
		return outcome(r.ref, unchanged(r.ref), err)
	}
	entry, err := r.replace(ctx)
	return outcome(r.ref, entry, err)
}

// resize is one call of a Grower.
type resize struct {
	*Grower
	volumes.Resize
	parent        client.Object
	opts          GrowOptions
	ref           report.Ref
	live, desired *unstructured.Unstructured
}

// compare finds the templates whose sizes change. It sends no request.
func (g *Grower) compare(parent, live, desired client.Object, opts GrowOptions) (_ *resize, err error) {
	opts.BeforeChange = consent.Once(opts.BeforeChange, &sync.Mutex{})
	r := &resize{Grower: g, parent: parent, opts: opts}
	if r.ref, r.live, err = asUnstructured(live, r.Client.Scheme()); err != nil || object.GroupKind(r.ref) != object.StatefulSet {
		return r, err
	}
	if object.IsNil(r.parent) || object.IsNil(desired) || desired.GetName() != r.ref.Name {
		return r, fail.Permanent(r.ref, "growing it takes a parent, and a desired object of its name")
	}
	if r.desired, err = converge.Sendable(desired, r.live.GroupVersionKind()); err != nil {
		return r, fail.Permanent(r.ref, "%w", err)
	}
	r.desired.SetNamespace(r.ref.Namespace)
	if r.Resize, err = volumes.Compare(r.live, r.desired); err != nil {
		return r, fail.Permanent(r.ref, "%w", err)
	}
	return r, nil
}

// reread returns an entry that waits if the StatefulSet has changed in more than its status.
func (r *resize) reread(ctx context.Context) (report.Entry, error) {
	current, err := direct.Reread(ctx, r.Client, r.live.GroupVersionKind(), r.live)
	if errors.Is(err, report.ErrStale) || err == nil && current.GetDeletionTimestamp() != nil {
		return overtaken(r.ref), nil
	} else if err != nil {
		return report.Entry{}, err
	}
	r.live = current
	return report.Entry{}, nil
}

// rest returns the desired object with the live sizes.
func (r *resize) rest() *unstructured.Unstructured { return volumes.WithSizes(r.desired, r.From) }

// ask describes both steps of a resize in the same way, so that one answer can do for both.
func (r *resize) ask(ctx context.Context, changing []claims.Claim) (report.Entry, error) {
	change := report.Change{Live: r.live, Desired: r.desired, Diff: diff(r.live.Object, volumes.WithSizes(r.live, r.To).Object)}
	if len(r.To) == 0 {
		for _, c := range changing {
			change.Diff = append(change.Diff, fmt.Sprintf("~ PersistentVolumeClaim %s: %q -> %q", c.Name, c.Request(), &c.Size))
		}
	}
	return consent.Ask(ctx, r.opts.BeforeChange, r.ref, change)
}

// applyRest returns putOff unless BeforeChange says to wait.
func (r *resize) applyRest(ctx context.Context, putOff report.Entry) (report.Entry, error) {
	server, rest := converge.ForClient(r.Client), r.rest()
	if err := converge.Over(rest, r.live, r.Name); err != nil {
		return report.Entry{}, fail.Permanent(r.ref, "%w", err)
	}
	after, err := converge.Apply(ctx, server, rest, client.FieldOwner(r.Name), client.ForceOwnership, client.DryRunAll)
	if err != nil {
		return report.Entry{}, err
	}
	// Admission may change the Pod template in any write. That alone is no reason for one.
	idle, err := server.Patch(ctx, r.live, client.RawPatch(types.MergePatchType, []byte("{}")), client.DryRunAll)
	if err != nil || converge.Diff(object.StatefulSet, idle.Object, after.Object) == nil {
		return putOff, err
	}
	change := report.Change{Live: r.live, Desired: r.desired, Diff: converge.Diff(object.StatefulSet, r.live.Object, after.Object)}
	change.RestartReason = podtemplate.Restarts(object.StatefulSet, r.live.Object, after.Object)
	if wait, err := consent.Ask(ctx, r.opts.BeforeChange, r.ref, change); err != nil || wait.Waiting {
		return wait, err
	}
	if _, err := direct.Confirm(ctx, r.parents(), r.parent); err != nil {
		return report.Entry{}, err
	}
	// The body has ignored fields as they were read. Sent over a later version, it could undo a scale-up.
	rest.SetUID(r.live.GetUID())
	rest.SetResourceVersion(r.live.GetResourceVersion())
	_, err = converge.Apply(ctx, server, rest, client.FieldOwner(r.Name), client.ForceOwnership)
	if apierrors.IsConflict(err) {
		return overtaken(r.ref), nil
	}
	return putOff, err
}

func (g *Grower) parents() client.Client { return cmp.Or(g.Parents, g.Client) }

func (g *Grower) manager() client.FieldOwner { return client.FieldOwner(direct.Resizer(g.Name)) }
