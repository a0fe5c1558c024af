package clustertest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

// freshParent is what a parent comes to that has had one step's spec from the start.
type freshParent struct {
	state state.Snapshot
	// idle says that the controller created nothing for it, though it did for the first spec.
	idle bool
	// unusable says why it cannot show the right state, or is empty.
	unusable string
	// bug is what went wrong in its run.
	bug error
}

// learnFresh installs a fresh parent for each change, the first time that it is called.
func (s *suite) learnFresh(ctx context.Context) {
	s.freshOnce.Do(func() {
		s.fresh = make([]freshParent, len(s.steps)-1)
		s.fresh[0] = freshParent{state: s.baseline[0].state}
		var group errgroup.Group
		group.SetLimit(s.parallel())
		for step := 1; step < len(s.fresh); step++ {
			group.Go(func() error {
				fresh := &s.fresh[step]
				_, fresh.bug = s.run(ctx, Updates, func(ctx context.Context, p *play) error { return fresh.install(ctx, p, step) })
				if fresh.bug != nil {
					fresh.unusable = "a fresh parent fails"
				}
				return nil
			})
		}
		_ = group.Wait() // each has its own error
	})
}

// install makes the changes before the controller starts.
func (f *freshParent) install(ctx context.Context, p *play, last int) error {
	for step := range last + 1 {
		if p.baseline[step].meddled {
			f.unusable = fmt.Sprintf("the step %q writes to a child or deletes the parent", p.steps[step].name)
			return nil
		}
		if err := p.take(ctx, step); err != nil {
			f.unusable = fmt.Sprintf("the step %q needs the one before it done: %v", p.steps[step].name, err)
			return nil
		}
	}
	p.ledger.remark("the controller starts, and sees this parent for the first time")
	if err := p.start(ctx); err != nil {
		return err
	}
	if err := p.rest(ctx, func(state.Snapshot) []state.Difference { return nil }); err != nil {
		return err
	}
	got := p.outcome(p.judged)
	f.state, f.idle, f.unusable = got.state, p.baseline[0].madeAnything() && !got.madeAnything(), got.refusal
	if parent := p.liveParent(f.state); f.unusable == "" && parent != nil {
		if unready := p.notAtCreation(state.Unready, parent); unready != "" {
			f.unusable = "a fresh parent has " + unready
		} else if len(p.process.failures()) > 0 {
			f.unusable = "Reconcile fails for a fresh parent"
		}
	}
	return nil
}

func (o outcome) madeAnything() bool {
	isExternal := func(obj *unstructured.Unstructured) bool { return obj.GetKind() == state.ExternalKind }
	return len(o.creations) > 0 || slices.ContainsFunc(o.state.Objects, isExternal)
}

func updateTrials(s *suite) []trial {
	if len(s.Changes) == 0 {
		return nil
	}
	return []trial{{name: "changes", play: playUpdates, needsFresh: true}}
}

func playUpdates(ctx context.Context, p *play) error {
	if _, err := p.advance(ctx, 0); err != nil {
		return err
	}
	for step := 1; step < len(p.fresh); step++ {
		if bug := p.fresh[step].bug; bug != nil {
			return bug
		}
		if err := p.begin(ctx, step); err != nil {
			return err
		}
		if err := p.expectFresh(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// expectFresh compares the run with the fresh parent that has the spec of a step.
func (p *play) expectFresh(ctx context.Context, step int) error {
	before, want, excuse := p.judged, p.fresh[step], ""
	var others []state.Snapshot
	for other, fresh := range p.fresh[:p.step+1] {
		if other != step {
			others = append(others, fresh.state)
		}
	}
	err := p.rest(ctx, func(now state.Snapshot) []state.Difference {
		var all []state.Difference
		if !p.baseline[p.step].meddled {
			all = p.oracle.ReplacedClaims(state.Span{Before: before, After: now})
		}
		if excuse = p.refusal(now); excuse == "" {
			excuse = want.unusable
		}
		if excuse != "" {
			return all
		}
		for _, d := range p.oracle.Unapplied(want.state, now, others, p.parentID()) {
			// A controller that waits for something creates nothing, and rightly leaves what there is.
			d.Note = d.Note || want.idle
			// What is meant to outlast the parent may outlast a change too.
			leftover := state.Difference{ID: d.ID, Problem: leftBehind}
			if d.Field != "" || d.Shape != state.Extra || !p.ignores(Leaks, leftover) {
				all = append(all, d)
			}
		}
		return all
	})
	if excuse != "" {
		p.logs = append(p.logs, fmt.Sprintf("after the step %q, nothing is compared with a fresh parent: %s", p.stepName, excuse))
	}
	return err
}

// dependsOnPast reports whether an undisturbed parent differs there from a fresh one, up to the step.
// A run that has skipped some specs may then rightly end like either, or in between.
func (s *suite) dependsOnPast(step int) func(state.Difference) bool {
	var all []state.Difference
	for i, fresh := range s.fresh[:min(step+1, len(s.fresh))] {
		if fresh.state.Namespace != "" {
			all = append(all, s.oracle.Diff(fresh.state, s.baseline[i].state)...)
		}
	}
	return func(d state.Difference) bool {
		return slices.ContainsFunc(all, func(known state.Difference) bool { return known.Covers(d) })
	}
}

// untouchedFields says which fields of the CRD's spec no change has touched, or returns "".
func (s *suite) untouchedFields(ctx context.Context) (string, error) {
	crds := s.dynamic.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"))
	crd, err := crds.Get(ctx, s.parentResource.String(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil // a built-in kind
	}
	if err != nil {
		return "", fmt.Errorf("read the parent's CRD: %w", err)
	}
	var specs []any
	for _, o := range s.baseline {
		if parent := s.parentIn(o.state); parent != nil {
			specs = append(specs, parent.Object["spec"])
		}
	}
	versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	for _, item := range versions {
		version, _ := item.(map[string]any)
		schema, found, _ := unstructured.NestedMap(version, "schema", "openAPIV3Schema", "properties", "spec")
		if !found || version["name"] != s.parent.GroupVersionKind().Version {
			continue
		}
		if fields := state.Untouched("spec", schema, specs); len(fields) > 0 {
			// The outer fields come first, as an embedded Pod template has dozens.
			slices.SortStableFunc(fields, func(a, b string) int { return strings.Count(a, ".") - strings.Count(b, ".") })
			return "no change touches " + strings.Join(atMost(20, fields), ", "), nil
		}
	}
	return "", nil
}
