// Package stream has the library's one list-and-watch loop. It knows nothing of what is watched, or why.
//
// The loop is not an informer. An informer that loses its watch keeps answering from old data while it
// retries. This loop returns as soon as it may have missed an event, and its caller decides what to do then.
package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
)

// Limits say when a loop gives up.
type Limits struct {
	// Open is how long the server has to begin a stream.
	Open time.Duration
	// Stall is how long the list may go without progress.
	Stall time.Duration
	// Behind is how long the stream may owe an event. It is needed only with Loop.Behind.
	Behind time.Duration
	// Stream is when the server is asked to end a stream. One that outlasts it by a tenth has gone silent.
	Stream time.Duration
}

// shortestStream tells a stream that the server has ended from one that never worked.
const shortestStream = time.Second

var (
	// ErrStalled means that the list stopped making progress.
	ErrStalled = errors.New("the list does not come")
	// ErrUnanswered means that a stream did not begin in time, or ended at once.
	ErrUnanswered = errors.New("the server did not answer the watch")
	// ErrUntrusted means that a stream that worked has failed, fallen behind or gone silent.
	// A new loop may start at once. After any other error, back off first.
	ErrUntrusted = errors.New("the watch can no longer be trusted")
)

// Loop is one list, and the streams of metadata that follow it. Watch and Event are required.
type Loop struct {
	Limits Limits
	// List returns the resourceVersion at which the first stream begins, and may call progress to put off
	// Limits.Stall. Without a List, every stream begins with an event for each object that exists.
	List func(ctx context.Context, progress func()) (version string, err error)
	// Watch opens a stream with these options, to which it may add selectors.
	Watch func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error)
	// Opened is called each time that a stream has begun.
	Opened func()
	// Event gets each event in order, bookmarks included.
	Event func(event watch.EventType, obj *metav1.PartialObjectMetadata)
	// Behind returns for how long the stream has owed an event that the caller knows to be due.
	Behind func(now time.Time) time.Duration
}

// Run lists, and then follows one stream after another. It returns why it stopped, which is never nil.
func (l Loop) Run(ctx context.Context) error {
	version, err := l.list(ctx)
	for err == nil {
		version, err = l.stream(ctx, version)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// list does not wait for a List that has stalled, as that may be stuck in code that ignores its context.
func (l Loop) list(ctx context.Context) (string, error) {
	if l.List == nil {
		return "", nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.NewTimer(l.Limits.Stall)
	defer stalled.Stop()

	var version string
	done := make(chan error, 1)
	go func() {
		var err error
		version, err = l.List(ctx, func() { stalled.Reset(l.Limits.Stall) })
		done <- err
	}()
	select {
	case err := <-done:
		return version, err
	case <-stalled.C:
		return "", ErrStalled
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// stream follows one stream. If that ends in the ordinary way, it returns where the next one begins.
func (l Loop) stream(ctx context.Context, version string) (string, error) {
	// This deadline is the rule for silence: a server that can still reach us ends the stream before it.
	ctx, cancel := context.WithTimeout(ctx, l.Limits.Stream+l.Limits.Stream/10)
	defer cancel()

	giveUp := time.AfterFunc(l.Limits.Open, cancel)
	events, err := l.Watch(ctx, metav1.ListOptions{
		ResourceVersion:     version,
		AllowWatchBookmarks: l.List != nil,
		TimeoutSeconds:      ptr.To(int64(l.Limits.Stream.Seconds())),
	})
	if err == nil {
		defer events.Stop()
	}
	if !giveUp.Stop() {
		return "", ErrUnanswered
	}
	if err != nil {
		return "", err
	}
	if l.Opened != nil {
		l.Opened()
	}
	return l.follow(ctx, events.ResultChan(), version)
}

func (l Loop) follow(ctx context.Context, events <-chan watch.Event, version string) (string, error) {
	opened := time.Now()
	var checks <-chan time.Time
	if l.Behind != nil {
		ticker := time.NewTicker(l.Limits.Behind / 4)
		defer ticker.Stop()
		checks = ticker.C
	}
	for ctx.Err() == nil {
		select {
		case event, more := <-events:
			obj, ok := event.Object.(*metav1.PartialObjectMetadata)
			switch {
			case ok:
				l.Event(event.Type, obj)
				// Without a list, the first events come in no order, so their versions are no place to resume.
				if l.List != nil {
					version = obj.ResourceVersion
				}
			case ctx.Err() != nil:
				// The deadline has closed the stream, not the server.
			case time.Since(opened) < shortestStream:
				return "", ErrUnanswered // client-go hands back a closed stream when it cannot connect
			case more:
				return "", fmt.Errorf("%w: %s", ErrUntrusted, apierrors.FromObject(event.Object).Error())
			default:
				return version, nil
			}
		case now := <-checks:
			if l.Behind(now) > l.Limits.Behind {
				return "", fmt.Errorf("%w: it has fallen behind", ErrUntrusted)
			}
		case <-ctx.Done():
		}
	}
	return "", fmt.Errorf("%w: it has gone silent", ErrUntrusted)
}
