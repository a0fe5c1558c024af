package main

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// versions maps each member to its resourceVersion.
type versions map[client.ObjectKey]string

func (v versions) changedSince(before versions) (changed int) {
	for name, version := range v {
		if before[name] != version {
			changed++
		}
	}
	return changed
}

func (p *plane) liveMembers(ctx context.Context, namespace string) ([]unstructured.Unstructured, error) {
	members, err := labels.Parse(memberLabel + ",!" + parentLabel)
	if err != nil {
		return nil, err
	}
	var live []unstructured.Unstructured
	for _, kind := range kinds {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if err := p.Client().List(ctx, list, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: members}); err != nil {
			return nil, fmt.Errorf("list each %s in %s: %w", kind.Kind, namespace, err)
		}
		live = append(live, list.Items...)
	}
	return live, nil
}

// verify checks that the workloads' namespaces hold exactly their members, with
// every desired value.
func (p *plane) verify(ctx context.Context, work ...workload) (versions, error) {
	desired := map[client.ObjectKey]*unstructured.Unstructured{}
	namespaces := map[string]bool{}
	for _, w := range work {
		objs, err := w.manifests()
		if err != nil {
			return nil, err
		}
		for _, obj := range objs {
			desired[client.ObjectKeyFromObject(obj)] = obj
		}
		namespaces[w.namespace] = true
	}
	found := versions{}
	for namespace := range namespaces {
		live, err := p.liveMembers(ctx, namespace)
		if err != nil {
			return nil, err
		}
		for _, obj := range live {
			name := client.ObjectKeyFromObject(&obj)
			if want := desired[name]; want == nil || !equality.Semantic.DeepDerivative(want.Object, obj.Object) {
				return nil, fmt.Errorf("%s %s is not as desired", obj.GetKind(), name)
			}
			found[name] = obj.GetResourceVersion()
		}
	}
	return found, expectCount("members on the cluster", len(found), len(desired))
}

// verifyGone checks that no member is left, at once or within the grace period.
func (p *plane) verifyGone(ctx context.Context, w workload, grace time.Duration) error {
	deadline := time.Now().Add(grace)
	return wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		live, err := p.liveMembers(ctx, w.namespace)
		if err == nil && time.Now().After(deadline) {
			err = expectCount("members left", len(live), 0)
		}
		return len(live) == 0, err
	})
}

func expectCount(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%s: %d, expected %d", what, got, want)
	}
	return nil
}
