package search

import (
	"context"
	"slices"
	"sync"

	"github.com/go-logr/logr/funcr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/apply"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// smallOperator is made of apply, waves and prune. It reads typed objects through a manager's cache.
type smallOperator struct {
	client  client.Client
	manager string
}

func startSmall(ctx context.Context, cfg *rest.Config, namespace string) (operator, error) {
	home, err := newCluster(cfg, namespace)
	if err != nil {
		return nil, err
	}
	return smallOperator{home.GetClient(), namespace}, startCache(ctx, home)
}

func (o smallOperator) reconcile(ctx context.Context, c call) (out outcome) {
	if terminating(c.Parent) {
		return outcome{Message: "it is left to the garbage collector"}
	}
	// The log is the only place where apply.Object can say what it has removed.
	var mu sync.Mutex
	ctx = log.IntoContext(ctx, funcr.New(func(_, line string) {
		mu.Lock()
		defer mu.Unlock()
		out.Reported += line
	}, funcr.Options{}))
	entries, err := o.sync(ctx, c.Parent.DeepCopy())
	out.Done, out.Message = err == nil && entries.Done(), entries.Status().Message
	if slices.ContainsFunc(entries, func(e report.Entry) bool { return e.Action == report.InUse }) {
		out.Message += " kept while in use"
	}
	if err != nil {
		out.Message = err.Error()
	}
	if report.IsPermanent(err) {
		out.Message = gaveUp + out.Message
	}
	return out
}

func (o smallOperator) sync(ctx context.Context, parent *object) (report.Entries, error) {
	s := specOf(parent)
	var desired []client.Object
	for _, obj := range s.renderAll(parent.GetNamespace(), parent.GetLabels()) {
		desired = append(desired, o.typed(obj))
	}
	plan, err := waves.Sort(o.client.Scheme(), desired, waves.Options{NoWait: s.has("nowait")})
	if err != nil {
		return nil, err
	}
	applied, err := plan.Apply(ctx, nil, func(ctx context.Context, obj client.Object) (controllerutil.OperationResult, error) {
		opts := apply.Options{Manager: o.manager, Adopt: s.has("adopt"), ExactPodTemplates: s.has("exact")}
		if s.has("ignore") {
			opts.IgnoreFields = ignored[obj.GetObjectKind().GroupVersionKind().GroupKind()]
		}
		return apply.Object(ctx, o.client, parent, obj, opts)
	})
	if err != nil || !applied.Done() {
		return applied, err
	}
	stores := &unstructured.UnstructuredList{}
	stores.SetGroupVersionKind(appKind.GroupVersion().WithKind("StoreList"))
	kinds := []client.ObjectList{
		&corev1.ConfigMapList{}, &corev1.SecretList{}, &corev1.ServiceList{}, &appsv1.DeploymentList{}, &appsv1.StatefulSetList{}, stores,
	}
	pruned, err := prune.Owned(ctx, o.client, parent, desired, kinds, pruneOptions(s))
	return append(applied, pruned...), err
}

// typed leaves a ClusterRole as it is: a cache for one namespace would watch those of all histories.
func (o smallOperator) typed(obj *object) client.Object {
	typed, err := o.client.Scheme().New(obj.GroupVersionKind())
	if runtime.IsNotRegisteredError(err) || obj.GetNamespace() == "" {
		return obj
	}
	must(err)
	must(runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, typed))
	return typed.(client.Object)
}
