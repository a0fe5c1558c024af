package stream

import "time"

const (
	firstDelay   = time.Second
	longestDelay = time.Minute
)

// Backoff counts the loops that have failed in a row. The zero value has seen no failure.
type Backoff struct {
	// Err is the latest failure, and At its time.
	Err error
	At  time.Time

	failures int
}

// Failed returns b with one more failure.
func (b Backoff) Failed(err error) Backoff {
	if b.Expired() {
		b.failures = 0
	}
	return Backoff{Err: err, At: time.Now(), failures: b.failures + 1}
}

// Waiting reports whether it is too early for another loop. The delay doubles from a second to a minute.
func (b Backoff) Waiting() bool {
	return b.failures > 0 && time.Since(b.At) < min(firstDelay<<min(b.failures-1, 10), longestDelay)
}

// Expired reports whether the latest failure is too old to lengthen the delay after the next one.
func (b Backoff) Expired() bool { return time.Since(b.At) > 2*longestDelay }
