// Package once handles what must happen only once: a Job's run, and a Secret's generation. Each gets a receipt in the progress.
package once

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/idlabel"
	"github.com/reconcilekit/reconcilekit/internal/keep"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/progress"
	"github.com/reconcilekit/reconcilekit/report"
)

// Receipts keeps them during one pass. It changes Progress, and leaves it to the caller to save that.
type Receipts struct {
	Parent client.Object
	Ref    report.Ref
	Set    string
	// Members is for the members' cluster, where Manager is the set's field manager.
	Members  client.Client
	Manager  string
	Progress *progress.Progress
	// IDLabel is as the render saw it, before any write to the parent.
	IDLabel idlabel.Label
	// Keep says which claims outlive the set.
	Keep keep.Rules
	// The rest is as in the Kit's options.
	Generate              func(ctx context.Context, secret client.Object) (map[string][]byte, error)
	NoUpdate, SendIDLabel bool

	// once has the desired objects that get a receipt.
	once map[report.Ref]once
	// sameRevisions has the revision that a Job had, or would have, if it changed between run-once and plain.
	sameRevisions map[report.Ref]string
	// superseded has the Jobs whose receipts are to be erased, as another spec has run since.
	superseded []report.Ref
	// volumesGo means that the desired objects have claims, and that none of those outlives the set.
	volumesGo bool
	// room is how many bytes the parent has left for the names of generated keys, or nil until that is known.
	room *int
}

// once is a desired object that gets a receipt.
type once struct {
	revision string
	// secret is nil for a Job.
	secret *generated
	// hasTTL is true of a Job that is desired with one. ttlWithheld means that it is
	// applied without, so that it stays until its receipt is written.
	hasTTL, ttlWithheld bool
}

// Any reports whether a desired object gets a receipt.
func (rs *Receipts) Any() bool { return len(rs.once) > 0 }

// HasJobs reports whether a run-once Job is desired.
func (rs *Receipts) HasJobs() bool { return len(rs.jobs()) > 0 }

// IsJob reports whether ref is a run-once Job.
func (rs *Receipts) IsJob(ref report.Ref) bool {
	o, found := rs.once[ref]
	return found && o.secret == nil
}

// IsSecret reports whether ref is a generated Secret.
func (rs *Receipts) IsSecret(ref report.Ref) bool { return rs.once[ref].secret != nil }

// jobs returns the run-once Jobs, sorted.
func (rs *Receipts) jobs() []report.Ref {
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(rs.once), report.Ref.Compare), rs.IsSecret)
}

func (rs *Receipts) add(ref report.Ref, o once) {
	if rs.once == nil {
		rs.once = map[report.Ref]once{}
	}
	rs.once[ref] = o
}

func (rs *Receipts) find(ref report.Ref, o once) (progress.Receipt, bool) {
	r, ok := rs.Progress.Receipts[keys.Path(ref)]
	return r, ok && r.For == o.revision
}

// write notes the outcome of ref's current revision.
func (rs *Receipts) write(ref report.Ref, failed string) progress.Receipt {
	r := progress.Receipt{For: rs.once[ref].revision, Failed: failed}
	if secret := rs.once[ref].secret; secret != nil {
		r.Keys = rs.storable(secret.keys)
	}
	rs.put(ref, r)
	delete(rs.Progress.Running, keys.Path(ref))
	return r
}

func (rs *Receipts) put(ref report.Ref, r progress.Receipt) {
	if rs.Progress.Receipts == nil {
		rs.Progress.Receipts = map[string]progress.Receipt{}
	}
	rs.Progress.Receipts[keys.Path(ref)] = r
}

// Note takes in a desired object, and returns it in the form to apply.
func (rs *Receipts) Note(ctx context.Context, ref report.Ref, obj client.Object) (client.Object, error) {
	gk, generated := object.GroupKind(ref), object.HasAnnotation(obj, keys.Generate)
	if gk != object.Secret && generated || gk != object.Job && object.HasAnnotation(obj, keys.RunOnce) {
		return nil, fail.Permanent(ref, "%s is for Secrets, and %s for Jobs", keys.Generate, keys.RunOnce)
	}
	if object.HasAnnotation(obj, keys.ManagedKeys) && !generated {
		return nil, fail.Permanent(ref, "%s is for a Secret with %s", keys.ManagedKeys, keys.Generate)
	}
	ref.Namespace = cmp.Or(ref.Namespace, rs.Parent.GetNamespace())
	switch {
	case gk == object.Job && keys.IsOwned(obj):
		return rs.noteJob(ctx, ref, obj)
	case generated:
		return rs.noteSecret(ref, obj)
	}
	return obj, nil
}

// spare is the room that the receipts leave for the set's record and for what a teardown stores, in bytes.
const spare = 4096

// CheckRoom refuses objects whose receipts would not fit on the parent. They would run, or be generated, with no trace of it.
func (rs *Receipts) CheckRoom() error {
	due := map[string]progress.Receipt{}
	for ref, o := range rs.once {
		if _, has := rs.Progress.Receipts[keys.Path(ref)]; !has {
			due[keys.Path(ref)] = progress.Receipt{For: o.revision}
		}
	}
	if len(due) == 0 {
		return nil
	}
	later := *rs.Progress
	maps.Copy(due, later.Receipts)
	later.Receipts = due
	room := later.Room(rs.Parent, rs.Set) - spare
	rs.room = &room
	if short := -room; short > 0 {
		return fail.Permanent(rs.Ref,
			"the receipts for %d run-once Jobs and generated Secrets would not fit in its annotations, by %d bytes; "+
				"give them shorter names, or spread them over several parents", len(due), short)
	}
	return nil
}

// OnCreate returns the hooks for applyset.Set.OnCreate.
func (rs *Receipts) OnCreate() map[report.Ref]func(context.Context, *unstructured.Unstructured, bool) (bool, error) {
	hooks := map[report.Ref]func(context.Context, *unstructured.Unstructured, bool) (bool, error){}
	for ref, o := range rs.once {
		_, done := rs.find(ref, o)
		if o.secret == nil && !done {
			continue
		}
		hooks[ref] = func(ctx context.Context, obj *unstructured.Unstructured, dryRun bool) (bool, error) {
			switch {
			case o.secret == nil:
				return false, nil
			case done:
				return false, lost(ref, "")
			case dryRun:
				delete(obj.Object, "type") // which may require the keys that are yet to be generated
				return true, nil
			}
			return true, rs.generate(ctx, o.secret, obj)
		}
	}
	return hooks
}

// Settle writes the receipts that these entries have earned, and lets each receipt speak for its Job.
func (rs *Receipts) Settle(entries report.Entries) {
	for i := range entries {
		if o, ok := rs.once[entries[i].Ref]; ok {
			rs.settle(&entries[i], o)
		}
	}
}

func (rs *Receipts) settle(entry *report.Entry, o once) {
	if slices.Contains(rs.superseded, entry.Ref) {
		delete(rs.Progress.Receipts, keys.Path(entry.Ref))
		return
	}
	there := object.Written(entry.Action)
	r, done := rs.find(entry.Ref, o)
	if !done {
		finished := !entry.Waiting && (entry.Err == nil || report.IsPermanent(entry.Err))
		if !there {
			return
		}
		if o.secret == nil && !finished {
			// Another spec has begun to run, so a return to the earlier one is a change too.
			delete(rs.Progress.Receipts, keys.Path(entry.Ref))
			return
		}
		failed := ""
		var failure *report.Error
		if o.secret == nil && errors.As(entry.Err, &failure) {
			failed = object.Clip(failure.Err.Error(), 200)
		}
		r = rs.write(entry.Ref, failed)
	}
	terminating := !entry.Since.IsZero()
	if o.secret != nil || !there && !terminating {
		return
	}
	// From here on the receipt speaks for the Job.
	*entry = report.Entry{Ref: entry.Ref, Action: entry.Action}
	if terminating {
		entry.Action = report.Unchanged
	}
	if strings.HasPrefix(r.Failed, doubt) {
		entry.Action = report.Failed // it was never applied, which counts also where nobody waits for it
	}
	if r.Failed != "" {
		entry.Err = fail.Permanent(entry.Ref, "%s", r.Failed)
	} else if o.ttlWithheld {
		entry.Action, entry.Waiting = report.Pending, true
		entry.Message, entry.RetryAfter = "it has completed, and gets its TTL next", 10*time.Millisecond
	}
}

// Erase comes before objs are pruned, and reports whether it has changed the progress. A generated Secret
// that kept its receipt would count as lost if it were desired again before the whole prune is done.
func (rs *Receipts) Erase(objs []client.Object) (changed bool) {
	if rs.Parent.GetDeletionTimestamp() != nil {
		return false
	}
	before := len(rs.Progress.Receipts)
	for _, obj := range objs {
		if ref, _, err := object.Identify(obj, rs.Members.Scheme()); err == nil && object.GroupKind(ref) == object.Secret {
			delete(rs.Progress.Receipts, keys.Path(ref))
		}
	}
	return len(rs.Progress.Receipts) < before
}

// Retire follows a prune that is done. It forgets what was noted of objects that are no longer desired.
func (rs *Receipts) Retire() {
	wanted := map[string]bool{}
	for ref := range rs.once {
		wanted[keys.Path(ref)] = true
	}
	maps.DeleteFunc(rs.Progress.Receipts, func(path string, _ progress.Receipt) bool { return !wanted[path] })
	maps.DeleteFunc(rs.Progress.Running, func(path, _ string) bool { return !wanted[path] })
	if rs.volumesGo && rs.Progress.Volumes == "true" {
		rs.Progress.Volumes = "false" // only now is it so on the cluster
	}
	if !rs.hasSecrets() {
		rs.Progress.Volumes = ""
	}
}
