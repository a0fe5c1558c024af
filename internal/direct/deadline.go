package direct

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	goruntime "runtime"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
)

// A context alone does not bound a call to a controller-runtime client. Its RESTMapper sends discovery
// requests with no deadline, and holds a lock meanwhile that all users of the manager need. So each
// call runs in a goroutine, which the caller can leave behind.

const (
	// deadline is a little over the minute after which the server itself gives up.
	deadline = 70 * time.Second
	// grace is how long a call has to return once its context has ended.
	grace = time.Second
)

var errAbandoned = errors.New("the client does not return, as happens while its RESTMapper waits for an answer to a discovery request")

// WithDeadline bounds one request, so that one that is never answered cannot hold a worker.
func WithDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, deadline)
}

// watchdog runs calls that may ignore their context. The zero value is ready.
type watchdog struct {
	// abandoned counts the calls that were left behind, and have yet to return.
	abandoned atomic.Int64
}

func (w *watchdog) stuck() bool { return w.abandoned.Load() > 0 }

// run gives call a deadline. If the error is errAbandoned, call is still running, and what it writes must not be read.
func (w *watchdog) run(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := WithDeadline(ctx)
	defer cancel()
	var (
		err      error
		returned bool
		panicked any
	)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { panicked = recover() }()
		err = call(ctx)
		returned = true
	}()
	if !finishes(ctx, done) {
		w.abandoned.Add(1)
		go func() {
			<-done
			w.abandoned.Add(-1)
		}()
		return fmt.Errorf("%w: %w", errAbandoned, ctx.Err())
	}
	// The call ends as it would have in the caller's goroutine, where a controller recovers from a panic.
	if panicked != nil {
		panic(panicked)
	}
	if !returned {
		goruntime.Goexit()
	}
	return err
}

func finishes(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
	}
	select {
	case <-done:
		return true
	case <-time.After(grace):
		return false
	}
}

// runOnCopy is run for a call that fills in obj. The call gets a copy, so that it cannot touch obj once it is left behind.
func runOnCopy[T runtime.Object](ctx context.Context, w *watchdog, obj T, call func(context.Context, T) error) error {
	scratch, ok := copyOf(obj)
	if !ok {
		ctx, cancel := WithDeadline(ctx)
		defer cancel()
		return call(ctx, obj)
	}
	err := w.run(ctx, func(ctx context.Context) error { return call(ctx, scratch) })
	if !errors.Is(err, errAbandoned) {
		reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(scratch).Elem())
	}
	return err
}

// copyOf is false for an object that cannot be copied, whose call then has only its context to end it. That is a type that
// inherits DeepCopyObject from a field, or an unstructured object with a value, such as an int, at which that method panics.
func copyOf[T runtime.Object](obj T) (copied T, ok bool) {
	defer func() { _ = recover() }()
	copied, ok = obj.DeepCopyObject().(T)
	return copied, ok && reflect.TypeOf(copied) == reflect.TypeOf(obj) && reflect.TypeOf(obj).Kind() == reflect.Pointer
}
