package clustertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

// trial is one disturbed run, and one subtest.
type trial struct {
	name string
	play func(ctx context.Context, p *play) error
}

type checkPlan struct {
	name   Check
	trials func(*suite) []trial
}

var checks = []checkPlan{
	{Idle, idleTrials}, {Drift, driftTrials}, {Crash, crashTrials},
	{StaleCache, staleTrials}, {MissedEvents, missedTrials}, {Leaks, leakTrials},
}

// suite is what the runs of one call to Conform share. Only learn changes it.
type suite struct {
	Operator
	cluster *Cluster
	dynamic dynamic.Interface
	scheme  *runtime.Scheme

	parent         *unstructured.Unstructured
	parentResource schema.GroupResource
	given          []*unstructured.Unstructured
	steps          []lifeStep

	// setupMu serializes the calls of Setup. A real program calls it once, so it need not be safe for concurrent use.
	setupMu sync.Mutex

	oracle *state.Oracle
	// baseline has the first undisturbed run's steps.
	baseline []outcome
	// size is the number of objects that a run is expected to change.
	size int
	// laggable has the resources that the controller both writes and watches.
	laggable []schema.GroupResource
	// shared says that runs write outside their namespace, so they cannot overlap.
	shared   bool
	warnings []string
}

// outcome is what one undisturbed step came to.
type outcome struct {
	state     state.Snapshot
	writes    int
	creations []creation
}

func newSuite(cluster *Cluster, op Operator) (*suite, error) {
	if err := op.validate(); err != nil {
		return nil, err
	}
	if cluster == nil {
		return nil, errors.New("the cluster is nil")
	}
	op.Samples, op.Timeout = cmp.Or(op.Samples, 8), cmp.Or(op.Timeout, time.Minute)
	if op.Options == nil {
		op.Options = func() manager.Options { return manager.Options{} }
	}
	scheme := cmp.Or(op.Options().Scheme, cluster.client.Scheme())
	s := &suite{Operator: op, cluster: cluster, size: 250, oracle: &state.Oracle{}, scheme: scheme}
	var err error
	if s.steps, err = lifeCycle(op.Changes); err != nil {
		return nil, err
	}
	if s.parent, s.parentResource, err = s.template(op.Parent, false); err != nil {
		return nil, fmt.Errorf("Operator.Parent: %w", err)
	}
	for i, obj := range op.Given {
		given, _, err := s.template(obj, true)
		if err != nil {
			return nil, fmt.Errorf("Operator.Given[%d]: %w", i, err)
		}
		s.given = append(s.given, given)
	}
	s.dynamic, err = dynamic.NewForConfig(cluster.quietConfig())
	return s, err
}

func (op Operator) validate() error {
	if op.Setup == nil {
		return errors.New("Operator.Setup is nil")
	}
	if op.Samples < 0 || op.Timeout < 0 {
		return errors.New("Operator.Samples and Operator.Timeout must not be negative")
	}
	named := slices.Clone(op.Skip)
	for i, e := range op.Ignore {
		if _, err := path.Match(e.Name, ""); err != nil {
			return fmt.Errorf("Operator.Ignore[%d] has the name %q: %w", i, e.Name, err)
		}
		if e == (Exception{}) {
			return fmt.Errorf("Operator.Ignore[%d] is empty, and would hide every finding", i)
		}
		if e.Check != "" {
			named = append(named, e.Check)
		}
	}
	for _, name := range named {
		if !slices.ContainsFunc(checks, func(c checkPlan) bool { return c.name == name }) {
			return fmt.Errorf("there is no check %q", name)
		}
	}
	return nil
}

// runNamespace stands in a template for the namespace of each run.
const runNamespace = "<namespace>"

func (s *suite) template(obj client.Object, keepNamespace bool) (*unstructured.Unstructured, schema.GroupResource, error) {
	var none schema.GroupResource
	if obj == nil || obj.GetName() == "" {
		return nil, none, errors.New("it must be an object with a name")
	}
	gvk, err := apiutil.GVKForObject(obj, s.scheme)
	if err != nil {
		return nil, none, fmt.Errorf("add its type to the scheme: %w", err)
	}
	mapping, err := s.cluster.client.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return nil, none, fmt.Errorf("is its CRD in Options.CRDs? %w", err)
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj.DeepCopyObject())
	if err != nil {
		return nil, none, err
	}
	u := &unstructured.Unstructured{Object: content}
	u.SetGroupVersionKind(gvk)
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		u.SetNamespace("")
	} else if !keepNamespace || u.GetNamespace() == "" {
		u.SetNamespace(runNamespace)
	}
	return u, mapping.Resource.GroupResource(), nil
}

func (s *suite) parallel() int {
	if s.shared {
		return 1
	}
	return 4
}

// try gives fn a new run, with the controller started.
func (s *suite) try(ctx context.Context, check Check, fn func(context.Context, *play) error) error {
	p, err := newPlay(ctx, s, check)
	if err != nil {
		return err
	}
	if err = p.start(ctx); err == nil {
		err = fn(ctx, p)
	}
	if err != nil && !isNotApplicable(err) {
		err = p.report(err)
	}
	if failure := p.close(ctx); failure != nil && (err == nil || isNotApplicable(err)) {
		return failure
	}
	return err
}

// learn plays the life cycle twice, undisturbed.
func (s *suite) learn(ctx context.Context) error {
	var runs [2][]outcome
	var states [2][]state.Snapshot
	for n := range runs {
		err := s.try(ctx, "", func(ctx context.Context, p *play) (err error) {
			runs[n], err = s.runUndisturbed(ctx, p)
			return err
		})
		if err != nil {
			return err
		}
		for _, step := range runs[n] {
			states[n] = append(states[n], step.state)
		}
	}
	s.baseline, s.oracle = runs[0], state.Learn(states[0], states[1])
	s.size = 1 + len(s.given) + len(s.creations())
	for i, other := range runs[1] {
		s.baseline[i].writes = min(s.baseline[i].writes, other.writes)
		if found := s.notIgnored("", s.oracle.Diff(states[0][i], other.state)); len(found) > 0 {
			cause := fmt.Errorf("two runs end differently, so the controller races with itself:\n%w", found)
			return &bugReport{step: s.steps[i].name, cause: cause}
		}
	}
	s.warnings = slices.Compact(slices.Sorted(slices.Values(s.warnings)))
	return nil
}

func (s *suite) runUndisturbed(ctx context.Context, p *play) ([]outcome, error) {
	var all []outcome
	for i, step := range s.steps {
		if err := p.begin(ctx, i); err != nil {
			return nil, err
		}
		now, err := p.settle(ctx, careful)
		if err != nil {
			return nil, err
		}
		writes, creations := p.ledger.tally()
		all = append(all, outcome{now, writes, creations})
		if err := p.process.failing(); err != nil {
			warning := fmt.Sprintf("with no disturbance, Reconcile keeps failing after the step %q: %s", step.name, p.scrub(err.Error()))
			s.warnings = append(s.warnings, warning)
		}
	}
	if !slices.ContainsFunc(all, func(o outcome) bool { return o.writes > 0 }) {
		return nil, errors.New("the controller wrote nothing: does it watch the parent's kind, and take its clients from the manager?")
	}
	s.shared, s.laggable = p.ledger.wroteOutsideNamespace(), nil
	for _, resource := range p.ledger.written() {
		if p.process.watches.covered(resource) {
			s.laggable = append(s.laggable, resource)
		}
	}
	return all, nil
}

func (s *suite) notIgnored(check Check, all []state.Difference) findings {
	return slices.DeleteFunc(all, func(d state.Difference) bool {
		return slices.ContainsFunc(s.Ignore, func(e Exception) bool { return e.covers(check, d) })
	})
}

// creations lists what the undisturbed controller created.
func (s *suite) creations() []creation {
	var all []creation
	for _, step := range s.baseline {
		all = append(all, step.creations...)
	}
	return all
}
