package clustertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

// world is the cluster as one run sees it. It reads the run's objects, and stands in for the nodes.
type world struct {
	suite  *suite
	ledger *ledger
	// readied has the generation at which each workload was marked ready.
	readied      map[types.UID]int64
	statefulSets *statefulSets
}

// survey is the run's objects on the server.
type survey map[schema.GroupResource][]*unstructured.Unstructured

func (s survey) objects() []*unstructured.Unstructured {
	all := slices.Concat(slices.Collect(maps.Values(s))...)
	slices.SortFunc(all, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(a.GetKind(), b.GetKind()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return all
}

func newWorld(s *suite, l *ledger) *world {
	return &world{suite: s, ledger: l, readied: map[types.UID]int64{}, statefulSets: newStatefulSets(s.cluster, l)}
}

func (w *world) survey(ctx context.Context) (survey, error) {
	live, missing := survey{}, w.ledger.alive()
	places, versions := w.ledger.whereToLook()
	lists := make([][]unstructured.Unstructured, len(places))
	var group errgroup.Group
	group.SetLimit(8)
	for i, at := range places {
		group.Go(func() (err error) {
			lists[i], err = w.list(ctx, at, versions[at.resource])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, at := range places {
		for _, obj := range lists[i] {
			w.ledger.saw(at.resource, &obj)
			missing.Delete(obj.GetUID())
			live[at.resource] = append(live[at.resource], &obj)
		}
	}
	w.ledger.vanished(missing)
	return live, nil
}

func (w *world) list(ctx context.Context, at place, version string) ([]unstructured.Unstructured, error) {
	var opts metav1.ListOptions
	if at.name != "" {
		opts.FieldSelector = "metadata.name=" + at.name
	}
	list, err := w.suite.dynamic.Resource(at.resource.WithVersion(version)).Namespace(at.namespace).List(ctx, opts)
	if apierrors.IsNotFound(err) {
		return nil, nil // its CRD is gone
	}
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", at.resource, err)
	}
	return list.Items, nil
}

// snapshot is the part of live that is the controller's or the user's doing.
func (w *world) snapshot(ctx context.Context, live survey) (state.Snapshot, error) {
	s := state.Snapshot{Namespace: w.ledger.namespace}
	for _, obj := range live.objects() {
		if obj.GetKind() == "ServiceAccount" && obj.GetName() == "default" {
			continue
		}
		if w.statefulSets.made(obj) {
			obj = obj.DeepCopy()
			obj.SetGenerateName("") // the real controller sets it, though the name is fixed
			s.Replicas = append(s.Replicas, obj)
			continue
		}
		if _, simulated := workloadKindOf(obj); simulated && w.ledger.origin(obj).creation != nil {
			obj = obj.DeepCopy()
			delete(obj.Object, "status")
		}
		s.Objects = append(s.Objects, obj)
	}
	if w.suite.External == nil {
		return s, nil
	}
	external, err := w.suite.External(ctx, s.Namespace)
	if err != nil {
		return s, fmt.Errorf("Operator.External: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(external)) {
		s.Objects = append(s.Objects, &unstructured.Unstructured{Object: map[string]any{
			"kind": state.ExternalKind, "metadata": map[string]any{"name": name}, "value": external[name],
		}})
	}
	return s, nil
}

func workloadKindOf(obj *unstructured.Unstructured) (workloadKind, bool) {
	gvk := obj.GroupVersionKind()
	for _, w := range workloadKinds() {
		if w.kind == gvk.Kind && w.resource.Group == gvk.Group {
			return w, true
		}
	}
	return workloadKind{}, false
}

// ready marks the controller's new workloads ready, and reports whether there were any.
func (w *world) ready(ctx context.Context, live survey) (found bool, err error) {
	for _, obj := range live.objects() {
		kind, ok := workloadKindOf(obj)
		if !ok || !w.needsReadying(obj) {
			continue
		}
		w.readied[obj.GetUID()], found = obj.GetGeneration(), true
		r := rollout{kind, client.ObjectKeyFromObject(obj), obj.GetUID(), obj.GetGeneration()}
		err := w.suite.cluster.markReady(ctx, kind, r.key, r.stillWanted)
		if client.IgnoreNotFound(err) != nil && !errors.Is(err, errFinal) {
			return false, err
		}
	}
	// A new StatefulSet would take up a claim that the garbage collector is about to delete.
	if found || w.collecting(live, true) != "" {
		return found, nil
	}
	return w.statefulSets.advance(ctx, live)
}

func (w *world) needsReadying(obj *unstructured.Unstructured) bool {
	if w.ledger.origin(obj).creation == nil && !w.statefulSets.made(obj) || w.statefulSets.runs(obj) {
		return false
	}
	requested, _, _ := unstructured.NestedString(obj.Object, "spec", "resources", "requests", "storage")
	capacity, _, _ := unstructured.NestedString(obj.Object, "status", "capacity", "storage")
	grows := obj.GetKind() == state.ClaimKind && requested != capacity && obj.GetDeletionTimestamp() == nil
	generation, done := w.readied[obj.GetUID()]
	return !done || generation != obj.GetGeneration() || grows
}

// collecting names an object that kube-controller-manager has yet to deal with, or returns "".
// While the controller is held back, a terminating object may be waiting for it instead.
func (w *world) collecting(live survey, heldBack bool) string {
	all := state.Snapshot{Objects: live.objects()}
	for _, obj := range all.Objects {
		var pending bool
		if obj.GetDeletionTimestamp() == nil {
			pending = expiresAtOnce(obj) || slices.ContainsFunc(obj.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
				return w.ledger.knows(owner.UID) && find(all, owner.UID) == nil
			})
		} else if !heldBack {
			pending = obj.GetKind() == "Namespace" || slices.ContainsFunc(obj.GetFinalizers(), func(name string) bool {
				return slices.Contains(builtInFinalizers, name)
			})
		}
		if pending {
			return obj.GetKind() + " " + obj.GetName()
		}
	}
	return ""
}

// expiresAtOnce reports whether obj is a finished Job that would be gone in one run, and not yet in the next.
func expiresAtOnce(obj *unstructured.Unstructured) bool {
	ttl, expires, _ := unstructured.NestedInt64(obj.Object, "spec", "ttlSecondsAfterFinished")
	_, finished, _ := unstructured.NestedString(obj.Object, "status", "completionTime")
	return obj.GetKind() == "Job" && finished && expires && ttl <= 3
}

var builtInFinalizers = []string{
	metav1.FinalizerDeleteDependents, metav1.FinalizerOrphanDependents,
	"kubernetes.io/pvc-protection", "customresourcecleanup.apiextensions.k8s.io",
}

// clear deletes all that the run created, finalizers or not.
func (w *world) clear(ctx context.Context) error {
	c := w.suite.cluster.client
	noFinalizers := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		live, err := w.survey(ctx)
		done := true
		for _, obj := range live.objects() {
			if !w.ledger.origin(obj).created && (!w.statefulSets.made(obj) || obj.GetNamespace() == w.ledger.namespace) {
				continue
			}
			// Only outside the run's namespace can a straggler be in the next run's way.
			done = done && obj.GetNamespace() == w.ledger.namespace
			if len(obj.GetFinalizers()) > 0 {
				err = errors.Join(err, client.IgnoreNotFound(c.Patch(ctx, obj, noFinalizers)))
			}
			if obj.GetDeletionTimestamp() == nil {
				background := client.PropagationPolicy(metav1.DeletePropagationBackground)
				err = errors.Join(err, client.IgnoreNotFound(c.Delete(ctx, obj, background)))
			}
		}
		return done, err
	})
}

// kindOf falls back on the resource's name, which serves a report as well.
func (w *world) kindOf(resource schema.GroupResource) string {
	_, versions := w.ledger.whereToLook()
	gvk, err := w.suite.cluster.client.RESTMapper().KindFor(resource.WithVersion(versions[resource]))
	if err != nil {
		return resource.String()
	}
	return gvk.Kind
}
