package workloads

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/internal/away"
	"github.com/reconcilekit/reconcilekit/internal/claims"
	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file has the second step of a resize, up to the delete. The rest is in package away.

// putOffRetry is for a caller that does not watch a StatefulSet whose replacement is put off.
const putOffRetry = 30 * time.Second

// wait is why a replacement was put off. It holds while the live and the desired object stay the same.
type wait struct {
	why     string
	version string
	desired [sha256.Size]byte
}

func (r *resize) replace(ctx context.Context) (report.Entry, error) {
	desired, err := json.Marshal(r.desired.Object)
	if err != nil {
		return report.Entry{}, err
	}
	now := wait{version: r.live.GetResourceVersion(), desired: sha256.Sum256(desired)}
	if last, _ := r.memory().waits.Get(r.live.GetUID()); last.version == now.version && last.desired == now.desired {
		return r.putOff(last.why), nil
	}
	if wait, err := r.reread(ctx); err != nil || wait.Waiting {
		return wait, err
	}
	entry, err := r.tryReplacement(ctx, r.record(nil))
	switch {
	case err != nil:
		return report.Entry{}, err
	case entry.PutOff != "":
		now.why = entry.PutOff
		r.memory().waits.Put(r.live.GetUID(), now, false)
		return r.putOff(now.why), nil
	case entry.Waiting:
		return entry, nil
	case object.HasAnnotation(r.parent, keys.Resize(r.Set)):
		return object.Pending(r.ref, "it is replaced once another StatefulSet is back", soon), nil
	}
	r.memory().waits.Forget(r.live.GetUID())
	return r.begin(ctx)
}

func (r *resize) record(all []claims.Claim) away.Record {
	return r.memory().keeper.NewRecord(r.parent, r.live, r.To, all)
}

func (r *resize) putOff(why string) report.Entry {
	entry := object.Pending(r.ref, "its replacement is put off, as "+why, putOffRetry)
	entry.PutOff = why
	return entry
}

// tryReplacement sends the delete and the create as dry runs. It returns the zero entry if they could be made now.
func (r *resize) tryReplacement(ctx context.Context, saved away.Record) (report.Entry, error) {
	if held := r.live.GetFinalizers(); len(held) > 0 {
		return report.Entry{}, fail.Permanent(r.ref, "its volumes cannot grow, as replacing it would set off its finalizer %s", held[0])
	}
	dry := client.NewDryRunClient(r.Client)
	entry := r.delete(log.IntoContext(ctx, logr.Discard()), dry)
	switch {
	case entry.Err != nil:
		return report.Entry{}, entry.Err
	case entry.Action == report.Deleted:
		entry = report.Entry{}
	case entry.PutOff == "":
		return entry, nil
	}
	if err := r.checkDesired(ctx, dry); err != nil {
		return report.Entry{}, err
	}
	if err := r.checkCreate(ctx, dry, saved.Fresh(r.parent)); err != nil {
		return report.Entry{}, fmt.Errorf("its volumes cannot grow, as it could not be created again: %w", err)
	}
	return entry, nil
}

// checkCreate allows for a quota that has room only once the live StatefulSet is gone.
func (r *resize) checkCreate(ctx context.Context, dry client.Client, set *unstructured.Unstructured) error {
	return inplace.CheckReplacement(set, r.live, r.Name, func(fresh *unstructured.Unstructured) error {
		return client.IgnoreAlreadyExists(dry.Create(ctx, fresh.DeepCopy(), r.manager(), direct.NoInformer))
	})
}

// checkDesired asks the server whether the rest of the desired object could follow as an update.
func (r *resize) checkDesired(ctx context.Context, dry client.Client) error {
	rest := r.rest()
	_, err := converge.Apply(ctx, converge.ForClient(dry), rest, client.FieldOwner(r.Name), client.ForceOwnership)
	if fail.IsValidationFailure(err) {
		if fail.IsImmutable(err) {
			return fail.Permanent(r.ref, "its volumes cannot grow while another immutable field changes too%s", r.immutableChanges())
		}
		// Only its merge with the live object may be at fault, which an update can mend.
		err = r.checkCreate(ctx, dry, r.desired)
	}
	if err != nil {
		return fmt.Errorf("its volumes cannot grow, as the desired object is refused: %w", err)
	}
	return nil
}

// immutableChanges names the fields that differ, where that shows without the server's defaults.
func (r *resize) immutableChanges() string {
	have, _ := r.live.Object["spec"].(map[string]any)
	want, _ := r.rest().Object["spec"].(map[string]any)
	var names []string
	for _, name := range podtemplate.Immutable {
		lines := diff(map[string]any{name: have[name]}, map[string]any{name: want[name]})
		if slices.ContainsFunc(lines, func(line string) bool { return line[0] != '-' }) {
			names = append(names, "spec."+name)
		}
	}
	if names == nil {
		return ": one of spec." + strings.Join(podtemplate.Immutable, ", spec.")
	}
	return ": " + strings.Join(names, ", ")
}

// begin makes the writes.
func (r *resize) begin(ctx context.Context) (report.Entry, error) {
	all, err := claims.Of(ctx, r.Client, r.live)
	if err != nil {
		return report.Entry{}, err
	}
	// Once it has the new sizes, nothing would show that a claim has been left behind.
	if entry, err := r.grow(ctx, all); err != nil || entry.Waiting {
		return entry, err
	}
	if wait, err := r.ask(ctx, nil); err != nil || wait.Waiting {
		return wait, err
	}
	record := r.record(all)
	if err := r.memory().keeper.Begin(ctx, r.parent, record, all); err != nil {
		return report.Entry{}, err
	}
	switch entry := r.delete(ctx, r.Client); {
	case entry.PutOff != "":
		return overtaken(r.ref), nil // the record has to be erased before anything is applied
	case entry.Action != report.Deleted:
		return entry, entry.Err
	}
	return record.BeingReplaced(), nil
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
