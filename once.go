package reconcilekit

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/idlabel"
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

// receipts keeps them during one pass.
type receipts struct {
	parent   client.Object
	set      string
	members  client.Client
	idLabel  *idlabel.Label
	opts     *Options
	progress *progress
	save     func(context.Context) error
	// once has the desired objects that get a receipt.
	once map[report.Ref]once
}

// jobs returns the run-once Jobs, sorted.
func (rs *receipts) jobs() []report.Ref {
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(rs.once), report.Ref.Compare), func(ref report.Ref) bool { return rs.once[ref].secret })
}

// write notes the outcome of ref's current revision, for the next save.
func (rs *receipts) write(ref report.Ref, failed string) receipt {
	if rs.progress.Receipts == nil {
		rs.progress.Receipts = map[string]receipt{}
	}
	r := receipt{For: rs.once[ref].revision, Failed: failed}
	rs.progress.Receipts[keys.Path(ref)] = r
	delete(rs.progress.Running, keys.Path(ref))
	return r
}

// retire forgets the receipts of objects that are no longer desired.
func (rs *receipts) retire() {
	wanted := map[string]bool{}
	for ref := range rs.once {
		wanted[keys.Path(ref)] = true
	}
	maps.DeleteFunc(rs.progress.Receipts, func(path string, _ receipt) bool { return !wanted[path] })
	maps.DeleteFunc(rs.progress.Running, func(path, _ string) bool { return !wanted[path] })
}

func (rs *receipts) find(ref report.Ref, o once) (receipt, bool) {
	r, ok := rs.progress.Receipts[keys.Path(ref)]
	return r, ok && r.For == o.revision
}

// note returns obj in the form to apply.
func (rs *receipts) note(ctx context.Context, ref report.Ref, obj client.Object) (client.Object, error) {
	gk := object.GroupKind(ref)
	if gk != object.Secret && object.HasAnnotation(obj, GenerateAnnotation) || gk != object.Job && object.HasAnnotation(obj, RunOnceAnnotation) {
		return nil, fail.Permanent(ref, "%s is for Secrets, and %s for Jobs", GenerateAnnotation, RunOnceAnnotation)
	}
	if object.HasAnnotation(obj, ManagedKeysAnnotation) && !object.HasAnnotation(obj, GenerateAnnotation) {
		return nil, fail.Permanent(ref, "%s is for a Secret with %s", ManagedKeysAnnotation, GenerateAnnotation)
	}
	ref.Namespace = cmp.Or(ref.Namespace, rs.parent.GetNamespace())
	if gk == object.Job && object.Annotation(obj, applyset.OwnershipAnnotation) == "" {
		return rs.noteJob(ctx, ref, obj)
	}
	if !object.HasAnnotation(obj, GenerateAnnotation) {
		return obj, nil
	}
	if rs.opts.Generate == nil {
		return nil, fail.Permanent(ref, "it has the annotation %s, but Options.Generate is not set", GenerateAnnotation)
	}
	rs.add(ref, once{revision: object.Clip(object.Annotation(obj, GenerateAnnotation), 64), secret: true})
	generated, err := generatedData(obj)
	if err != nil {
		return nil, fail.Permanent(ref, "%w", err)
	}
	ignored := strings.TrimSuffix(generated+","+object.Annotation(obj, applyset.IgnoreFieldsAnnotation), ",")
	return object.Annotated(obj, applyset.IgnoreFieldsAnnotation, ignored), nil
}

func (rs *receipts) add(ref report.Ref, o once) {
	if rs.once == nil {
		rs.once = map[report.Ref]once{}
	}
	rs.once[ref] = o
}

func (rs *receipts) noteJob(ctx context.Context, ref report.Ref, obj client.Object) (client.Object, error) {
	content, err := body.Of(obj, object.Job)
	if err != nil {
		return nil, fail.Permanent(ref, "%w", err)
	}
	spec, _ := content["spec"].(map[string]any)
	_, hasTTL := spec[ttl]
	// Without a receipt, a Job with a TTL would run again each time that it is cleaned up.
	byDefault := hasTTL || object.HasAnnotation(obj, "helm.sh/hook") || object.HasAnnotation(obj, "argocd.argoproj.io/hook")
	if runOnce, err := object.Flag(obj, RunOnceAnnotation, byDefault); err != nil {
		return nil, fail.Permanent(ref, "%w", err)
	} else if !runOnce {
		return obj, nil
	}
	if update, _ := object.Flag(obj, applyset.UpdateAnnotation, !rs.opts.Apply.NoUpdate); !update {
		// The Job of an earlier spec would pass for this one's run.
		return nil, fail.Permanent(ref, `a run-once Job must be updated; give it %s: "true" or %s: "false"`, applyset.UpdateAnnotation, RunOnceAnnotation)
	}
	revision, err := rs.revisionOf(ctx, ref, content)
	if err != nil {
		return nil, fail.On(ref, err)
	}
	o := once{revision: revision}
	if _, done := rs.find(ref, o); !done && hasTTL {
		delete(spec, ttl)
		o.ttlWithheld = true
	}
	rs.add(ref, o)
	content["apiVersion"], content["kind"] = "batch/v1", object.Job.Kind
	return object.Annotated(&unstructured.Unstructured{Object: content}, applyset.RevisionAnnotation, revision), nil
}

func (rs *receipts) onCreate() map[report.Ref]func(context.Context, *unstructured.Unstructured, bool) (bool, error) {
	hooks := map[report.Ref]func(context.Context, *unstructured.Unstructured, bool) (bool, error){}
	for ref, o := range rs.once {
		_, done := rs.find(ref, o)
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
			return true, rs.generate(ctx, obj)
		}
	}
	return hooks
}

func (rs *receipts) generate(ctx context.Context, secret *unstructured.Unstructured) error {
	data, err := rs.opts.Generate(ctx, secret.DeepCopy())
	if err == nil && len(data) == 0 {
		err = errors.New("it returned no data")
	} else if err == nil {
		err = checkGenerated(secret, data)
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

// writing writes the receipts of a step before the next one can start.
func (rs *receipts) writing(apply waves.Func) waves.Func {
	if len(rs.once) == 0 {
		return apply
	}
	return func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		entries, err := apply(ctx, objs)
		if entries == nil {
			return nil, err
		}
		for i := range entries {
			if o, ok := rs.once[entries[i].Ref]; ok {
				rs.settle(&entries[i], o)
			}
		}
		if err := rs.save(ctx); err != nil {
			return nil, err
		}
		return entries, entries.Err()
	}
}

// erasing erases a generated Secret's receipt before the Secret goes. Else
// it would count as lost if it were desired again before the whole prune is done.
func (rs *receipts) erasing(remove waves.Func) waves.Func {
	if len(rs.progress.Receipts) == 0 || rs.parent.GetDeletionTimestamp() != nil {
		return remove
	}
	return func(ctx context.Context, objs []client.Object) (report.Entries, error) {
		for _, obj := range objs {
			if ref, _, err := object.Identify(obj, rs.members.Scheme()); err == nil && object.GroupKind(ref) == object.Secret {
				delete(rs.progress.Receipts, keys.Path(ref))
			}
		}
		if err := rs.save(ctx); err != nil {
			return nil, err
		}
		return remove(ctx, objs)
	}
}

func (rs *receipts) settle(entry *report.Entry, o once) {
	there := object.Written(entry.Action)
	r, done := rs.find(entry.Ref, o)
	if !done {
		finished := !entry.Waiting && (entry.Err == nil || report.IsPermanent(entry.Err))
		if !there {
			return
		}
		if !o.secret && !finished {
			// Another spec has begun to run, so a return to the earlier one is a change too.
			delete(rs.progress.Receipts, keys.Path(entry.Ref))
			return
		}
		failed := ""
		var failure *report.Error
		if !o.secret && errors.As(entry.Err, &failure) {
			failed = object.Clip(failure.Err.Error(), 200)
		}
		r = rs.write(entry.Ref, failed)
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
