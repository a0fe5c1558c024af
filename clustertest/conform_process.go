package clustertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// process is the operator from one start to the next stop or crash: a manager, and taps on its queues and requests.
type process struct {
	ledger  *ledger
	timeout time.Duration
	watches *watchTap
	wire    *wire
	// workers holds back every Reconcile while it is shut.
	workers gate
	// starting counts the controllers without a queueTap whose sources have yet to sync.
	starting atomic.Int64

	ctx     context.Context // ends at a crash or a stop
	elected <-chan struct{}
	exited  chan struct{}
	err     error // the manager's, once exited is closed

	mu     sync.Mutex
	queues []*queueTap
	// untapped says that some work is not in queues, and shows only in requests.
	untapped bool
}

// tappedManager sees each controller as it is added.
type tappedManager struct {
	manager.Manager
	process  *process
	webhooks webhook.Server
}

func (m tappedManager) Add(r manager.Runnable) error {
	q := tapQueue(r, m.process)
	_, isController := r.(interface{ GetLogger() logr.Logger })
	m.process.mu.Lock()
	if q != nil {
		m.process.queues = append(m.process.queues, q)
	} else if isController {
		m.process.untapped = true
		r = tapStart(r, m.process)
	}
	m.process.mu.Unlock()
	return m.Manager.Add(r)
}

// GetWebhookServer returns a server that is never started.
func (m tappedManager) GetWebhookServer() webhook.Server { return m.webhooks }

func startProcess(ctx context.Context, s *suite, l *ledger, watches *watchTap) (*process, error) {
	p := &process{ledger: l, timeout: s.Timeout, watches: watches, exited: make(chan struct{})}
	var kill context.CancelFunc
	p.ctx, kill = context.WithCancel(ctx)
	p.wire = &wire{ledger: l, watches: watches, dead: p.ctx.Done(), kill: kill}

	s.setupMu.Lock()
	defer s.setupMu.Unlock()
	mgr, err := manager.New(wrap(s.cluster.quietConfig(), p.wire.roundTrip), managerOptions(s))
	if err == nil {
		err = s.Setup(tappedManager{mgr, p, webhook.NewServer(webhook.Options{})})
	}
	if err != nil {
		kill()
		return nil, fmt.Errorf("set up the controller: %w", err)
	}
	p.elected = mgr.Elected()
	go p.run(mgr)
	return p, nil
}

// run does not stop a manager whose cache has yet to sync, which would spin for ever.
func (p *process) run(mgr manager.Manager) {
	defer close(p.exited)
	ctx, cancel := context.WithCancel(context.WithoutCancel(p.ctx))
	defer cancel()
	go func() {
		<-p.ctx.Done()
		select {
		case <-p.elected:
			cancel()
		case <-p.exited:
		}
	}()
	p.err = mgr.Start(ctx)
}

func managerOptions(s *suite) manager.Options {
	opts := s.Options()
	if opts.Scheme == nil {
		opts.Scheme = s.scheme
	}
	opts.LeaderElection = false
	opts.Metrics = metricsserver.Options{BindAddress: "0"}
	opts.HealthProbeBindAddress, opts.PprofBindAddress = "", ""
	opts.Controller.SkipNameValidation = ptr.To(true)
	if opts.Logger.GetSink() == nil {
		opts.Logger = logr.New(silence{})
	}
	if opts.MapperProvider == nil { // discovery would be most of a start's cost
		opts.MapperProvider = func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return s.cluster.client.RESTMapper(), nil }
	}
	return opts
}

// silence is a sink that drops all. The manager treats logr.Discard as unset,
// and would log every injected fault.
type silence struct{}

func (silence) Init(logr.RuntimeInfo)            {}
func (silence) Enabled(int) bool                 { return false }
func (silence) Info(int, string, ...any)         {}
func (silence) Error(error, string, ...any)      {}
func (s silence) WithValues(...any) logr.LogSink { return s }
func (s silence) WithName(string) logr.LogSink   { return s }

func (p *process) down() bool { return p.ctx.Err() != nil }

func (p *process) heldBack() bool { return p.down() || p.workers.isShut() || p.watches.lag.isShut() }

// stop returns when no write of this process can still land.
func (p *process) stop() {
	p.wire.kill()
	select {
	case <-p.exited:
	case <-time.After(p.timeout):
	}
	p.wire.drain()
}

func (p *process) tapped() (queues []*queueTap, untapped bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.queues), p.untapped
}

const (
	reconciling = "a Reconcile is running or due"
	notStarted  = "a controller has not started: is each kind that it watches installed, and in the scheme?"
)

// busy says what the process is doing, or returns "".
func (p *process) busy() (string, error) {
	if p.down() {
		return "", nil
	}
	select {
	case <-p.exited:
		return "", errors.Join(errors.New("the manager has stopped"), p.err)
	default:
	}
	select {
	case <-p.elected:
	default:
		return "the manager's cache has not synced", nil
	}
	if p.starting.Load() > 0 {
		return notStarted, nil
	}
	queues, _ := p.tapped()
	for _, q := range queues {
		switch started, working := q.load(); {
		case !started:
			return notStarted, nil
		case working && !p.workers.isShut():
			return reconciling, nil
		}
	}
	if p.wire.open.Load() > 0 {
		return "a request is open", nil
	}
	return "", nil
}

// runRequeuesNow runs the delayed requeues now, and reports whether there were any.
func (p *process) runRequeuesNow() (found bool) {
	if p.down() || p.workers.isShut() {
		return false
	}
	queues, _ := p.tapped()
	for _, q := range queues {
		for req := range q.timers() {
			q.Add(req)
			found = true
		}
	}
	return found
}

// lastTimer returns when the last requeue that is due within the horizon will run.
func (p *process) lastTimer(horizon time.Duration) (last time.Time) {
	queues, _ := p.tapped()
	for _, q := range queues {
		for _, due := range q.timers() {
			if due.After(last) && time.Until(due) <= horizon && !p.down() {
				last = due
			}
		}
	}
	return last
}

func (p *process) wake() {
	p.ledger.remark("everything is reconciled once more")
	queues, _ := p.tapped()
	for _, q := range queues {
		q.wake()
	}
}

// failures returns the errors with which the latest Reconciles ended.
func (p *process) failures() []failure {
	var all []failure
	queues, _ := p.tapped()
	for _, q := range queues {
		all = append(all, q.failures()...)
	}
	slices.SortFunc(all, func(a, b failure) int { return cmp.Compare(a.request.String(), b.request.String()) })
	return all
}
