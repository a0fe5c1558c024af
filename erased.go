package reconcilekit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/status"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file deals with a parent whose annotations were erased, as kubectl replace does.

// looksNew reports whether parent has neither a record nor a progress. Erasing only the
// progress is how a person has a Job run again.
func looksNew(parent client.Object, set string) bool {
	return !object.HasAnnotation(parent, keys.OnParent("set", set)) && !object.HasAnnotation(parent, keys.OnParent("progress", set))
}

// backups has the progress annotation that each parent had after its last pass.
type backups struct {
	mu    sync.Mutex
	byUID map[types.UID]string
}

// erased returns the progress of a parent that has lost it, if this process knows it.
func (b *backups) erased(parent client.Object, set string) (text string, known bool) {
	if !looksNew(parent, set) {
		return "", false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	text, known = b.byUID[parent.GetUID()]
	return text, known
}

// note is for the end of a pass.
func (b *backups) note(parent client.Object, set string, res Result) {
	switch {
	case res.op == tearingDown && res.Done():
		b.forget(parent)
	case res.op != previewing && !res.stale && !looksNew(parent, set):
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.byUID == nil {
			b.byUID = map[types.UID]string{}
		}
		b.byUID[parent.GetUID()] = object.Annotation(parent, keys.OnParent("progress", set))
	}
}

func (b *backups) forget(parent client.Object) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.byUID, parent.GetUID())
}

// doubtJobs gives a failed receipt to each run-once Job that may have run before the parent's
// annotations were erased, unseen by this process. It reports whether there is such a Job.
func doubtJobs(ctx context.Context, p *pass) (bool, error) {
	jobs := p.receipts.jobs()
	if _, known := p.backups.erased(p.parent, p.setName); len(jobs) == 0 || known || !looksNew(p.parent, p.setName) || p.parent.GetUID() == "" {
		return false, nil
	}
	if synced, err := wasSynced(ctx, p); err != nil || !synced {
		return false, err
	}
	doubted := false
	for _, ref := range jobs {
		live, err := readMember(ctx, p.set, ref, "v1")
		if err != nil {
			return false, err
		}
		if live == nil || live.GetDeletionTimestamp() != nil {
			doubted = true
			p.receipts.write(ref, fmt.Sprintf(`it may have run already, as the parent's annotations were erased. To run it, change its annotation `+
				`reconcilekit.io/revision. To count it as done, remove "failed" from its receipt in the parent's annotation %s`, keys.OnParent("progress", p.setName)))
		}
	}
	return doubted, nil
}

// wasReady reports whether parent's status, which outlasts kubectl replace, has a
// condition of ours that no other set on the parent can account for.
func wasReady(parent client.Object) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Keys(parent.GetAnnotations())), keys.IsOnParent) &&
		strings.HasPrefix(status.Message(parent, "Ready"), allAre)
}

// wasSynced also looks, where the desired objects go, for a member that was created for this very parent.
func wasSynced(ctx context.Context, p *pass) (bool, error) {
	if wasReady(p.parent) {
		return true, nil
	}
	id, err := p.ID(p.parent)
	if err != nil {
		return false, err
	}
	type place struct {
		gvk       schema.GroupVersionKind
		namespace string
	}
	seen, born := sets.New[place](), p.parent.GetCreationTimestamp()
	// A takeover marks members before the record is written, so then only an apply shows an earlier Sync.
	takeover := len(p.opts.Apply.Takeover.Kinds) > 0 || p.opts.Apply.Takeover.Tool != ""
	for _, obj := range p.set.Desired() {
		gvk, _ := object.Kind(obj, p.members.Scheme())
		at := place{gvk, obj.GetNamespace()}
		if seen.Has(at) || object.Annotation(obj, keys.Ownership) != "" || outOfBounds(p, obj) {
			continue
		}
		seen.Insert(at)
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
		err := p.members.List(ctx, list, client.InNamespace(at.namespace), client.MatchingLabels{keys.PartOf: id})
		// A kind that is forbidden or not served is left for its objects to report. So is any that the set may have to bring up.
		if err != nil && object.IsBuiltIn(gvk.Group) && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
			return false, fail.On(p.ref, fmt.Errorf("looking for members from before its annotations were erased: %w", err))
		}
		if slices.ContainsFunc(list.Items, func(member metav1.PartialObjectMetadata) bool {
			ref := report.Ref{Group: gvk.Group, Kind: gvk.Kind, Namespace: member.Namespace, Name: member.Name}
			return keys.SetOf(ref, &member) == id && !member.CreationTimestamp.Before(&born) && (!takeover || object.HasAnnotation(&member, keys.Applied))
		}) {
			return true, nil
		}
	}
	return false, nil
}

// outOfBounds reports whether Config.Namespaces rules out a list where obj goes.
func outOfBounds(p *pass, obj client.Object) bool {
	if allowed := p.inputs.namespaces; len(allowed) == 0 || slices.Contains(allowed, obj.GetNamespace()) {
		return false
	}
	namespaced, err := p.members.IsObjectNamespaced(obj)
	return namespaced || err != nil
}
