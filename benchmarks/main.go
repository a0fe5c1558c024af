// Command benchmarks measures reconcilekit beside its peers on a local control
// plane, and says which of the library's targets are met. The method is in
// README.md; -help lists the flags.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// bench is one invocation: its options, and what it has measured so far.
type bench struct {
	options
	results
	began    time.Time
	profiles int
}

var parts = []struct {
	name string
	run  func(*bench, context.Context) error
}{
	{"fleet", (*bench).compareInOneNamespace},
	{"namespaces", (*bench).compareInManyNamespaces},
	{"peers", (*bench).comparePeers},
	{"members", (*bench).scaleMembers},
	{"parents", (*bench).scaleFleet},
	{"large", (*bench).scaleMemberSize},
	{"heap", (*bench).scalePayload},
	{"algorithms", (*bench).scaleAlgorithms},
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "benchmarks:", err)
		os.Exit(1)
	}
}

func run() error {
	opts, err := parseOptions(os.Args[1:])
	if err != nil {
		return err
	}
	// Failures come back as errors; the logs would only tell of watches that we cut.
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	// The health check's timer holds a closed connection for 30 seconds, and its
	// release would be taken off the heap of whichever contender runs by then.
	if err := os.Setenv("HTTP2_READ_IDLE_TIMEOUT_SECONDS", "0"); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	b := &bench{options: opts, results: results{samples: map[key][]sample{}}, began: time.Now()}
	for _, part := range parts {
		if err == nil && slices.Contains(b.parts, part.name) {
			if err = part.run(b, ctx); err != nil {
				err = fmt.Errorf("%s: %w", part.name, err)
			}
		}
	}
	// Even after a failure, as the earlier parts took minutes.
	sections := b.sections()
	for _, s := range sections {
		if s.text != "" {
			fmt.Printf("\n## %s\n\n%s", s.name, s.text)
		}
	}
	if err != nil || b.write == "" {
		return err
	}
	return b.writeDoc(sections)
}

func (b *bench) progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%4.0fs  %s\n", time.Since(b.began).Seconds(), fmt.Sprintf(format, args...))
}
