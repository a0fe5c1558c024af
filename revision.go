package reconcilekit

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// ttl is a Job's field.
const ttl = "ttlSecondsAfterFinished"

// revisionOf returns the digest that tells one run of a Job from the next. The parent's ID label may
// have come or gone since the last run, and is no reason for another.
func (rs *receipts) revisionOf(ctx context.Context, ref report.Ref, job map[string]any) (string, error) {
	sent := rs.progress.IDLabel || rs.opts.Apply.SendIDLabel
	with, without := rs.idLabel.Forms(job, object.Job)
	if with == nil {
		return digestOfWork(job), nil
	}
	next := runtime.DeepCopyJSON(job)
	rs.idLabel.LeaveOut(next, sent)
	revision, labelled := digestOfWork(next), digestOfWork(with)
	same := sets.New(revision)
	for _, form := range without {
		same.Insert(digestOfWork(form))
	}
	last := rs.progress.Receipts[keys.Path(ref)].For
	if sent || last == labelled {
		rs.progress.IDLabel = true
		same.Insert(labelled)
	}
	if same.Has(last) {
		return last, nil
	}
	if len(same) == 1 || !object.HasAnnotation(rs.parent, keys.OnParent("set", rs.set)) {
		return revision, nil
	}
	// One that is running has no receipt yet.
	live := named(ref, "v1")
	err := rs.members.Get(ctx, client.ObjectKeyFromObject(live), live)
	if running := object.Annotation(live, applyset.RevisionAnnotation); same.Has(running) {
		return running, nil
	}
	return revision, client.IgnoreNotFound(err)
}

// digestOfWork leaves out the fields that change nothing about what a Job does.
func digestOfWork(job map[string]any) string {
	work := map[string]any{"revision": object.Annotation(&unstructured.Unstructured{Object: job}, applyset.RevisionAnnotation)}
	spec, _ := job["spec"].(map[string]any)
	for key, value := range spec {
		if key != ttl && key != "suspend" {
			work[key] = value
		}
	}
	digest, _ := body.Digest(work, object.Job) // it was decoded from JSON
	return digest
}
