package clustertest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// rollout is one spec of one workload. A later spec is another rollout, with a
// delay of its own.
type rollout struct {
	kind       workloadKind
	key        client.ObjectKey
	uid        types.UID
	generation int64
}

func (r rollout) stillWanted(live client.Object) bool {
	if job, ok := live.(*batchv1.Job); ok && ptr.Deref(job.Spec.Suspend, false) {
		return false
	}
	return live.GetUID() == r.uid && live.GetGeneration() == r.generation && live.GetDeletionTimestamp() == nil
}

// SimulateWorkloads does as [Cluster.MarkReady] does for each workload in the
// namespace, delay after the workload appears or its spec changes. An empty
// namespace means all. It leaves alone what is being deleted, has failed or is a
// suspended Job.
//
// It blocks until ctx ends, and then returns nil. It outlasts a restart of the
// API server, and returns early only if the server refuses a status for good.
func (c *Cluster) SimulateWorkloads(ctx context.Context, namespace string, delay time.Duration) error {
	watcher, err := metadata.NewForConfig(c.Config())
	if err != nil {
		return fmt.Errorf("make a client to watch workloads: %w", err)
	}
	var informers sync.WaitGroup
	defer informers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	queue := workqueue.NewTypedDelayingQueue[rollout]()
	context.AfterFunc(ctx, queue.ShutDown)

	for _, kind := range workloadKinds() {
		rolloutOf := func(obj any) rollout {
			o := obj.(*metav1.PartialObjectMetadata)
			return rollout{kind, client.ObjectKeyFromObject(o), o.UID, o.Generation}
		}
		informer := metadatainformer.NewFilteredMetadataInformer(watcher, kind.resource, namespace, 0, nil, nil).Informer()
		_, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: func(obj any) { queue.AddAfter(rolloutOf(obj), delay) },
			UpdateFunc: func(old, obj any) {
				if r := rolloutOf(obj); r != rolloutOf(old) {
					queue.AddAfter(r, delay)
				}
			},
		})
		if err != nil {
			return fmt.Errorf("watch %s: %w", kind.resource.Resource, err)
		}
		informers.Go(func() { informer.RunWithContext(ctx) })
	}

	for {
		r, shutDown := queue.Get()
		if shutDown {
			return nil
		}
		switch err := c.markReady(ctx, r.kind, r.key, r.stillWanted); {
		case err == nil, apierrors.IsNotFound(err), errors.Is(err, errFinal):
		case apierrors.IsInvalid(err):
			return err
		default:
			queue.AddAfter(r, 200*time.Millisecond)
		}
		queue.Done(r)
	}
}
