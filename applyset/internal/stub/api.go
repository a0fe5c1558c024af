// Package stub lets a test build the parts of a pass with no server.
package stub

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/kube"
)

// API is a kube.API over a few objects in memory. It serves the kinds in [served], and cannot watch.
type API struct {
	kube.API
	Objects []*unstructured.Unstructured
	// Fail has the error for a request, by the text that Requests gives for it.
	Fail map[string]error
	// DryRun turns each patch into a dry run, as a manager's client can.
	DryRun bool

	mu       sync.Mutex
	requests []string
}

var served = []kube.Resource{
	{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("ConfigMap"), Plural: "configmaps", Namespaced: true},
	{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Secret"), Plural: "secrets", Namespaced: true},
	{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Namespace"), Plural: "namespaces"},
}

// Requests returns those since the last call, sorted, such as "get a, list Secret, patch a". Lookups do not count.
func (a *API) Requests() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	all := slices.Sorted(slices.Values(a.requests))
	a.requests = nil
	return strings.Join(all, ", ")
}

func (a *API) request(text string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.requests = append(a.requests, text)
	return a.Fail[text]
}

// Find implements kube.API.
func (a *API) Find(_ context.Context, gvk schema.GroupVersionKind) (kube.Resource, error) {
	for _, res := range served {
		if res.GroupKind() == gvk.GroupKind() {
			return res, nil
		}
	}
	return kube.Resource{}, kube.ErrNotServed
}

// Kinds implements kube.API.
func (a *API) Kinds(context.Context) (all []kube.Resource, unknown []string, err error) {
	return slices.Clone(served), nil, nil
}

// Get implements kube.API.
func (a *API) Get(_ context.Context, res kube.Resource, namespace, name string) (*unstructured.Unstructured, error) {
	if err := a.request("get " + name); err != nil {
		return nil, err
	}
	return a.stored(res.Kind, namespace, name).DeepCopy(), nil
}

func (a *API) stored(kind, namespace, name string) *unstructured.Unstructured {
	for _, obj := range a.Objects {
		if obj.GetKind() == kind && obj.GetNamespace() == namespace && obj.GetName() == name {
			return obj
		}
	}
	return nil
}

// List implements kube.API. It ignores a field selector, and always gives whole objects.
func (a *API) List(_ context.Context, q kube.Query, visit func(client.Object)) (string, error) {
	if err := a.request("list " + q.Kind.Kind); err != nil {
		return "", err
	}
	selector, err := labels.Parse(q.Options.LabelSelector)
	if err != nil {
		return "", err
	}
	for _, obj := range a.Objects {
		inScope := obj.GetKind() == q.Kind.Kind && (q.Namespace == "" || obj.GetNamespace() == q.Namespace)
		if inScope && selector.Matches(labels.Set(obj.GetLabels())) {
			visit(obj.DeepCopy())
		}
	}
	return "100", nil
}

// Patch implements kube.API. It takes any patch for a merge patch, and checks no precondition.
func (a *API) Patch(
	_ context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption,
) (*unstructured.Unstructured, error) {
	if err := a.request("patch " + obj.GetName()); err != nil {
		return nil, err
	}
	stored := a.stored(obj.GetObjectKind().GroupVersionKind().Kind, obj.GetNamespace(), obj.GetName())
	if stored == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, obj.GetName())
	}
	data, err := patch.Data(obj)
	if err != nil {
		return nil, err
	}
	var change map[string]any
	if err := json.Unmarshal(data, &change); err != nil {
		return nil, err
	}
	reply := stored.DeepCopy()
	merge(reply.Object, change)
	if a.DryRun {
		opts = append(slices.Clip(opts), client.DryRunAll)
	}
	if len(new(client.PatchOptions).ApplyOptions(opts).DryRun) == 0 {
		reply.SetResourceVersion(stored.GetResourceVersion() + "0")
		reply.DeepCopyInto(stored)
	}
	return reply, nil
}

func merge(into, change map[string]any) {
	for key, value := range change {
		section, isMap := value.(map[string]any)
		old, wasMap := into[key].(map[string]any)
		switch {
		case value == nil:
			delete(into, key)
		case isMap && wasMap:
			merge(old, section)
		default:
			into[key] = value
		}
	}
}
