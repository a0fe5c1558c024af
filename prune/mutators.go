package prune

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/webhook"
)

// This file stands in for a dry run that the server refuses. A quota is checked after all mutation, and its refusal shows none of that.

// mutatorKinds are what can change a StatefulSet as it is created, each with the versions that a supported server may have.
var mutatorKinds = []struct {
	name     string
	versions []string
}{
	{"MutatingWebhookConfiguration", []string{"v1"}},
	{"MutatingAdmissionPolicy", []string{"v1", "v1beta1", "v1alpha1"}},
}

// mayBeMutated says why admission may change set as it is created, or returns "" if nothing can.
func (p *pass) mayBeMutated(ctx context.Context, set client.Object) (why string, _ error) {
	namespace, err := p.read(ctx, object.Namespace.WithVersion("v1"), "", set.GetNamespace())
	if apierrors.IsForbidden(err) {
		namespace = nil
	} else if err != nil {
		return "", fmt.Errorf("reading its Namespace: %w", err)
	}
	for _, kind := range mutatorKinds {
		all, err := p.listMutators(ctx, kind.name, kind.versions)
		if apierrors.IsForbidden(err) {
			return "the operator may not list the kind " + kind.name + " to rule out a change of its Pod template", nil
		} else if err != nil {
			return "", fmt.Errorf("listing the kind %s: %w", kind.name, err)
		}
		for i := range all {
			if webhook.MayReviewCreate(&all[i], set, namespace) {
				return kind.name + " " + all[i].GetName() + " may change its Pod template", nil
			}
		}
	}
	return "", nil
}

// listMutators uses the first of the versions that is served. If none is, there are no such objects.
func (p *pass) listMutators(ctx context.Context, kind string, versions []string) ([]unstructured.Unstructured, error) {
	for _, version := range versions {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(schema.GroupVersionKind{Group: admissionv1.GroupName, Version: version, Kind: kind + "List"})
		if err := p.Client.List(ctx, list, direct.NoInformer); !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) {
			return list.Items, err
		}
	}
	return nil, nil
}
