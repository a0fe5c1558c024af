package prune

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/dryrun"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/report"
)

// judgeHandOver puts off the replacement of a StatefulSet whose Pods are left running, while
// its successor would replace some of them unasked. Otherwise it returns the zero entry.
func (p *pass) judgeHandOver(ctx context.Context, c child) (report.Entry, error) {
	if !p.replacing || c.gvk.GroupKind() != object.StatefulSet || p.propagation(c) != metav1.DeletePropagationOrphan {
		return report.Entry{}, nil
	}
	why, err := p.disturbsPods(ctx, c)
	if err != nil {
		return report.Entry{}, fmt.Errorf("finding out what admission would make of its successor: %w", err)
	} else if why == "" {
		return report.Entry{}, nil
	}
	message := "its replacement is put off, as " + why
	return report.Entry{Action: report.Pending, Waiting: true, Message: message, PutOff: why, RetryAfter: askAgain}, nil
}

func (p *pass) disturbsPods(ctx context.Context, c child) (why string, _ error) {
	live, err := object.Content(c.obj)
	if err != nil {
		return "", err
	}
	if podtemplate.RollingOut(live) {
		return "a rollout is under way", nil
	}
	next := live
	if successor := p.wanted.content(c.ref); successor != nil {
		next = successor
		admitted, err := p.createDryRun(ctx, c, successor)
		switch {
		case isRefusal(err):
			admitted = successor
		case err != nil || podtemplate.Differences(live, admitted) == "":
			return "", err
		}
		if podtemplate.Partitioned(successor) && podtemplate.Differences(live, admitted) != "" {
			return "its successor would ignore the partition for a new Pod template", nil
		}
	}
	// A new template may have been asked for. What admission does to the live one was not.
	return p.admissionInterferes(ctx, c, live, next)
}

// admissionInterferes says why the live Pod template might not pass unchanged to next, the successor, or returns "".
func (p *pass) admissionInterferes(ctx context.Context, c child, live, next map[string]any) (why string, _ error) {
	created, refusal := p.createDryRun(ctx, c, live)
	if refusal != nil && !isRefusal(refusal) {
		return "", refusal
	}
	if refusal == nil && podtemplate.Differences(live, created) != "" {
		return changesTemplate + podtemplate.Differences(live, created), nil
	}
	// An update follows the create, if only to put back the field managers.
	updated, err := p.updateDryRun(ctx, c)
	if err != nil {
		return "", err
	}
	if paths := podtemplate.Differences(live, updated); paths != "" {
		return changesTemplate + paths, nil
	}
	if refusal == nil {
		return "", nil
	}
	if why, err = p.mayBeMutated(ctx, probeOf(c, next)); why == "" {
		return "", err
	}
	if fail.IsOverQuota(refusal) {
		return "its ResourceQuota has no room for a dry run, and " + why, nil
	}
	return "a dry run under another name is refused, and " + why, nil
}

const changesTemplate = "admission would change its Pod template in "

// isRefusal reports whether a dry run would fare no better if it were sent again, as under a full quota.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// probeOf returns content in c's place, with only what admission goes by.
func probeOf(c child, content map[string]any) *unstructured.Unstructured {
	given, probe := &unstructured.Unstructured{Object: content}, object.Named(c.ref, c.gvk.Version)
	probe.Object["spec"] = content["spec"]
	probe.SetLabels(given.GetLabels())
	probe.SetAnnotations(given.GetAnnotations())
	return probe
}

// createDryRun returns what admission would make of content in c's place.
func (p *pass) createDryRun(ctx context.Context, c child, content map[string]any) (map[string]any, error) {
	admitted, err := dryrun.Successor(probeOf(c, content), func(probe *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		return probe, p.Client.Create(ctx, probe, client.DryRunAll, direct.NoInformer)
	})
	if err != nil {
		return nil, err
	}
	return admitted.Object, nil
}

// updateDryRun returns what admission would make of c in an update that changes nothing.
func (p *pass) updateDryRun(ctx context.Context, c child) (map[string]any, error) {
	probe := object.Named(c.ref, c.gvk.Version)
	err := p.Client.Patch(ctx, probe, client.RawPatch(types.MergePatchType, []byte("{}")), client.DryRunAll, direct.NoInformer)
	return probe.Object, err
}
