package converge

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file is about a StatefulSet whose replacement has to wait. All that an update can do is done meanwhile.

// partly ends the digest of a form of which only the rest was applied. With the whole form's
// digest, this release and earlier ones would take the immutable fields for a webhook's work.
const partly = "-partly"

type putOff struct {
	why string
	// holdsTemplate means that the desired Pod template does not fit the live immutable fields, and waits too.
	holdsTemplate bool
}

func (p putOff) explain(entry *report.Entry) {
	if p.why == "" {
		return
	}
	entry.PutOff = p.why
	if p.holdsTemplate && !entry.Waiting {
		entry.Waiting, entry.Message = true, "its new Pod template waits for its replacement"
	}
}

// putOffReplacement has the next decision start anew, from a form that has the live immutable fields.
func (t *task) putOffReplacement(ctx context.Context, why string) (err error) {
	rest := *t.req.Form
	rest.Content = runtime.DeepCopyJSON(rest.Content)
	live := t.live.DeepCopy().Object
	fits := podtemplate.KeepImmutable(rest.Content, live, fields.Applied(live, t.engine.Manager))
	if revision := object.Annotation(t.live, keys.Revision); revision != "" && object.HasAnnotation(rest.Object, keys.Revision) {
		setMeta(&unstructured.Unstructured{Object: rest.Content}, "annotations", keys.Revision, revision)
	}
	t.form, t.putOff, t.rejection, t.noPatch = &rest, putOff{why: why, holdsTemplate: !fits}, nil, false
	t.additionsProbed, t.additions = false, nil

	// The digest alone is not worth a write, in which a webhook may change the Pod template.
	rest.Digest = object.Annotation(t.live, keys.Applied)
	differs := rest.Digest == "" || t.req.Form.isPartlyAppliedTo(t.live) || t.facts().Live.Differs
	if !differs {
		differs, err = t.removesValues(ctx)
	}
	if differs {
		rest.Digest = t.req.Form.Digest + partly
	}
	return err
}

// removesValues finds the changes that only a new digest shows otherwise. To a comparison,
// a value that was emptied, or dropped from an atomic one, looks like the server's default.
func (t *task) removesValues(ctx context.Context) (bool, error) {
	after, err := t.engine.dryApply(ctx, t.body(), true)
	if fail.IsFieldRejection(err) {
		return true, nil // the apply reports it
	} else if err != nil || t.diff(t.live, after) == nil {
		return false, err
	}
	// What an apply of the same fields changes too is admission's work.
	same := &unstructured.Unstructured{Object: fields.Applied(t.live.DeepCopy().Object, t.engine.Manager)}
	same.SetGroupVersionKind(t.form.GVK)
	same.SetNamespace(t.form.Ref.Namespace)
	same.SetName(t.form.Ref.Name)
	if same, err = t.engine.dryApply(ctx, same, true); err != nil {
		return false, err
	}
	return t.diff(same, after) != nil, nil
}

func (f *Form) isPartlyAppliedTo(live *unstructured.Unstructured) bool {
	return object.Annotation(live, keys.Applied) == f.Digest+partly
}
