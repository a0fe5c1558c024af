package once

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/consent"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/progress"
	"github.com/reconcilekit/reconcilekit/internal/step"
	"github.com/reconcilekit/reconcilekit/report"
)

// ttl is a Job's field.
const ttl = "ttlSecondsAfterFinished"

func (rs *Receipts) noteJob(ctx context.Context, ref report.Ref, obj client.Object) (client.Object, error) {
	content, err := body.Of(obj, object.Job)
	if err != nil {
		return nil, fail.Permanent(ref, "%w", err)
	}
	spec, _ := content["spec"].(map[string]any)
	_, hasTTL := spec[ttl]
	// Without a receipt, a Job with a TTL would run again each time that it is cleaned up.
	byDefault := hasTTL || object.HasAnnotation(obj, "helm.sh/hook") || object.HasAnnotation(obj, "argocd.argoproj.io/hook")
	if runOnce, err := object.Flag(obj, keys.RunOnce, byDefault); err != nil {
		return nil, fail.Permanent(ref, "%w", err)
	} else if !runOnce {
		return obj, rs.notePlainJob(ctx, ref, obj, content)
	}
	if update, _ := object.Flag(obj, keys.Update, !rs.NoUpdate); !update {
		// The Job of an earlier spec would pass for this one's run.
		return nil, fail.Permanent(ref, `a run-once Job must be updated; give it %s: "true" or %s: "false"`, keys.Update, keys.RunOnce)
	}
	revision, err := rs.revisionOf(ctx, ref, content)
	if err != nil {
		return nil, fail.On(ref, err)
	}
	o := once{revision: revision, hasTTL: hasTTL}
	if _, done := rs.find(ref, o); !done && hasTTL {
		delete(spec, ttl)
		o.ttlWithheld = true
	}
	rs.add(ref, o)
	content["apiVersion"], content["kind"] = "batch/v1", object.Job.Kind
	// A Job from before it was run-once has the user's own revision, and must not run again only to get the digest.
	rs.noteSameRevision(ref, object.Annotation(obj, keys.Revision))
	return object.Annotated(&unstructured.Unstructured{Object: content}, keys.Revision, revision), nil
}

// notePlainJob spares a Job that was run-once, and so has a digest in the place of the user's own revision.
func (rs *Receipts) notePlainJob(ctx context.Context, ref report.Ref, obj client.Object, content map[string]any) error {
	if object.Annotation(obj, keys.Revision) == "" {
		return nil
	}
	if _, ran := rs.Progress.Receipts[keys.Path(ref)]; !ran {
		rs.IDLabel.LeaveOut(content, rs.Progress.IDLabel || rs.SendIDLabel)
		rs.noteSameRevision(ref, digestOfWork(content))
		return nil
	}
	revision, err := rs.revisionOf(ctx, ref, content)
	rs.noteSameRevision(ref, revision)
	return fail.On(ref, err)
}

func (rs *Receipts) noteSameRevision(ref report.Ref, revision string) {
	if rs.sameRevisions == nil {
		rs.sameRevisions = map[report.Ref]string{}
	}
	rs.sameRevisions[ref] = revision
}

// SameRevisions returns the value for applyset.Options.SameRevisions: others, and the other revision that each Job may have.
func (rs *Receipts) SameRevisions(others map[report.Ref]string) map[report.Ref]string {
	if len(others) == 0 {
		return rs.sameRevisions
	}
	all := maps.Clone(others)
	maps.Copy(all, rs.sameRevisions)
	return all
}

// InsteadOfReplace answers for a Job that has a receipt, while one of another spec has run since. That receipt
// has to be erased before the other Job is deleted, or nothing would show that this one is due again.
func (rs *Receipts) InsteadOfReplace(ref report.Ref, live client.Object, dryRun bool) (report.Entry, bool) {
	if _, done := rs.find(ref, rs.once[ref]); dryRun || !rs.IsJob(ref) || !done || !rs.hasOtherSpec(ref, live) {
		return report.Entry{}, false
	}
	rs.superseded = append(rs.superseded, ref)
	return object.Pending(ref, "another spec has run since, so it runs again", 10*time.Millisecond), true
}

// hasOtherSpec reports whether a live Job is known to be of another revision than the desired one.
func (rs *Receipts) hasOtherSpec(ref report.Ref, live client.Object) bool {
	ran := object.Annotation(live, keys.Revision)
	return ran != "" && ran != rs.once[ref].revision && ran != rs.sameRevisions[ref]
}

// NotAskingAboutTTLs returns before, which may be nil, but for the edits by which we hold back a Job's TTL and then add it.
func (rs *Receipts) NotAskingAboutTTLs(before consent.Func) consent.Func {
	if before == nil {
		return nil
	}
	return func(ctx context.Context, change report.Change) (report.Status, error) {
		ref, paths := object.RefOf(change.Live.GroupVersionKind().GroupKind(), change.Live), fields.DiffPaths(change.Diff)
		if rs.once[ref].hasTTL && len(paths) == 1 && (paths[0] == "+ spec."+ttl || paths[0] == "- spec."+ttl) {
			return report.Status{Done: true}, nil
		}
		return before(ctx, change)
	}
}

// doubt begins the failure in the receipt of a Job that was not created, in every release.
const doubt = "it may have run already"

// DoubtJobs gives a failed receipt to each run-once Job that may have run before the receipts were lost.
// incomplete says that a later stage may have more Jobs.
func (rs *Receipts) DoubtJobs(ctx context.Context, set step.Getter, incomplete bool) error {
	if !rs.Progress.Erased {
		return nil
	}
	for _, ref := range rs.jobs() {
		if _, has := rs.Progress.Receipts[keys.Path(ref)]; has {
			continue
		}
		live := object.Named(ref, "v1")
		err := set.Get(ctx, live)
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		switch {
		case err != nil || live.GetDeletionTimestamp() != nil:
			rs.write(ref, doubt+`, as the parent's annotations were erased. `+
				`To run it, change its annotation `+keys.Revision+`. `+
				`To count it as done, remove "failed" from its receipt in the parent's annotation `+progress.Key(rs.Set))
		case incomplete && rs.hasOtherSpec(ref, live):
			// The doubt outlasts this pass, which may delete the Job. A receipt for no revision keeps this one due.
			rs.put(ref, progress.Receipt{})
		}
	}
	rs.Progress.Erased = incomplete
	return nil
}
