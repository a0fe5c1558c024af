package reconcilekit

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/patch"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// progress is what a Kit keeps on the parent, beside the set's record.
type progress struct {
	// Stages keeps a retired name until its members are gone.
	Stages []string `json:"stages,omitempty"`
	// Applied is the digest of the last desired state that was applied in full.
	Applied string `json:"applied,omitempty"`
	// Receipts is keyed by keys.Path.
	Receipts map[string]receipt `json:"receipts,omitempty"`
	// Orphan is set once the parent was seen deleted with the orphan policy.
	Orphan bool `json:"orphan,omitempty"`
	// RestartEpoch is set while Options.RestartOnChange is, and is new each time. Only baselines that have it count.
	RestartEpoch string `json:"restartEpoch,omitempty"`
	// Erased is set from the loss of the receipts until a Sync has seen the whole desired list.
	Erased bool `json:"erased,omitempty"`
	// Volumes is the value for keys.WithVolumes on the generated Secrets, or "" if they stay as they are.
	Volumes string `json:"volumes,omitempty"`
	// Running has, by keys.Path, the revision of a Job without a receipt that had to be read for it.
	Running map[string]string `json:"running,omitempty"`
	// Unrecorded is set while workloads that an Incomplete Sync does not list may lack a baseline.
	Unrecorded bool `json:"unrecorded,omitempty"`
	// IDLabel is set once a set with run-once Jobs is known to send the parent's ID label.
	IDLabel bool `json:"idLabel,omitempty"`
	// Unanswered has, for each webhook of the set that holds up a teardown, since when it has not answered.
	Unanswered map[string]metav1.Time `json:"unanswered,omitempty"`
}

// loadProgress reads the parent's progress, and puts it back at once if it was erased and this process has a backup.
func (p *pass) loadProgress(ctx context.Context, op operation) error {
	key := keys.OnParent("progress", p.setName)
	text, erased := p.backups.erased(p.parent, p.setName)
	if !erased {
		text = object.Annotation(p.parent, key)
	}
	if text != "" && json.Unmarshal([]byte(text), &p.progress) != nil {
		return fail.Permanent(p.ref, "annotation %s is damaged; restore it, or remove it, which forgets the retired stages and how Jobs have ended", key)
	}
	if erased && op != previewing {
		return p.saveProgress(ctx)
	}
	return nil
}

// annotations returns the stored form, in which "" stands for a key that is absent.
func (pr progress) annotations(set string) map[string]string {
	text, _ := json.Marshal(pr) // it is plain data
	all := map[string]string{keys.OnParent("progress", set): string(text), keys.HasReceipts(set): ""}
	if string(text) == "{}" {
		all[keys.OnParent("progress", set)] = ""
	}
	// The progress is absent while it is empty, so only this second key can show that it was lost.
	for path := range pr.Receipts {
		if strings.HasPrefix(path, object.Job.Group+"/") {
			all[keys.HasReceipts(set)] = "true"
		}
	}
	return all
}

// saveProgress sends nothing if the parent has it already.
func (p *pass) saveProgress(ctx context.Context) error {
	return patch.Send(ctx, p.parents, p.parent, patch.Meta{Annotations: patch.Values(p.progress.annotations(p.setName))})
}

// mergeStages returns the wanted stages, with each retired one after the stage that it followed.
func mergeStages(stored, wanted []string) []string {
	merged := slices.Clone(wanted)
	next := 0
	for _, name := range stored {
		if i := slices.Index(merged, name); i >= 0 {
			next = i + 1
		} else {
			merged = slices.Insert(merged, next, name)
			next++
		}
	}
	return merged
}

// liveStages returns the order of stages for deleting. Options that name a stage twice give
// none, and must not stop a teardown, so then the stored order counts.
func liveStages(stored, wanted []string) []string {
	var sound []string
	for _, name := range wanted {
		if name != "" && !slices.Contains(sound, name) {
			sound = append(sound, name)
		}
	}
	if len(sound) < len(wanted) {
		return mergeStages(sound, stored)
	}
	return mergeStages(stored, wanted)
}

// noteRollout records that every desired object has been applied, so that any
// process may put back a missing one while an earlier wave is unready.
func (p *pass) noteRollout(ctx context.Context, entries report.Entries) error {
	if slices.ContainsFunc(entries, func(e report.Entry) bool {
		return e.Action == report.Held || e.Action == report.Pending || e.Action == report.Paused || e.Action == report.Deleted || e.Action == report.Throttled
	}) {
		return nil
	}
	p.progress.Applied = ""
	if gated(p.plan) {
		var err error
		if p.progress.Applied, err = p.set.Digest(); err != nil {
			return err
		}
	}
	return p.saveProgress(ctx)
}

// gated reports whether readiness can hold anything back. If not, the digest is not worth a write.
func gated(plan waves.Plan) bool {
	steps := plan.Steps()
	return slices.ContainsFunc(steps, func(step waves.Step) bool {
		return step.Wave != steps[0].Wave || slices.ContainsFunc(step.Objects, func(obj client.Object) bool {
			return object.HasAnnotation(obj, waves.DependsOnAnnotation)
		})
	})
}

// retire forgets the stages and receipts that no member needs any more.
func (p *pass) retire(ctx context.Context, pruned report.Entries) error {
	if !slices.ContainsFunc(pruned, func(e report.Entry) bool { return e.Action == report.InUse }) {
		p.progress.Stages = p.opts.Order.Stages
	}
	p.receipts.retire()
	if p.volumesGo && p.progress.Volumes == "true" {
		p.progress.Volumes = "false" // only now is it so on the cluster
	}
	if !p.receipts.hasSecrets() {
		p.progress.Volumes = ""
	}
	return p.saveProgress(ctx)
}
