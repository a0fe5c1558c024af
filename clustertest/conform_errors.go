package clustertest

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

// reconcileKind is the kind in a finding of the check Errors, whichever trial meets it.
const reconcileKind = "Reconcile"

const keepsFailing = "keeps failing: "

func errorTrials(*suite) []trial {
	return []trial{
		{name: "panic", play: func(_ context.Context, p *play) error { return p.firstPanic }},
		{name: "endless", play: playEndless},
	}
}

// playEndless gives the errors of the undisturbed runs more time to end.
func playEndless(ctx context.Context, p *play) error {
	if !slices.ContainsFunc(p.baseline, func(o outcome) bool { return len(o.endless) > 0 }) {
		return nil
	}
	for step := range p.steps {
		if err := p.begin(ctx, step); err != nil {
			return err
		}
		if err := p.rest(ctx, func(state.Snapshot) []state.Difference { return nil }); err != nil {
			return err
		}
	}
	return nil
}

// panicked is the error of a Reconcile that panicked.
type panicked struct {
	request      reconcile.Request
	value, stack string
}

func (p panicked) Error() string { return "panic: " + p.value }

// newPanicked must be called while the stack unwinds. It keeps the controller's own frames.
func newPanicked(req reconcile.Request, value any) panicked {
	stack := string(debug.Stack())
	if _, below, found := strings.Cut(stack, "\npanic("); found {
		stack = strings.Join(strings.Split(below, "\n")[2:], "\n")
	}
	if i := strings.Index(stack, "/clustertest.tapQueue"); i >= 0 {
		stack = stack[:max(0, strings.LastIndex(stack[:i], "\n"))]
	}
	return panicked{req, fmt.Sprint(value), stack}
}

func (p *play) errorFinding(req reconcile.Request, problem string) state.Difference {
	return state.Difference{ID: state.ID{Kind: reconcileKind, Name: p.scrub(req.Name)}, Problem: p.scrub(problem)}
}

// panics leaves out those of the undisturbed runs, which have a trial of their own.
func (p *play) panics() findings {
	var all []state.Difference
	for _, caught := range p.ledger.allPanics() {
		if d := p.errorFinding(caught.request, "panics: "+caught.value); !p.knownPanics.Has(causeOf(d)) {
			all = append(all, d)
		}
	}
	return p.notIgnored(p.check, all)
}

// endless lists the errors that are still being retried, and that the object's status does not admit.
func (p *play) endless(now state.Snapshot) findings {
	var all []state.Difference
	for _, last := range p.process.failures() {
		admits := func(obj *unstructured.Unstructured) bool {
			return obj.GetName() == last.request.Name && state.Admits(obj, last.err.Error())
		}
		if !last.isTerminal() && !errors.As(last.err, new(panicked)) && !slices.ContainsFunc(now.Objects, admits) {
			all = append(all, p.errorFinding(last.request, keepsFailing+last.err.Error()))
		}
	}
	return p.notIgnored(p.check, all)
}

// newErrors leaves to the check Errors what also happens with no disturbance, so that other trials can go on.
func (p *play) newErrors(now state.Snapshot) findings {
	endless := p.endless(now)
	if p.check == Errors {
		return endless
	}
	for step, o := range p.baseline {
		endless = slices.DeleteFunc(endless, func(d state.Difference) bool {
			same := func(known state.Difference) bool { return step == p.step || causeOf(known) == causeOf(d) }
			return slices.ContainsFunc(o.endless, same)
		})
	}
	return append(p.panics(), endless...)
}

// failure is the error with which a request's latest Reconcile ended.
type failure struct {
	request reconcile.Request
	err     error
}

func (f failure) isTerminal() bool { return errors.Is(f.err, reconcile.TerminalError(nil)) }

// refusal says how the parent's spec is openly left unapplied, or returns "".
func (p *play) refusal(now state.Snapshot) string {
	parent := p.liveParent(now)
	if parent == nil {
		return ""
	}
	for _, last := range p.process.failures() {
		if last.isTerminal() {
			return "Reconcile ends with a " + p.scrub(last.err.Error())
		}
	}
	if complaint := p.notAtCreation(state.Complaints, parent); complaint != "" {
		return "the parent's status has " + complaint
	}
	if state.Paused(parent) && (p.created == nil || !state.Paused(p.created)) {
		return "the parent is paused"
	}
	return ""
}

// notAtCreation returns something that the parent's status says now, and did not when the parent was new.
func (p *play) notAtCreation(says func(*unstructured.Unstructured) []string, parent *unstructured.Unstructured) string {
	if p.created == nil {
		return ""
	}
	for _, text := range says(parent) {
		if text = p.scrub(text); !slices.ContainsFunc(says(p.created), func(was string) bool {
			return strings.ReplaceAll(was, p.created.GetNamespace(), runNamespace) == text
		}) {
			return text
		}
	}
	return ""
}
