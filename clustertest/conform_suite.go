package clustertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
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
	// needsFresh says that it compares with fresh parents, as each does that skips a spec.
	needsFresh bool
}

type checkPlan struct {
	name   Check
	trials func(*suite) []trial
}

// The checks that disturb least come first, so that a cause is reported where it is plainest.
var checks = []checkPlan{
	{Errors, errorTrials}, {Updates, updateTrials}, {Reverts, revertTrials}, {Leaks, leakTrials},
	{Idle, idleTrials}, {Drift, driftTrials}, {MissedEvents, missedTrials}, {Crash, crashTrials}, {StaleCache, staleTrials},
}

// suite is what the runs of one call to Conform share. Only learn and learnFresh change what the runs read.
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
	shared bool
	// created is the parent after the first step.
	created *unstructured.Unstructured
	// knownPanics has the causes of the undisturbed runs' panics, and firstPanic the report of one.
	knownPanics sets.Set[string]
	firstPanic  error

	// fresh has a parent for each step but the deletion.
	fresh     []freshParent
	freshOnce sync.Once

	reported, noted causes
}

// outcome is what one undisturbed step came to.
type outcome struct {
	state     state.Snapshot
	writes    int
	creations []creation
	// endless has the errors that had not ended, and refusal says how the spec was openly left unapplied.
	endless findings
	refusal string
	// meddled says that the step itself wrote to a child, or deleted the parent.
	meddled bool
	// deletedClaims says that the controller did so.
	deletedClaims bool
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
	s := &suite{Operator: op, cluster: cluster, size: 250, oracle: &state.Oracle{}, scheme: scheme, knownPanics: sets.New[string]()}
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

// try gives the trial a new run, with the controller started.
func (s *suite) try(ctx context.Context, check Check, t trial) (remarks, error) {
	if t.needsFresh {
		s.learnFresh(ctx) // first, as the runs may be unable to overlap
	}
	return s.run(ctx, check, func(ctx context.Context, p *play) error {
		if err := p.start(ctx); err != nil {
			return err
		}
		return t.play(ctx, p)
	})
}

func (s *suite) run(ctx context.Context, check Check, fn func(context.Context, *play) error) (remarks, error) {
	p, err := newPlay(ctx, s, check)
	if err != nil {
		return remarks{}, err
	}
	err = fn(ctx, p)
	if panics := p.panics(); len(panics) > 0 && (err == nil || isNotApplicable(err)) {
		err = panics
	}
	if err != nil && !isNotApplicable(err) && !errors.As(err, new(*bugReport)) {
		err = p.report(check, err)
	}
	if failure := p.close(ctx); failure != nil && (err == nil || isNotApplicable(err)) {
		err = failure
	}
	return p.remarks, err
}

// learn plays the life cycle twice, undisturbed.
func (s *suite) learn(ctx context.Context) error {
	var runs [2][]outcome
	var states [2][]state.Snapshot
	for n := range runs {
		_, err := s.try(ctx, "", trial{play: func(ctx context.Context, p *play) (err error) {
			runs[n], err = s.runUndisturbed(ctx, p)
			return err
		}})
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
		s.baseline[i].endless = append(s.baseline[i].endless, other.endless...)
		if found := s.notIgnored("", s.oracle.Diff(states[0][i], other.state)); len(found) > 0 {
			cause := fmt.Errorf("two runs end differently, so the controller races with itself:\n%w", found)
			return &bugReport{step: s.steps[i].name, cause: cause}
		}
	}
	return nil
}

func (s *suite) runUndisturbed(ctx context.Context, p *play) ([]outcome, error) {
	var all []outcome
	for i := range s.steps {
		if err := p.begin(ctx, i); err != nil {
			return nil, err
		}
		now, err := p.settle(ctx, careful)
		if err != nil {
			return nil, err
		}
		if s.created == nil {
			s.created = p.liveParent(now)
		}
		all = append(all, p.outcome(now))
		p.judged = now
		if panics := p.panics(); len(panics) > 0 && s.firstPanic == nil {
			s.firstPanic = p.report(Errors, panics)
		}
		for _, d := range p.panics() {
			s.knownPanics.Insert(causeOf(d))
		}
	}
	if !slices.ContainsFunc(all, func(o outcome) bool { return o.writes > 0 }) {
		if s.firstPanic != nil {
			return nil, s.firstPanic
		}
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

func (p *play) outcome(now state.Snapshot) outcome {
	log := p.ledger.current()
	o := outcome{state: now, creations: log.creations, endless: p.endless(now), refusal: p.refusal(now)}
	for _, w := range log.writes {
		if w.Code < http.StatusMultipleChoices {
			o.writes++
			o.deletedClaims = o.deletedClaims || resourceOf(w.Request) == claimResource && strings.HasPrefix(w.Verb, "delete")
		}
	}
	for _, w := range log.byUser {
		target := p.judged.Lookup(p.world.kindOf(resourceOf(w.Request)), w.Namespace, w.Name)
		isChild := target != nil && (p.ledger.origin(target).creation != nil || p.world.statefulSets.made(target))
		deletesParent := w.Verb == "delete" && target != nil && target == p.liveParent(p.judged)
		o.meddled = o.meddled || isChild || deletesParent || w.Verb == "deletecollection"
	}
	return o
}

func (s *suite) ignores(check Check, d state.Difference) bool {
	return d.Kind == reconcileKind && slices.Contains(s.Skip, Errors) ||
		slices.ContainsFunc(s.Ignore, func(e Exception) bool { return e.covers(check, d) })
}

func (s *suite) notIgnored(check Check, all []state.Difference) findings {
	return slices.DeleteFunc(all, func(d state.Difference) bool { return s.ignores(check, d) })
}

// parentIn returns nil if the parent is gone.
func (s *suite) parentIn(now state.Snapshot) *unstructured.Unstructured {
	want := placed(s.parent, now.Namespace)
	return now.Lookup(want.GetKind(), want.GetNamespace(), want.GetName())
}

func (s *suite) parentID() state.ID {
	return state.ID{Kind: s.parent.GetKind(), Name: s.parent.GetName()}
}

// creations lists what the undisturbed controller created.
func (s *suite) creations() []creation {
	var all []creation
	for _, step := range s.baseline {
		all = append(all, step.creations...)
	}
	return all
}
