package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

const (
	workers = 4
	// quiet is how long an operator must do nothing to count as settled. It is
	// longer than the library waits before it wakes a parent once more after a burst.
	quiet = 1200 * time.Millisecond
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// passFunc is the body of a Reconcile. finished means that the timed work is over.
type passFunc func(ctx context.Context, parent *corev1.ConfigMap, desired []client.Object) (finished bool, _ reconcile.Result, _ error)

// operator is a controller in a started manager, with ConfigMaps as parents. All
// work happens in its Reconcile, so the passes that its own events cause are paid for.
type operator struct {
	setting
	mgr    manager.Manager
	pass   passFunc
	queue  queue
	cancel context.CancelFunc
	exited chan error

	// begun and ended count passes.
	begun, ended atomic.Int64

	mu sync.Mutex
	// jobs has the parents at work. Reconcile passes over the others.
	jobs map[client.ObjectKey]job
	// failure is the first error of any pass, even one that nobody waited for.
	failure error
}

type job struct {
	desired []client.Object
	outcome chan error
}

// newManager's cache holds only what has the given label.
func newManager(l *link, cached labels.Set, transform toolscache.TransformFunc) (manager.Manager, error) {
	return manager.New(l.config(), manager.Options{
		Metrics: metricsserver.Options{BindAddress: "0"},
		Cache:   cache.Options{DefaultLabelSelector: cached.AsSelector(), DefaultTransform: transform},
	})
}

func newOperator(s setting, cached labels.Set) (*operator, error) {
	mgr, err := newManager(s.link, cached, cache.TransformStripManagedFields())
	return &operator{setting: s, mgr: mgr, jobs: map[client.ObjectKey]job{}, exited: make(chan error, 1)}, err
}

// start returns once the controller has a queue.
func (o *operator) start(ctx context.Context, b *builder.Builder) error {
	queues := make(chan queue, 1)
	err := b.For(&corev1.ConfigMap{}).
		WatchesRawSource(source.Func(func(_ context.Context, q queue) error { queues <- q; return nil })).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, SkipNameValidation: ptr.To(true)}).
		Complete(o)
	if err != nil {
		return err
	}
	ctx, o.cancel = context.WithCancel(ctx)
	go func() { o.exited <- o.mgr.Start(ctx) }()
	select {
	case o.queue = <-queues:
		return nil
	case err := <-o.exited:
		o.cancel()
		return errors.Join(errors.New("the manager ended as it started"), err)
	}
}

func (o *operator) stop() error {
	o.cancel()
	return <-o.exited
}

func (o *operator) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	o.begun.Add(1)
	defer o.ended.Add(1)
	o.mu.Lock()
	job, atWork := o.jobs[req.NamespacedName]
	o.mu.Unlock()
	if !atWork {
		return reconcile.Result{}, nil
	}
	parent := &corev1.ConfigMap{}
	if err := o.mgr.GetClient().Get(ctx, req.NamespacedName, parent); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if job.desired == nil && parent.DeletionTimestamp.IsZero() {
		return reconcile.Result{}, nil // the deletion is yet to reach the cache
	}
	finished, result, err := o.pass(ctx, parent, job.desired)
	if err != nil {
		o.mu.Lock()
		if o.failure == nil {
			o.failure = fmt.Errorf("reconcile %s: %w", req, err)
		}
		o.mu.Unlock()
	}
	if finished || err != nil {
		select {
		case job.outcome <- err:
		default:
		}
	}
	return result, err
}

// run waits for a pass that begins after the call and finishes the work.
func (o *operator) run(ctx context.Context, w workload, desired []client.Object, trigger func() error) error {
	outcome := make(chan error, 1)
	o.mu.Lock()
	o.jobs[w.key()] = job{desired, outcome}
	o.mu.Unlock()
	if err := trigger(); err != nil {
		return err
	}
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return fmt.Errorf("wait for a pass over %s to finish: %w", w.key(), ctx.Err())
	}
}

func (o *operator) apply(w workload) (action, error) {
	desired := w.render()
	return func(ctx context.Context) error {
		return o.run(ctx, w, desired, func() error {
			o.queue.Add(reconcile.Request{NamespacedName: w.key()})
			return nil
		})
	}, nil
}

func (o *operator) teardown(w workload) (action, error) {
	return func(ctx context.Context) error {
		return o.run(ctx, w, nil, func() error { return o.plane.Client().Delete(ctx, parentOf(w)) })
	}, nil
}

// untilQuiet returns once an operator's count of what it has done stands still, with nothing under way.
func untilQuiet(ctx context.Context, activity func() (done int64, idle bool)) error {
	last := int64(-1)
	err := wait.PollUntilContextCancel(ctx, quiet, true, func(context.Context) (bool, error) {
		before := last
		var idle bool
		last, idle = activity()
		return last == before && idle, nil
	})
	if err != nil {
		return fmt.Errorf("wait for the operator to fall idle: %w", err)
	}
	return nil
}

func (o *operator) settle(ctx context.Context) error {
	err := untilQuiet(ctx, func() (int64, bool) {
		ended, begun := o.ended.Load(), o.begun.Load()
		return begun + ended + o.link.requests.Load(), begun == ended
	})
	if err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.jobs = map[client.ObjectKey]job{}
	return o.failure
}

// parentOf carries the members' label too, so that one cache can hold both.
func parentOf(w workload) *corev1.ConfigMap {
	parent := &corev1.ConfigMap{}
	parent.Namespace, parent.Name = w.namespace, w.name
	parent.Labels = map[string]string{parentLabel: "true", memberLabel: "true"}
	return parent
}
