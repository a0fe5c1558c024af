package prune

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/direct"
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
	if successor := p.wanted.content(c.ref); successor != nil {
		admitted, err := p.createDryRun(ctx, c, successor)
		if admitted == nil {
			admitted = successor
		}
		if err != nil || podtemplate.Differences(live, admitted) == "" {
			return "", err
		}
		if podtemplate.Partitioned(successor) {
			return "its successor would ignore the partition for a new Pod template", nil
		}
	}
	// A new template may have been asked for. What admission does to the live one was not.
	admitted, err := p.createDryRun(ctx, c, live)
	if admitted == nil && err == nil {
		admitted, err = p.updateDryRun(ctx, c)
	}
	if err != nil {
		return "", err
	}
	if paths := podtemplate.Differences(live, admitted); paths != "" {
		return "admission would change its Pod template in " + paths, nil
	}
	return "", nil
}

// createDryRun returns what admission would make of content in c's place. The server shows that only for an object
// that it could create, so it goes under another name. It returns nil if that is refused, as by a full quota.
func (p *pass) createDryRun(ctx context.Context, c child, content map[string]any) (map[string]any, error) {
	given, probe := &unstructured.Unstructured{Object: content}, &unstructured.Unstructured{Object: map[string]any{"spec": content["spec"]}}
	name := "preview-" + rand.String(10)
	probe.SetGroupVersionKind(c.gvk)
	probe.SetNamespace(c.ref.Namespace)
	probe.SetName(name)
	probe.SetLabels(given.GetLabels())
	probe.SetAnnotations(given.GetAnnotations())
	err := p.Client.Create(ctx, probe, client.DryRunAll, direct.NoInformer)
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	data, err := json.Marshal(probe)
	if err != nil {
		return nil, err
	}
	// A webhook may have put the name in the template.
	err = probe.UnmarshalJSON(bytes.ReplaceAll(data, []byte(name), []byte(c.ref.Name)))
	return probe.Object, err
}

// updateDryRun returns what admission would make of c in an update that changes nothing.
func (p *pass) updateDryRun(ctx context.Context, c child) (map[string]any, error) {
	probe := object.Named(c.ref, c.gvk.Version)
	err := p.Client.Patch(ctx, probe, client.RawPatch(types.MergePatchType, []byte("{}")), client.DryRunAll, direct.NoInformer)
	return probe.Object, err
}
