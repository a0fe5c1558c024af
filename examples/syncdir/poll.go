package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	firstDelay = 50 * time.Millisecond
	lastDelay  = 2 * time.Second
	// retries is how often in a row a failure that may pass is tried again.
	retries    = 3
	retryDelay = 300 * time.Millisecond
	// firstPass is the least time that the first pass gets, so that a short
	// timeout cuts the waiting and not the work.
	firstPass = 10 * time.Second
)

var errTimeout = errors.New("timed out")

// poll stands in for a controller: it repeats pass until that is done, fails or runs out of time.
func poll(ctx context.Context, timeout time.Duration, p *printer, pass func(context.Context) (outcome, error)) error {
	deadline := time.Now().Add(timeout)
	limit := time.Now().Add(max(timeout, firstPass))
	delay, failures := firstDelay, 0
	var standing error // what to return if the time runs out now
	for {
		passCtx, cancel := context.WithDeadline(ctx, limit)
		out, err := pass(passCtx)
		cancel()
		cutShort := err != nil && !time.Now().Before(limit)
		progressed := p.print(out)

		wait := retryDelay
		switch {
		case cutShort && standing != nil:
			return standing
		case cutShort && progressed:
			return fmt.Errorf("%w in the first pass; run it again to go on", errTimeout)
		case err != nil:
			if failures++; failures > retries || slices.ContainsFunc(causes(err), isFinal) {
				return err
			}
			standing = err
		case out.done || p.dryRun:
			p.summary()
			return nil
		default:
			standing = fmt.Errorf("%w after %s: %s", errTimeout, timeout, out.waits)
			if progressed {
				delay = firstDelay
			}
			wait, delay, failures = delay, min(2*delay, lastDelay), 0
		}
		time.Sleep(min(wait, time.Until(deadline)))
		if limit = deadline; !time.Now().Before(limit) {
			return standing
		}
	}
}

// isFinal reports whether it takes a person to mend err.
func isFinal(err error) bool {
	return report.IsPermanent(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || errors.Is(err, applyset.ErrNotMember)
}

// causes takes joined errors apart.
func causes(err error) []error {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	var all []error
	for _, err := range joined.Unwrap() {
		all = append(all, causes(err)...)
	}
	return all
}
