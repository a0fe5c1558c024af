package main

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const library = "reconcilekit"

// action is the part of a step that is timed.
type action func(context.Context) error

// process is a running contender. Its methods render the input, which is not
// timed, and return the action that does the work.
type process interface {
	apply(w workload) (action, error)
	teardown(w workload) (action, error)
	// settle waits for whatever the last action set off, and lets go of its input.
	settle(ctx context.Context) error
	stop() error
}

// setting is what a contender is started with.
type setting struct {
	plane *plane
	link  *link
	// name is the field manager. It stays the same over a restart.
	name        string
	propagation metav1.DeletionPropagation
	// noWait spares the scaling parts the marking of thousands of Deployments as ready.
	noWait bool
}

type contender struct {
	name, title string
	start       func(context.Context, setting) (process, error)
	// operator is true if it runs in a manager, with a parent object and watches.
	operator bool
	// external is true if it runs in another process, whose heap is out of sight.
	external bool
	// noTeardown is true if it leaves deletion to the garbage collector.
	noTeardown bool
	// noDeleteWait is true if its teardown does not wait for the members to go.
	noDeleteWait bool
}

var kit = contender{name: library, title: library, start: startKit, operator: true}

var contenders = []contender{
	kit,
	{name: "flux", title: "Flux ssa", start: startFlux},
	{name: "cli-utils", title: "cli-utils", start: startCLIUtils},
	{name: "kubectl", title: "kubectl", start: startKubectl, external: true, noDeleteWait: true},
	{name: "createorupdate", title: "CreateOrUpdate", start: startCreateOrUpdate, operator: true, noTeardown: true},
	{name: "bare", title: "Bare apply", start: startBare, noDeleteWait: true},
}

// stateless completes a process that does nothing between its actions.
type stateless struct{}

func (stateless) settle(context.Context) error { return nil }
func (stateless) stop() error                  { return nil }
