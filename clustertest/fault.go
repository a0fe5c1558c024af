package clustertest

import (
	"context"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

// faultKind is what happens to a request. Its value ends the subtest's name.
type faultKind string

const (
	noFault        faultKind = ""
	failRequest    faultKind = "fail"
	loseReply      faultKind = "lose-reply"
	crash          faultKind = "crash"
	crashAndMoveOn faultKind = "crash-and-move-on"
)

var (
	errLostReply = errors.New("injected: the reply was lost")
	errCrashed   = errors.New("injected: the process has crashed")
)

// position counts requests within a step, so that a step that has to poll, and
// so makes a varying number, does not shift the faults in later ones.
type position struct{ step, request int }

// injector counts one run's requests and picks the one to fault.
type injector struct {
	kind faultKind
	at   position

	mu     sync.Mutex
	counts []int    // requests in each step begun so far
	hit    *Request // the faulted request, once there is one
}

func (in *injector) beginStep() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.counts = append(in.counts, 0)
}

func (in *injector) abandons(step int) bool {
	return in.kind == crashAndMoveOn && in.at.step == step
}

// judge counts req and returns its fate.
func (in *injector) judge(req Request) faultKind {
	in.mu.Lock()
	defer in.mu.Unlock()
	step := len(in.counts) - 1
	here := position{step, in.counts[step]}
	in.counts[step]++
	if in.kind == noFault || here != in.at {
		return noFault
	}
	in.hit = &req
	return in.kind
}

// outcome returns the position of every request made, and the faulted request if any.
func (in *injector) outcome() (made []position, hit *Request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for step, count := range in.counts {
		for request := range count {
			made = append(made, position{step, request})
		}
	}
	return made, in.hit
}

// instance stands for one process of the operator.
type instance struct {
	ctx    context.Context // ends at the crash
	cancel context.CancelFunc
	config *rest.Config

	// Held for reading while a request is on its way. A crash waits for those,
	// or one could land after the next instance has begun.
	sending sync.RWMutex
}

func newInstance(ctx context.Context, cfg *rest.Config, in *injector) *instance {
	p := &instance{}
	p.ctx, p.cancel = context.WithCancel(ctx)
	p.config = Intercept(cfg, func(req Request, send func() error) error {
		if p.crashed() {
			return errCrashed
		}
		switch in.judge(req) {
		case failRequest:
			return apierrors.NewServiceUnavailable("injected: the request failed")
		case loseReply:
			return errors.Join(p.send(send), errLostReply)
		case crash, crashAndMoveOn:
			p.crash()
			return errCrashed
		default:
			return p.send(send)
		}
	})
	return p
}

func (p *instance) send(send func() error) error {
	p.sending.RLock()
	defer p.sending.RUnlock()
	if p.crashed() {
		return errCrashed
	}
	return send()
}

func (p *instance) crash() {
	p.sending.Lock()
	defer p.sending.Unlock()
	p.cancel()
}

func (p *instance) crashed() bool { return p.ctx.Err() != nil }
