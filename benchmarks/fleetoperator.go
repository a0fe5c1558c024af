package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/apply"
)

// fleetOperator reconciles every parent from its start, and renders in each pass, as a real one does.
type fleetOperator struct {
	link   *link
	queue  queue
	cancel context.CancelFunc
	exited chan error
	passes atomic.Int64

	mu sync.Mutex
	// finished has the parents whose work is done in this round, and done is signalled when all are.
	finished sets.Set[client.ObjectKey]
	done     chan error
}

func startFleetOperator(ctx context.Context, who string, f fleet, l *link) (*fleetOperator, error) {
	transform := cache.TransformStripManagedFields()
	if who == smallLoop {
		transform = nil // without managedFields, it would read each object from the server
	}
	mgr, err := newManager(l, labels.Set{memberLabel: "true"}, transform)
	if err != nil {
		return nil, err
	}
	c := mgr.GetClient()
	b := builder.ControllerManagedBy(mgr).For(&coordinationv1.Lease{})
	var pass func(context.Context, client.Object) (finished bool, _ reconcile.Result, _ error)
	switch who {
	case library:
		k, err := reconcilekit.New(mgr, "bench", reconcilekit.Config{Concurrency: concurrency})
		if err != nil {
			return nil, err
		}
		var opts reconcilekit.Options
		opts.Order.NoWait = true
		b = b.WatchesRawSource(k.Source(&coordinationv1.Lease{}))
		pass = func(ctx context.Context, parent client.Object) (bool, reconcile.Result, error) {
			res, err := k.Sync(ctx, parent, f.render(parent), opts)
			return res.Done(), res.Requeue(), err
		}
	case smallLoop:
		b = ownsMembers(b)
		pass = func(ctx context.Context, parent client.Object) (bool, reconcile.Result, error) {
			return true, reconcile.Result{}, applyEach(ctx, c, parent, f.render(parent))
		}
	case plainLoop:
		b = ownsMembers(b)
		pass = func(ctx context.Context, parent client.Object) (bool, reconcile.Result, error) {
			return createOrUpdate(ctx, c, parent, f.render(parent))
		}
	case renderOnly:
		pass = func(_ context.Context, parent client.Object) (bool, reconcile.Result, error) {
			return len(f.render(parent)) > 0, reconcile.Result{}, nil
		}
	}

	o := &fleetOperator{link: l, exited: make(chan error, 1)}
	o.beginRound()
	err = b.WatchesRawSource(source.Func(func(_ context.Context, q queue) error { o.queue = q; return nil })).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, SkipNameValidation: ptr.To(true)}).
		Complete(reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			defer o.passes.Add(1)
			parent := &coordinationv1.Lease{}
			if err := c.Get(ctx, req.NamespacedName, parent); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			finished, result, err := pass(ctx, parent)
			if finished || err != nil {
				o.finish(req.NamespacedName, f.parents, err)
			}
			return result, err
		}))
	if err != nil {
		return nil, err
	}
	ctx, o.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go func() { o.exited <- mgr.Start(ctx) }()
	return o, nil
}

func ownsMembers(b *builder.Builder) *builder.Builder {
	return b.Owns(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).Owns(&corev1.ServiceAccount{}).
		Owns(&corev1.Service{}).Owns(&appsv1.Deployment{})
}

func applyEach(ctx context.Context, c client.Client, parent client.Object, desired []client.Object) error {
	for _, obj := range desired {
		if _, err := apply.Object(ctx, c, parent, obj, apply.Options{Manager: "bench"}); err != nil {
			return err
		}
	}
	return nil
}

func (o *fleetOperator) beginRound() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.finished, o.done = sets.New[client.ObjectKey](), make(chan error, 1)
}

func (o *fleetOperator) finish(parent client.ObjectKey, of int, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.finished != nil && (o.finished.Insert(parent).Len() == of || err != nil) {
		o.finished = nil // it is none of the contender's heap
		o.done <- err
	}
}

// await returns once each parent has had a pass that finished its work.
func (o *fleetOperator) await(ctx context.Context) error {
	select {
	case err := <-o.done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("wait for a pass over each parent: %w", ctx.Err())
	}
}

func (o *fleetOperator) settle(ctx context.Context) error {
	return untilQuiet(ctx, func() (int64, bool) { return o.passes.Load() + o.link.requests.Load(), o.queue.Len() == 0 })
}

// stop does nothing to a nil operator.
func (o *fleetOperator) stop() error {
	if o == nil {
		return nil
	}
	o.cancel()
	err := <-o.exited
	o.link.cut()
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
