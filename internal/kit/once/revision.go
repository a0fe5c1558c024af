package once

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// revisionOf returns the digest that tells one run of a Job from the next. The parent's ID label may
// have come or gone since the last run, and is no reason for another.
func (rs *Receipts) revisionOf(ctx context.Context, ref report.Ref, job map[string]any) (string, error) {
	sent := rs.Progress.IDLabel || rs.SendIDLabel
	with, without := rs.IDLabel.Forms(job, object.Job)
	if with == nil {
		return digestOfWork(job), nil
	}
	next := runtime.DeepCopyJSON(job)
	rs.IDLabel.LeaveOut(next, sent)
	revision, labelled := digestOfWork(next), digestOfWork(with)
	same := sets.New(revision)
	for _, form := range without {
		same.Insert(digestOfWork(form))
	}
	last := rs.Progress.Receipts[keys.Path(ref)].For
	if sent || last == labelled {
		rs.Progress.IDLabel = true
		same.Insert(labelled)
	}
	if same.Has(last) {
		return last, nil
	}
	// A Job that is running has no receipt yet. Its revision is in doubt only if the label is sent, or was all that a map held.
	tidy, untidy := digestOfWork(without[len(without)-1]), digestOfWork(without[0])
	inDoubt := sent || revision != tidy || rs.IDLabel.In(job) && revision != untidy
	if !inDoubt || !object.HasAnnotation(rs.Parent, keys.OnParent("set", rs.Set)) {
		return revision, nil
	}
	return rs.runningRevision(ctx, ref, same, revision)
}

// runningRevision returns the one of same that the live Job has, or else next. It reads the Job once.
func (rs *Receipts) runningRevision(ctx context.Context, ref report.Ref, same sets.Set[string], next string) (string, error) {
	if known := rs.Progress.Running[keys.Path(ref)]; same.Has(known) {
		return known, nil
	}
	live := object.Named(ref, "v1")
	if err := rs.Members.Get(ctx, client.ObjectKeyFromObject(live), live); client.IgnoreNotFound(err) != nil {
		return "", err
	}
	if running := object.Annotation(live, keys.Revision); same.Has(running) {
		next = running
	}
	if rs.Progress.Running == nil {
		rs.Progress.Running = map[string]string{}
	}
	rs.Progress.Running[keys.Path(ref)] = next
	return next, nil
}

// digestOfWork leaves out the fields that change nothing about what a Job does.
func digestOfWork(job map[string]any) string {
	work := map[string]any{"revision": object.Annotation(&unstructured.Unstructured{Object: job}, keys.Revision)}
	spec, _ := job["spec"].(map[string]any)
	for key, value := range spec {
		if key != ttl && key != "suspend" {
			work[key] = value
		}
	}
	digest, _ := body.Digest(work, object.Job) // it was decoded from JSON
	return digest
}
