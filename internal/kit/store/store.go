// Package store loads and saves a Kit's progress, and puts it right when a parent's annotations were erased or copied.
package store

import (
	"context"
	"encoding/json"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/internal/perparent"
	"github.com/reconcilekit/reconcilekit/internal/progress"
	"github.com/reconcilekit/reconcilekit/report"
)

// Backups has the progress annotation that each parent had after its last pass.
type Backups = perparent.Map[string]

// Store is one parent's progress during one pass.
type Store struct {
	Client  client.Client
	Parent  client.Object
	Ref     report.Ref
	Set     string
	Backups Backups

	Progress progress.Progress
}

// lacksProgress reports whether the parent has no progress, and nothing to show that this is right.
func (s *Store) lacksProgress() bool {
	return !object.HasAnnotation(s.Parent, progress.Key(s.Set)) &&
		(!object.HasAnnotation(s.Parent, keys.OnParent("set", s.Set)) || object.HasAnnotation(s.Parent, keys.HasReceipts(s.Set)))
}

// backup returns the progress of a parent that has lost it, if this process knows it.
func (s *Store) backup() (text string, known bool) {
	if !s.lacksProgress() {
		return "", false
	}
	return s.Backups.Get(s.Parent.GetUID())
}

// Load reads the progress. If that was erased and there is a backup, it puts that back at once, unless readOnly is set.
func (s *Store) Load(ctx context.Context, readOnly bool) error {
	key := progress.Key(s.Set)
	text, restored := s.backup()
	if !restored {
		text = object.Annotation(s.Parent, key)
	}
	if text != "" && json.Unmarshal([]byte(text), &s.Progress) != nil {
		return fail.Permanent(s.Ref,
			"annotation %s is damaged; restore it, or remove it, which forgets the retired stages and how Jobs have ended", key)
	}
	if restored && !readOnly {
		return s.Save(ctx)
	}
	return nil
}

// Save sends nothing if the parent has it already.
func (s *Store) Save(ctx context.Context) error {
	return patch.Send(ctx, s.Client, s.Parent, patch.Meta{Annotations: patch.Values(s.Progress.Annotations(s.Set))})
}

// BackUp is for the end of a pass. deletionHeard says that the backup is dropped when the parent goes.
func (s *Store) BackUp(deletionHeard bool) {
	if !s.lacksProgress() {
		s.Backups.Put(s.Parent.GetUID(), object.Annotation(s.Parent, progress.Key(s.Set)), deletionHeard)
	}
}

// Revise brings the progress in line with what the set has found out. hasJobs says that run-once Jobs are
// desired. It reports whether the desired objects, which depend on the progress, have to be gone through again.
func (s *Store) Revise(past applyset.Past, hasJobs bool) (revised bool) {
	_, restored := s.backup()
	// An earlier release does not know the key, and leaves it when it drops the last receipt.
	hadReceipts := object.HasAnnotation(s.Parent, keys.HasReceipts(s.Set)) && !past.EarlierRelease
	lost := s.lacksProgress() && !restored && (past.Erased || hadReceipts)
	if past.Copied {
		s.Progress = progress.Progress{Receipts: carryOver(s.Progress.Receipts, past.RestoredFrom, s.Ref)}
		lost, revised = past.Erased, true
	}
	s.Progress.Erased = s.Progress.Erased || lost
	if past.SentIDLabel && !s.Progress.IDLabel && hasJobs {
		s.Progress.IDLabel, revised = true, true
		s.Progress.Running = nil // it was chosen among the revisions without the label
	}
	return revised
}

// carryOver returns the receipts that hold for a parent which was restored from another. A clone has none.
func carryOver(receipts map[string]progress.Receipt, from, to report.Ref) map[string]progress.Receipt {
	if from == (report.Ref{}) {
		return nil
	}
	carried := map[string]progress.Receipt{}
	for path, r := range receipts {
		parts := strings.Split(path, "/") // as keys.Path has joined them
		if len(parts) == 4 && parts[2] == from.Namespace {
			parts[2] = to.Namespace
		}
		carried[strings.Join(parts, "/")] = r
	}
	return carried
}
