package workloads

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/consent"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

// Grower expands the volumes of a StatefulSet whose claim template asks for
// more. The template cannot be updated, so the StatefulSet is deleted with its
// Pods left running, and created again as it was but for the sizes.
//
// In between, it exists only in an annotation of the parent. So the parent needs
// a finalizer, and each Reconcile, of a deleted parent too, must begin with [Grower.Resume].
type Grower struct {
	// Client must not read from a cache.
	Client client.Client
	// Parents is the client for the parents, if they are in another cluster.
	Parents client.Client
	// Name is the field manager that applies the StatefulSets. The Grower writes as Name + "-resize".
	Name string
	// Set is a DNS label that tells apart the Growers that share a parent.
	Set string

	// seals has, by the parent's UID, the seal of each record that this process wrote.
	seals sync.Map
}

// GrowOptions tune one call of [Grower.Grow].
type GrowOptions struct {
	// Keep is the policy for a StatefulSet that has none of its own. A kept one is refused.
	Keep prune.KeepPolicy
	// BeforeChange, if set, can put off a resize that has been found possible.
	BeforeChange func(context.Context, report.Change) (report.Status, error)
}

// Grow begins a resize if desired asks for larger claims than live. If the entry
// is Unchanged, which costs no request, apply desired as usual; otherwise do not.
//
// Before any claim grows, it refuses a smaller size, a claim that cannot expand,
// a keep marker, a finalizer, an invalid replacement and another immutable change.
func (g *Grower) Grow(ctx context.Context, parent, live, desired client.Object, opts GrowOptions) (report.Entry, error) {
	r := &resize{Grower: g, parent: parent, opts: opts}
	entry, err := r.run(ctx, live, desired)
	return outcome(r.ref, entry, err)
}

// resize is one call of Grow.
type resize struct {
	*Grower
	parent        client.Object
	opts          GrowOptions
	ref           report.Ref
	live, desired *unstructured.Unstructured
	// from and to have the old and new sizes of the claim templates that grow.
	from, to sizes
}

func (r *resize) run(ctx context.Context, live, desired client.Object) (report.Entry, error) {
	if err := r.compare(live, desired); err != nil || len(r.to) == 0 {
		return unchanged(r.ref), err
	}
	if object.HasAnnotation(r.parent, keys.Resize(r.Set)) {
		return pending(r.ref, "its volumes grow once another StatefulSet is back", soon), nil
	}
	current, err := direct.Reread(ctx, r.Client, r.live.GroupVersionKind(), r.live)
	if errors.Is(err, report.ErrStale) || err == nil && current.GetDeletionTimestamp() != nil {
		return overtaken(r.ref), nil
	} else if err != nil {
		return report.Entry{}, err
	}
	r.live = current
	saved := save(r.parent, r.live, r.to)
	record, err := saved.encode()
	if err != nil {
		return report.Entry{}, err
	}
	claims, err := claimsOf(ctx, r.Client, r.live, r.to)
	if err != nil {
		return report.Entry{}, err
	}
	if wait, err := r.dryRun(ctx, saved, claims, sealOf(record)); err != nil || wait.Waiting {
		return wait, err
	}
	change := report.Change{Live: r.live, Desired: r.desired, Diff: diff(r.live.Object, withSizes(r.live, r.to).Object)}
	if wait, err := consent.Ask(ctx, r.opts.BeforeChange, r.ref, change); err != nil || wait.Waiting {
		return wait, err
	}
	return r.begin(ctx, record, claims)
}

// compare finds the templates that grow. It sends no request.
func (r *resize) compare(live, desired client.Object) (err error) {
	if r.ref, r.live, err = asUnstructured(live, r.Client.Scheme()); err != nil || object.GroupKind(r.ref) != object.StatefulSet {
		return err
	}
	if object.IsNil(r.parent) || object.IsNil(desired) || desired.GetName() != r.ref.Name {
		return fail.Permanent(r.ref, "growing it takes a parent, and a desired object of its name")
	}
	if r.desired, err = converge.Sendable(desired, r.live.GroupVersionKind()); err != nil {
		return fail.Permanent(r.ref, "%w", err)
	}
	r.desired.SetNamespace(r.ref.Namespace)
	have, errHave := sizesOf(r.live)
	want, errWant := sizesOf(r.desired)
	if err := cmp.Or(errHave, errWant); err != nil {
		return fail.Permanent(r.ref, "%w", err)
	}
	r.from, r.to = sizes{}, sizes{}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		from, exists := have[name]
		if to := want[name]; exists && to.Cmp(from) < 0 {
			return fail.Permanent(r.ref, "claim template %s cannot shrink from %s to %s", name, &from, &to)
		} else if exists && to.Cmp(from) > 0 {
			r.from[name], r.to[name] = from, to
		}
	}
	return nil
}

// dryRun sends each write as a dry run, since a claim that has grown cannot shrink again.
func (r *resize) dryRun(ctx context.Context, saved saved, claims []claim, seal string) (report.Entry, error) {
	if held := r.live.GetFinalizers(); len(held) > 0 {
		return report.Entry{}, fail.Permanent(r.ref, "its volumes cannot grow, as replacing it would set off its finalizer %s", held[0])
	}
	dry := client.NewDryRunClient(r.Client)
	switch entry := r.delete(log.IntoContext(ctx, logr.Discard()), dry); {
	case entry.Err != nil:
		return report.Entry{}, entry.Err
	case entry.Action != report.Deleted:
		return entry, nil
	}
	if err := r.checkDesired(ctx, dry); err != nil {
		return report.Entry{}, err
	}
	if err := client.IgnoreAlreadyExists(dry.Create(ctx, saved.fresh(r.parent), r.manager(), direct.NoInformer)); err != nil {
		return report.Entry{}, fmt.Errorf("its volumes cannot grow, as it could not be created again: %w", err)
	}
	for _, c := range claims {
		if c.tooSmall() && c.Status.Phase != corev1.ClaimBound {
			return pending(r.ref, "its volumes grow once PersistentVolumeClaim "+c.Name+" is bound", 10*time.Second), nil
		}
		if err := c.grow(ctx, dry, seal, r.manager()); err != nil {
			return report.Entry{}, err
		}
	}
	// Each dry run above was checked against the quota alone, so try their sum too. Ignore other
	// refusals of the sum, such as a LimitRange's: no real claim will be that large.
	for _, total := range totals(claims) {
		if err := total.grow(ctx, dry, seal, r.manager()); fail.IsOverQuota(err) {
			return report.Entry{}, fmt.Errorf("its volumes cannot all grow: %w", errors.Unwrap(err))
		}
	}
	return report.Entry{}, nil
}

// checkDesired asks the server whether the rest of the desired object could follow as an update.
func (r *resize) checkDesired(ctx context.Context, dry client.Client) error {
	rest := withSizes(r.desired, r.from)
	_, err := converge.Apply(ctx, converge.ForClient(dry), rest, client.FieldOwner(r.Name), client.ForceOwnership)
	if fail.IsValidationFailure(err) {
		if fail.IsImmutable(err) {
			return fail.Permanent(r.ref, "its volumes cannot grow while another immutable field changes too%s", r.immutableChanges())
		}
		// Only its merge with the live object may be at fault, which an update can mend.
		err = client.IgnoreAlreadyExists(dry.Create(ctx, r.desired.DeepCopy(), r.manager(), direct.NoInformer))
	}
	if err != nil {
		return fmt.Errorf("its volumes cannot grow, as the desired object is refused: %w", err)
	}
	return nil
}

var immutableFields = []string{"podManagementPolicy", "revisionHistoryLimit", "selector", "serviceName", "volumeClaimTemplates"}

// immutableChanges names the fields that differ, where that shows without the server's defaults.
func (r *resize) immutableChanges() string {
	have, _ := r.live.Object["spec"].(map[string]any)
	want, _ := withSizes(r.desired, r.from).Object["spec"].(map[string]any)
	var names []string
	for _, name := range immutableFields {
		lines := diff(map[string]any{name: have[name]}, map[string]any{name: want[name]})
		if slices.ContainsFunc(lines, func(line string) bool { return line[0] != '-' }) {
			names = append(names, "spec."+name)
		}
	}
	if names == nil {
		return ": one of spec." + strings.Join(immutableFields, ", spec.")
	}
	return ": " + strings.Join(names, ", ")
}

// begin makes the writes. It saves the record first, because that write fails if the parent is stale.
func (r *resize) begin(ctx context.Context, record string, claims []claim) (report.Entry, error) {
	r.seals.Store(r.parent.GetUID(), sealOf(record))
	if err := r.store(ctx, r.parent, &record); err != nil {
		return report.Entry{}, err
	}
	for _, c := range claims {
		if err := c.grow(ctx, r.Client, sealOf(record), r.manager()); err != nil {
			return report.Entry{}, err
		}
	}
	if entry := r.delete(ctx, r.Client); entry.Action != report.Deleted {
		return entry, entry.Err
	}
	return pending(r.ref, beingReplaced, soon), nil
}

// delete goes through the gate, whose preconditions make sure that it deletes what was recorded.
func (r *resize) delete(ctx context.Context, c client.Client) report.Entry {
	parent := object.Shallow(r.parent)
	if gvk, err := object.Kind(parent, r.parents().Scheme()); err == nil {
		parent.GetObjectKind().SetGroupVersionKind(gvk) // the other cluster's scheme need not know it
	}
	gate := prune.Gate{Client: c, Parent: parent, Remote: r.Parents != nil,
		Options: prune.Options{Keep: r.opts.Keep, Propagation: metav1.DeletePropagationOrphan}}
	return gate.Replace(ctx, r.live, false)
}

func (g *Grower) parents() client.Client { return cmp.Or(g.Parents, g.Client) }

func (g *Grower) manager() client.FieldOwner { return client.FieldOwner(g.Name + "-resize") }
