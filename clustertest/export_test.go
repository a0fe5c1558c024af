package clustertest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Attach lets a child process use its parent's control plane.
func Attach(cfg *rest.Config, c client.Client) *Cluster { return &Cluster{config: cfg, client: c} }

// Rehearsed is an Operator whose undisturbed runs are done.
type Rehearsed struct{ suite *suite }

// Rehearse and Try are Conform in two parts that return their failures.
func Rehearse(ctx context.Context, cluster *Cluster, op Operator) (Rehearsed, error) {
	s, err := newSuite(cluster, op)
	if err == nil {
		err = s.learn(ctx)
	}
	return Rehearsed{s}, err
}

func (r Rehearsed) Try(ctx context.Context, check Check, name string) error {
	_, err := r.TryForNotes(ctx, check, name)
	return err
}

// TryForNotes also returns what the trial would log.
func (r Rehearsed) TryForNotes(ctx context.Context, check Check, name string) (string, error) {
	plan := checks[slices.IndexFunc(checks, func(c checkPlan) bool { return c.name == check })]
	for _, trial := range plan.trials(r.suite) {
		if trial.name == name {
			said, err := r.suite.try(ctx, check, trial)
			return said.notes.Error() + strings.Join(said.logs, "\n"), err
		}
	}
	return "", fmt.Errorf("%s has no trial %s", check, name)
}

func (r Rehearsed) UntouchedFields(ctx context.Context) (string, error) {
	return r.suite.untouchedFields(ctx)
}
