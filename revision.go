package reconcilekit

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
	forms := rs.idLabel.Forms(job, object.Job, sent)
	revisions := make([]string, len(forms))
	for i, form := range forms {
		var err error
		if revisions[i], err = digestOfWork(form); err != nil {
			return "", err
		}
	}
	if i := slices.Index(revisions, rs.progress.Receipts[keys.Path(ref)].For); i >= 0 {
		rs.progress.IDLabel = rs.progress.IDLabel || rs.idLabel.In(forms[i])
		return revisions[i], nil
	}
	if sent && len(revisions) > 1 {
		// One that is running has no receipt yet.
		live := named(ref, "v1")
		if err := rs.members.Get(ctx, client.ObjectKeyFromObject(live), live); client.IgnoreNotFound(err) != nil {
			return "", err
		}
		if running := object.Annotation(live, applyset.RevisionAnnotation); slices.Contains(revisions, running) {
			return running, nil
		}
	}
	return revisions[0], nil
}

// digestOfWork leaves out the fields that change nothing about what a Job does.
func digestOfWork(job map[string]any) (string, error) {
	work := map[string]any{"revision": object.Annotation(&unstructured.Unstructured{Object: job}, applyset.RevisionAnnotation)}
	spec, _ := job["spec"].(map[string]any)
	for key, value := range spec {
		if key != ttl && key != "suspend" {
			work[key] = value
		}
	}
	return body.Digest(work, object.Job)
}
