package prune

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// judgeVolume lets a PersistentVolume be deleted only after its claim, and keeps it if the claim stays.
// If it were deleted first, it would be terminating for as long as the claim exists.
func (p *pass) judgeVolume(ctx context.Context, volume *child) (report.Entry, error) {
	if err := p.refresh(ctx, volume); err != nil {
		return report.Entry{}, err
	}
	claim, err := p.claimOf(ctx, volume.obj.(*unstructured.Unstructured))
	if err != nil || claim == nil {
		return report.Entry{}, err
	}
	i := slices.IndexFunc(p.extra, func(c child) bool { return c.ref == *claim })
	switch {
	case p.replacing:
	case p.wanted.has(*claim):
		return report.Entry{Action: report.InUse, Message: fmt.Sprintf("kept while %s is desired", claim)}, nil
	case i < 0 || p.released.Has(*claim):
	case p.extra[i].obj.GetDeletionTimestamp() == nil && p.keptBecause(p.extra[i]) != "":
	case p.dryRun:
		return report.Entry{}, nil
	default:
		return heldBy(*claim), nil
	}
	return kept("it is bound to " + claim.String() + ", which stays"), nil
}

// claimOf returns the existing claim that volume is bound to or reserved for, or nil.
func (p *pass) claimOf(ctx context.Context, volume *unstructured.Unstructured) (*report.Ref, error) {
	text := func(u *unstructured.Unstructured, path ...string) string {
		s, _, _ := unstructured.NestedString(u.Object, path...)
		return s
	}
	ref := report.Ref{
		Kind:      object.PVC.Kind,
		Namespace: text(volume, "spec", "claimRef", "namespace"),
		Name:      text(volume, "spec", "claimRef", "name"),
	}
	if ref.Namespace == "" || ref.Name == "" {
		return nil, nil
	}
	claim, err := p.read(ctx, object.PVC.WithVersion("v1"), ref.Namespace, ref.Name)
	var bound bool
	switch {
	case apierrors.IsNotFound(err):
	case apierrors.IsForbidden(err):
		bound = text(volume, "status", "phase") == "Bound"
	case err != nil:
		return nil, fmt.Errorf("looking for %s: %w", ref, err)
	default:
		uid, name := text(volume, "spec", "claimRef", "uid"), text(claim, "spec", "volumeName")
		bound = (uid == "" || uid == string(claim.GetUID())) && (name == "" || name == volume.GetName())
	}
	if !bound {
		return nil, nil
	}
	return &ref, nil
}
