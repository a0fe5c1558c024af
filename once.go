package reconcilekit

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// This file handles what must happen only once: a Job's run and a Secret's generation.

// receipt shows that it has happened, even when the object is gone.
type receipt struct {
	// For is the digest of the Job's spec, or the Secret's GenerateAnnotation.
	For string `json:"for"`
	// Failed is why the Job failed.
	Failed string `json:"failed,omitempty"`
}

// once is a desired object that gets a receipt.
type once struct {
	revision string
	secret   bool
	// ttlWithheld means that the Job is applied without its TTL, which holds it until the receipt is written.
	ttlWithheld bool
}

func (p *pass) receipt(ref report.Ref, o once) (receipt, bool) {
	r, ok := p.progress.Receipts[keys.Path(ref)]
	return r, ok && r.For == o.revision
}

// noteOnce returns obj in the form to apply.
func (p *pass) noteOnce(ref report.Ref, obj client.Object) (client.Object, error) {
	gk := object.GroupKind(ref)
	if gk != object.Secret && object.HasAnnotation(obj, GenerateAnnotation) || gk != object.Job && object.HasAnnotation(obj, RunOnceAnnotation) {
		return nil, fmt.Errorf("%s is for Secrets, and %s for Jobs", GenerateAnnotation, RunOnceAnnotation)
	}
	ref.Namespace = cmp.Or(ref.Namespace, p.ref.Namespace)
	if gk == object.Job && object.Annotation(obj, applyset.OwnershipAnnotation) == "" {
		return p.noteJob(ref, obj)
	}
	if !object.HasAnnotation(obj, GenerateAnnotation) {
		return obj, nil
	}
	if p.opts.Generate == nil {
		return nil, fmt.Errorf("it has the annotation %s, but Options.Generate is not set", GenerateAnnotation)
	}
	p.addOnce(ref, once{revision: object.Clip(object.Annotation(obj, GenerateAnnotation), 64), secret: true})
	ignored := strings.TrimSuffix("data,"+object.Annotation(obj, applyset.IgnoreFieldsAnnotation), ",")
	return object.Annotated(obj, applyset.IgnoreFieldsAnnotation, ignored), nil
}

func (p *pass) addOnce(ref report.Ref, o once) {
	if p.once == nil {
		p.once = map[report.Ref]once{}
	}
	p.once[ref] = o
}

func (p *pass) noteJob(ref report.Ref, obj client.Object) (client.Object, error) {
	const ttl = "ttlSecondsAfterFinished"
	content, err := body.Of(obj, object.Job)
	if err != nil {
		return nil, err
	}
	spec, _ := content["spec"].(map[string]any)
	_, hasTTL := spec[ttl]
	// Without a receipt, a Job with a TTL would run again each time that it is cleaned up.
	byDefault := hasTTL || object.HasAnnotation(obj, "helm.sh/hook") || object.HasAnnotation(obj, "argocd.argoproj.io/hook")
	if runOnce, err := object.Flag(obj, RunOnceAnnotation, byDefault); err != nil || !runOnce {
		return obj, err
	}
	if update, _ := object.Flag(obj, applyset.UpdateAnnotation, !p.opts.Apply.NoUpdate); !update {
		// The Job of an earlier spec would pass for this one's run.
		return nil, fmt.Errorf(`a run-once Job must be updated; give it %s: "true" or %s: "false"`, applyset.UpdateAnnotation, RunOnceAnnotation)
	}
	work := map[string]any{"revision": object.Annotation(obj, applyset.RevisionAnnotation)}
	for key, value := range spec {
		if key != ttl && key != "suspend" {
			work[key] = value
		}
	}
	revision, err := body.Digest(work, object.Job)
	if err != nil {
		return nil, err
	}
	o := once{revision: revision}
	if _, done := p.receipt(ref, o); !done && hasTTL {
		delete(spec, ttl)
		o.ttlWithheld = true
	}
	p.addOnce(ref, o)
	content["apiVersion"], content["kind"] = "batch/v1", object.Job.Kind
	return object.Annotated(&unstructured.Unstructured{Object: content}, applyset.RevisionAnnotation, revision), nil
}

func (p *pass) onCreate() map[report.Ref]func(context.Context, *unstructured.Unstructured, bool) (bool, error) {
	hooks := map[report.Ref]func(context.Context, *unstructured.Unstructured, bool) (bool, error){}
	for ref, o := range p.once {
		_, done := p.receipt(ref, o)
		if !o.secret && !done {
			continue
		}
		hooks[ref] = func(ctx context.Context, obj *unstructured.Unstructured, dryRun bool) (bool, error) {
			switch {
			case !o.secret:
				return false, nil
			case done:
				return false, fail.Permanent(ref, "it was generated once and is now missing; restore it, or change the value of %s to have it generated anew", GenerateAnnotation)
			case dryRun:
				delete(obj.Object, "type") // which may require the keys that are yet to be generated
				return true, nil
			}
			return true, p.generate(ctx, obj)
		}
	}
	return hooks
}

func (p *pass) generate(ctx context.Context, secret *unstructured.Unstructured) error {
	data, err := p.opts.Generate(ctx, secret.DeepCopy())
	if err == nil && len(data) == 0 {
		err = errors.New("it returned no data")
	}
	for key, value := range data {
		if err == nil {
			err = unstructured.SetNestedField(secret.Object, base64.StdEncoding.EncodeToString(value), "data", key)
		}
	}
	if err != nil {
		return fmt.Errorf("generating it: %w", err)
	}
	return nil
}

// withReceipts writes the receipts of a step before the next one can start.
func (p *pass) withReceipts(apply waves.Func) waves.Func {
	if len(p.once) == 0 {
		return apply
	}
	return func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		entries, err := apply(ctx, objs)
		if entries == nil {
			return nil, err
		}
		for i := range entries {
			if o, ok := p.once[entries[i].Ref]; ok {
				p.settleOnce(&entries[i], o)
			}
		}
		if err := p.saveProgress(ctx); err != nil {
			return nil, err
		}
		return entries, entries.Err()
	}
}

// withoutReceipts erases a generated Secret's receipt before the Secret goes. Else
// it would count as lost if it were desired again before the whole prune is done.
func (p *pass) withoutReceipts(remove waves.Func) waves.Func {
	if len(p.progress.Receipts) == 0 || p.parent.GetDeletionTimestamp() != nil {
		return remove
	}
	return func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		for _, obj := range objs {
			if ref, _, err := object.Identify(obj, p.members.Scheme()); err == nil && object.GroupKind(ref) == object.Secret {
				delete(p.progress.Receipts, keys.Path(ref))
			}
		}
		if err := p.saveProgress(ctx); err != nil {
			return nil, err
		}
		return remove(ctx, objs)
	}
}

func (p *pass) settleOnce(entry *report.Entry, o once) {
	there := object.Written(entry.Action)
	r, done := p.receipt(entry.Ref, o)
	if !done {
		finished := !entry.Waiting && (entry.Err == nil || report.IsPermanent(entry.Err))
		if !there {
			return
		}
		if !o.secret && !finished {
			// Another spec has begun to run, so a return to the earlier one is a change too.
			delete(p.progress.Receipts, keys.Path(entry.Ref))
			return
		}
		r = receipt{For: o.revision}
		var failure *report.Error
		if !o.secret && errors.As(entry.Err, &failure) {
			r.Failed = object.Clip(failure.Err.Error(), 200)
		}
		if p.progress.Receipts == nil {
			p.progress.Receipts = map[string]receipt{}
		}
		p.progress.Receipts[keys.Path(entry.Ref)] = r
	}
	terminating := !entry.Since.IsZero()
	if o.secret || !there && !terminating {
		return
	}
	// From here on the receipt speaks for the Job.
	*entry = report.Entry{Ref: entry.Ref, Action: entry.Action}
	if terminating {
		entry.Action = report.Unchanged
	}
	if r.Failed != "" {
		entry.Err = fail.Permanent(entry.Ref, "%s", r.Failed)
	} else if o.ttlWithheld {
		entry.Action, entry.Waiting, entry.Message, entry.RetryAfter = report.Pending, true, "it has completed, and gets its TTL next", 10*time.Millisecond
	}
}
