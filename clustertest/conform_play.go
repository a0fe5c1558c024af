package clustertest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest/internal/state"
)

// play is one run of the life cycle, in a namespace of its own.
type play struct {
	*suite
	check     Check
	namespace string
	ledger    *ledger
	world     *world
	// user is the client for all that the controller does not do itself.
	user client.Client
	// process is the controller's latest, which may have ended.
	process *process
	// step is the last that was taken, and stepName is for reports.
	step     int
	stepName string

	// judged is the last state that was found right, and judgedStep the last step that expectStep was asked about.
	judged     state.Snapshot
	judgedStep int
	// skipped says that the controller may never have seen one of the specs.
	skipped bool
	remarks
}

// remarks is what a run has to say that is no failure.
type remarks struct {
	notes findings
	logs  []string
}

func newPlay(ctx context.Context, s *suite, check Check) (*play, error) {
	namespace, err := s.cluster.newNamespace(ctx)
	if err != nil {
		return nil, err
	}
	p := &play{suite: s, check: check, namespace: namespace, ledger: newLedger(s.cluster, namespace)}
	p.stepName, p.judgedStep = s.steps[0].name, -1
	p.world = newWorld(s, p.ledger)
	config := wrap(s.cluster.quietConfig(), p.ledger.tapUser)
	p.user, err = client.New(config, client.Options{Scheme: s.scheme, Mapper: s.cluster.client.RESTMapper()})
	return p, err
}

func (p *play) start(ctx context.Context) error { return p.startWith(ctx, newWatchTap(p.ledger)) }

// startWith ends the controller's process, if there is one, and starts another.
func (p *play) startWith(ctx context.Context, watches *watchTap) error {
	if p.process != nil {
		p.process.stop()
		p.ledger.remark("the controller starts again")
	}
	next, err := startProcess(ctx, p.suite, p.ledger, watches)
	if err == nil {
		p.process = next
	}
	return err
}

// begin resets the step's log and makes the step's change.
func (p *play) begin(ctx context.Context, step int) error {
	p.ledger.resetLog()
	return p.take(ctx, step)
}

func (p *play) take(ctx context.Context, step int) error {
	p.step, p.stepName = step, p.steps[step].name
	p.ledger.remark("step %q", p.stepName)
	if err := p.steps[step].do(ctx, p); err != nil {
		return fmt.Errorf("make the change: %w", err)
	}
	return nil
}

// takeEarly takes a step although the one before is not done.
func (p *play) takeEarly(ctx context.Context, step int) error {
	err := p.take(ctx, step)
	if apierrors.IsNotFound(err) {
		return notApplicable(fmt.Sprintf("the step %q needs the one before it done: %v", p.steps[step].name, err))
	}
	return err
}

// advance takes one step with no disturbance.
func (p *play) advance(ctx context.Context, step int) (state.Snapshot, error) {
	if err := p.begin(ctx, step); err != nil {
		return state.Snapshot{}, err
	}
	return p.expectStep(ctx, step)
}

func (p *play) id(obj *unstructured.Unstructured) state.ID { return p.oracle.ID(p.namespace, obj) }

// liveParent returns nil if the parent is gone.
func (p *play) liveParent(now state.Snapshot) *unstructured.Unstructured {
	return p.parentIn(now)
}

// lost names the objects in before that now lacks, even if they were made again.
func (p *play) lost(before []*unstructured.Unstructured, now state.Snapshot) []state.Difference {
	var all []state.Difference
	for _, obj := range before {
		if obj.GetUID() != "" && find(now, obj.GetUID()) == nil {
			all = append(all, state.Difference{ID: p.id(obj), Problem: "was deleted"})
		}
	}
	return all
}

func find(s state.Snapshot, uid types.UID) *unstructured.Unstructured {
	for _, obj := range s.All() {
		if obj.GetUID() == uid {
			return obj
		}
	}
	return nil
}

func (p *play) scrub(text string) string { return strings.ReplaceAll(text, p.namespace, runNamespace) }

func (p *play) report(check Check, cause error) error {
	r := &bugReport{check: check, step: p.stepName, cause: cause, history: p.ledger.history()}
	for _, text := range p.ledger.current().lastErrors {
		r.lastErrors = append(r.lastErrors, p.scrub(text))
	}
	if p.process != nil {
		for _, last := range p.process.failures() {
			problem := keepsFailing + last.err.Error()
			if caught := (panicked{}); errors.As(last.err, &caught) {
				problem = "panics: " + caught.value
			}
			r.failing = append(r.failing, p.errorFinding(last.request, problem))
		}
	}
	if all := p.ledger.allPanics(); len(all) > 0 {
		r.stack = all[0].value + "\n" + all[0].stack
	}
	return r
}

// close removes what the run has left, so that the next can use the same names.
func (p *play) close(ctx context.Context) error {
	if p.process != nil {
		p.process.stop()
	}
	if err := p.world.clear(ctx); err != nil {
		return errors.Join(errors.New("clean up after the run"), err)
	}
	return nil
}
