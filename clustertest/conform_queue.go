package clustertest

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type (
	workQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	newQueue  = func(string, workqueue.TypedRateLimiter[reconcile.Request]) workQueue
)

// queueTap stands between a controller and its real queue, and knows what is in it.
type queueTap struct {
	workQueue    // nil until the controller starts
	noteActivity func()

	mu      sync.Mutex
	started bool // a worker has asked for work, so the sources have synced
	active  int
	due     sets.Set[reconcile.Request]
	// delayed has the time at which each requeue is due, or zero for a backoff.
	delayed map[reconcile.Request]time.Time
	// results has the last error of each request that was ever reconciled.
	results map[reconcile.Request]error
}

// tapQueue returns nil unless r is a controller of reconcile.Requests. The
// manager has no option for a queue, and the controller's type is internal, so
// this goes by its exported fields.
func tapQueue(r manager.Runnable, p *process) *queueTap {
	makeQueue, ok := field[newQueue](r, "NewQueue")
	reconciler, also := field[reconcile.Reconciler](r, "Do")
	if !ok || !also {
		return nil
	}
	q := &queueTap{noteActivity: p.ledger.noteActivity, due: sets.New[reconcile.Request](),
		delayed: map[reconcile.Request]time.Time{}, results: map[reconcile.Request]error{}}
	realQueue, realReconciler := *makeQueue, *reconciler
	*makeQueue = func(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) workQueue {
		q.workQueue = realQueue(name, limiter)
		return q
	}
	*reconciler = reconcile.Func(func(ctx context.Context, req reconcile.Request) (result reconcile.Result, err error) {
		if err := p.workers.pass(ctx.Done()); err != nil {
			return result, err
		}
		defer func() {
			if value := recover(); value != nil {
				err = newPanicked(req, value)
			}
			if err != nil && !p.down() { // a process that has crashed does nothing more
				p.ledger.failed(err)
			}
			q.mu.Lock()
			defer q.mu.Unlock()
			q.results[req] = err
		}()
		return realReconciler.Reconcile(ctx, req)
	})
	return q
}

// tapStart tells p when a controller whose queue cannot be tapped has started. It
// may send no request while its sources sync, which would pass for being idle.
func tapStart(r manager.Runnable, p *process) manager.Runnable {
	controller, ok := r.(interface{ Warmup(context.Context) error })
	enabled, also := field[*bool](r, "EnableWarmup")
	if !ok || !also {
		return r
	}
	*enabled = ptr.To(true)
	p.starting.Add(1)
	return manager.RunnableFunc(func(ctx context.Context) error {
		// Warmup is the first half of Start, and returns once the sources have synced.
		if err := controller.Warmup(ctx); err != nil {
			return err
		}
		p.ledger.noteActivity()
		p.starting.Add(-1)
		return r.Start(ctx)
	})
}

func field[T any](r manager.Runnable, name string) (*T, bool) {
	of := reflect.Indirect(reflect.ValueOf(r))
	if of.Kind() != reflect.Struct {
		return nil, false
	}
	f := of.FieldByName(name)
	if !f.CanSet() {
		return nil, false
	}
	pointer, ok := f.Addr().Interface().(*T)
	return pointer, ok
}

var _ priorityqueue.PriorityQueue[reconcile.Request] = (*queueTap)(nil)

func (q *queueTap) Add(req reconcile.Request) { q.AddWithOpts(priorityqueue.AddOpts{}, req) }

func (q *queueTap) AddAfter(req reconcile.Request, after time.Duration) {
	q.AddWithOpts(priorityqueue.AddOpts{After: after}, req)
}

func (q *queueTap) AddRateLimited(req reconcile.Request) {
	q.AddWithOpts(priorityqueue.AddOpts{RateLimited: true}, req)
}

func (q *queueTap) AddWithOpts(opts priorityqueue.AddOpts, reqs ...reconcile.Request) {
	q.mu.Lock()
	for _, req := range reqs {
		switch {
		case opts.RateLimited:
			q.delayed[req] = time.Time{}
		case opts.After > 0:
			q.delayed[req] = time.Now().Add(opts.After)
		default:
			q.due.Insert(req)
			q.noteActivity()
		}
	}
	q.mu.Unlock()

	if inner, ok := q.workQueue.(priorityqueue.PriorityQueue[reconcile.Request]); ok {
		inner.AddWithOpts(opts, reqs...)
		return
	}
	for _, req := range reqs {
		if opts.RateLimited {
			q.workQueue.AddRateLimited(req)
		} else {
			q.workQueue.AddAfter(req, opts.After)
		}
	}
}

func (q *queueTap) Get() (reconcile.Request, bool) {
	req, _, shutDown := q.GetWithPriority()
	return req, shutDown
}

func (q *queueTap) GetWithPriority() (req reconcile.Request, priority int, shutDown bool) {
	q.mu.Lock()
	q.started = true
	q.mu.Unlock()
	if inner, ok := q.workQueue.(priorityqueue.PriorityQueue[reconcile.Request]); ok {
		req, priority, shutDown = inner.GetWithPriority()
	} else {
		req, shutDown = q.workQueue.Get()
	}
	if !shutDown {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.active++
		q.due.Delete(req)
		delete(q.delayed, req)
	}
	return req, priority, shutDown
}

func (q *queueTap) Done(req reconcile.Request) {
	q.workQueue.Done(req)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.active--
}

// load reports whether the controller has started, and whether it has work now.
func (q *queueTap) load() (started, working bool) {
	q.mu.Lock()
	started, working = q.started, q.active > 0 || q.due.Len() > 0
	q.mu.Unlock()
	return started, working || started && q.Len() > 0
}

// timers returns a copy of delayed.
func (q *queueTap) timers() map[reconcile.Request]time.Time {
	q.mu.Lock()
	defer q.mu.Unlock()
	return maps.Clone(q.delayed)
}

// wake reconciles all that was ever reconciled, as a resync would.
func (q *queueTap) wake() {
	q.mu.Lock()
	known := slices.Collect(maps.Keys(q.results))
	q.mu.Unlock()
	for _, req := range known {
		q.Add(req)
	}
}

func (q *queueTap) failures() []failure {
	q.mu.Lock()
	defer q.mu.Unlock()
	var all []failure
	for req, err := range q.results {
		if err != nil {
			all = append(all, failure{req, err})
		}
	}
	return all
}

// gate holds back those who pass while it is shut. The zero value is open.
type gate struct {
	mu     sync.Mutex
	opened chan struct{} // nil while it is open
}

func (g *gate) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened == nil {
		g.opened = make(chan struct{})
	}
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened != nil {
		close(g.opened)
		g.opened = nil
	}
}

func (g *gate) isShut() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.opened != nil
}

func (g *gate) pass(cancelled <-chan struct{}) error {
	g.mu.Lock()
	opened := g.opened
	g.mu.Unlock()
	if opened == nil {
		return nil
	}
	select {
	case <-opened:
		return nil
	case <-cancelled:
		return context.Canceled
	}
}
