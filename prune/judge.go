package prune

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keep"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/witness"
	"github.com/reconcilekit/reconcilekit/report"
)

// askAgain is the requeue delay for an entry that waits, as the caller may have no watch that would wake it.
const askAgain = 5 * time.Second

// judge decides what becomes of c, and writes nothing.
func (p *pass) judge(ctx context.Context, c *child) report.Entry {
	entry, err := p.decide(ctx, c)
	if errors.Is(err, report.ErrStale) {
		return changed(c.ref)
	}
	if err != nil {
		return fail.Entry(c.ref, err)
	}
	entry.Ref = c.ref
	return entry
}

func kept(why string) report.Entry { return report.Entry{Action: report.Kept, Message: why} }

func (p *pass) decide(ctx context.Context, c *child) (report.Entry, error) {
	if !p.replacing && p.wanted.has(c.ref) {
		return report.Entry{}, fail.Permanent(c.ref, "it is desired, so it is not deleted")
	}
	if user, err := p.desiredUser(*c); err != nil || user != nil {
		return report.Entry{Action: report.InUse, Message: fmt.Sprintf("kept while %s is desired", user)}, err
	}
	if c.obj.GetResourceVersion() == "" {
		return report.Entry{}, fail.Permanent(c.ref, "it has no resourceVersion: only an object read from the cluster can be deleted")
	}
	if c.ref == p.parent && c.obj.GetUID() == p.Parent.GetUID() {
		return report.Entry{}, fail.Permanent(c.ref, "it is the parent, so it is not deleted")
	}
	if p.Teardown && (p.Options.Orphan || witness.Orphaned(p.Parent, keys.SetOf(c.ref, c.obj))) {
		return kept("all children are orphaned"), nil
	}
	if c.obj.GetDeletionTimestamp() != nil {
		if c.gvk.GroupKind() == object.PV && !p.replacing {
			// A PersistentVolume stays terminating until its claim is gone, so do not wait if the claim stays.
			if entry, err := p.judgeVolume(ctx, c); err == nil && entry.Action == report.Kept {
				return entry, nil
			}
		}
		return object.Terminating(c.ref, c.obj), nil
	}
	if isPaused(*c) {
		return report.Entry{Action: report.Paused, Waiting: true, Message: "paused by annotation " + keys.Paused}, nil
	}
	if why := p.keptBecause(*c); why != "" {
		if hint := keys.CopyHint(why, c.obj, p.Parent); hint != "" {
			why += "; " + hint
		}
		return kept(why), nil
	}
	if entry, err := p.judgeOldPods(ctx, *c); err != nil || entry.Action != "" {
		return entry, err
	}
	if entry, err := p.judgeContents(ctx, c); err != nil || entry.Action != "" {
		return entry, err
	}
	if entry, err := p.judgeHandOver(ctx, *c); err != nil || entry.Action != "" {
		return entry, err
	}
	return p.ask(ctx, c)
}

func isPaused(c child) bool { return object.Annotation(c.obj, keys.Paused) == "true" }

// keptBecause returns the reason to keep c that its metadata and the options give, or "".
func (p *pass) keptBecause(c child) string {
	o := p.Options
	rules := keep.Rules{Policy: string(o.Keep), DeleteNamespaces: o.DeleteNamespaces, DeleteCRDs: o.DeleteCRDs, DeletePVCs: o.DeletePVCs,
		IgnoredMarkers: o.IgnoreKeepMarkers, Teardown: p.Teardown, Replacing: p.replacing}
	if why := rules.Because(c.gvk.GroupKind(), c.obj); why != "" {
		return why
	}
	if owner := p.rivalController(c); owner != nil {
		return fmt.Sprintf("it is controlled by %s %s", owner.Kind, owner.Name)
	}
	if link, ok := keys.ReadLink(c.ref, c.obj); ok && link.Owner() != p.parent && keys.SetOf(c.ref, c.obj) == "" {
		return "it is owned by " + link.Owner().String()
	}
	return ""
}

// rivalController returns c's controller if that is not the parent. Such an object
// has copied the label by which it was listed, or another controller has adopted it.
func (p *pass) rivalController(c child) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(c.obj)
	if owner == nil || owner.UID == p.Parent.GetUID() {
		return nil
	}
	if object.AppliedOwner(c.obj, c.obj.GetLabels()[keys.ManagedBy], owner.UID) {
		return nil // the reference was part of the desired object
	}
	return owner
}

// deletesClaims reports whether the garbage collector would delete a StatefulSet's volume claims with it.
func (p *pass) deletesClaims(c child) bool {
	if c.gvk.GroupKind() != object.StatefulSet || p.propagation(c) == metav1.DeletePropagationOrphan {
		return false
	}
	content, _ := object.Content(c.obj)
	policy, _, _ := unstructured.NestedString(content, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	return policy == "Delete"
}

// ask lets the caller's BeforeDelete decide on an object that every other rule would delete.
func (p *pass) ask(ctx context.Context, c *child) (report.Entry, error) {
	if p.Options.BeforeDelete == nil || p.dryRun {
		return report.Entry{Action: report.Deleted}, nil
	}
	if _, partial := c.obj.(*metav1.PartialObjectMetadata); partial {
		if err := p.refresh(ctx, c); err != nil {
			return report.Entry{}, err
		}
	}
	verdict, err := p.Options.BeforeDelete(ctx, clone(c.obj))
	switch {
	case err != nil:
		return report.Entry{}, fmt.Errorf("BeforeDelete: %w", err)
	case verdict == VerdictDelete:
		return report.Entry{Action: report.Deleted}, nil
	case verdict == VerdictKeep:
		return kept("BeforeDelete said to keep it"), nil
	}
	return report.Entry{Action: report.Pending, Waiting: true, Message: "BeforeDelete said to wait", RetryAfter: askAgain}, nil
}
