// Syncdir keeps a set of objects on a cluster equal to some manifest files. It
// shows the library without a manager: no cache, no watches, only a loop.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	exitDone = iota
	exitError
	exitUsage
	exitWaiting
)

func main() {
	log.SetLogger(logr.Discard()) // the results say all that the library would log

	cmd, err := parseFlags(os.Args[1:])
	switch {
	case errors.Is(err, flag.ErrHelp):
		printUsage(os.Stdout)
		os.Exit(exitDone)
	case err != nil:
		fmt.Fprintln(os.Stderr, "syncdir:", err)
		printUsage(os.Stderr)
		os.Exit(exitUsage)
	}

	switch err := run(context.Background(), cmd); {
	case errors.Is(err, errTimeout):
		fmt.Fprintln(os.Stderr, "syncdir:", err)
		os.Exit(exitWaiting)
	case err != nil:
		printError(os.Stderr, err)
		os.Exit(exitError)
	}
}

func run(ctx context.Context, cmd command) error {
	var desired []client.Object
	if !cmd.delete {
		var err error
		if desired, err = read(cmd.paths, os.Stdin, cmd.options.Prune.AllowEmpty); err != nil {
			return err
		}
	}
	s, err := connect(cmd, desired)
	if err != nil {
		return err
	}
	pass := s.sync
	if cmd.delete {
		pass = s.teardown
	}
	return poll(ctx, cmd.timeout, newPrinter(os.Stdout, cmd), pass)
}
