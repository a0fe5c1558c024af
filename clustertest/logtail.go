package clustertest

import (
	"bytes"
	"fmt"
	"sync"
)

const logTailBytes = 2048

// logTail keeps the end of a program's output, which says why it did not start.
type logTail struct {
	mu   sync.Mutex
	tail []byte
}

func (l *logTail) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tail = append(l.tail, p...)
	l.tail = l.tail[max(0, len(l.tail)-logTailBytes):]
	return len(p), nil
}

// explain adds the end of the program's output to err.
func (l *logTail) explain(program string, err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return fmt.Errorf("start %s: %w; its output ends:\n%s", program, err, bytes.TrimSpace(l.tail))
}
