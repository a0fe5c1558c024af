package stream

import "context"

// Running is a loop in the background, which many callers may wait for.
type Running struct {
	stop context.CancelFunc
	// settled is closed once the first stream is open, or err is set.
	settled chan struct{}
	err     error
}

// Start runs the loop in the background. It calls ended once, with Run's error and whether a stream
// had been open. If none had, [Running.Await] returns only after that call.
func (l Loop) Start(ctx context.Context, ended func(err error, wasOpen bool)) *Running {
	ctx, stop := context.WithCancel(ctx)
	r := &Running{stop: stop, settled: make(chan struct{})}
	wasOpen, opened := false, l.Opened
	l.Opened = func() {
		if opened != nil {
			opened()
		}
		if !wasOpen {
			wasOpen = true
			close(r.settled)
		}
	}
	go func() {
		defer stop()
		err := l.Run(ctx)
		ended(err, wasOpen)
		if !wasOpen {
			r.err = err
			close(r.settled)
		}
	}()
	return r
}

// Await returns nil once the first stream has opened, or else the reason why it did not.
func (r *Running) Await(ctx context.Context) error {
	select {
	case <-r.settled:
		return r.err // even if ctx has ended
	default:
	}
	select {
	case <-r.settled:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Stop ends the loop, and does not wait for that.
func (r *Running) Stop() { r.stop() }
