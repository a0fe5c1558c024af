package clustertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
	step    int
}

func newPlay(ctx context.Context, s *suite, check Check) (*play, error) {
	namespace, err := s.cluster.newNamespace(ctx)
	if err != nil {
		return nil, err
	}
	p := &play{suite: s, check: check, namespace: namespace, ledger: newLedger(s.cluster, namespace)}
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
	p.step = step
	p.ledger.remark("step %q", p.steps[step].name)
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
	return p.expect(ctx, p.baseline[step].state)
}

func (p *play) expect(ctx context.Context, want state.Snapshot) (state.Snapshot, error) {
	return p.judge(ctx, func(now state.Snapshot) []state.Difference { return p.oracle.Diff(want, now) })
}

// judge asks for a verdict once the controller is quiet. After a bad verdict it waits
// longer and asks again, in case the controller was merely slow.
func (p *play) judge(ctx context.Context, verdict func(state.Snapshot) []state.Difference) (state.Snapshot, error) {
	var now state.Snapshot
	var found findings
	for _, patience := range []patience{brisk, careful, certain} {
		var err error
		if now, err = p.settle(ctx, patience); err != nil {
			return now, err
		}
		if found = p.notIgnored(p.check, verdict(now)); len(found) == 0 {
			return now, nil
		}
	}
	return now, found
}

func (p *play) id(obj *unstructured.Unstructured) state.ID { return p.oracle.ID(p.namespace, obj) }

// liveParent returns nil if the parent is gone.
func (p *play) liveParent(now state.Snapshot) *unstructured.Unstructured {
	want := placed(p.parent, p.namespace)
	for _, obj := range now.Objects {
		if obj.GetKind() == want.GetKind() && client.ObjectKeyFromObject(obj) == client.ObjectKeyFromObject(want) {
			return obj
		}
	}
	return nil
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
	if i := slices.IndexFunc(s.Objects, func(obj *unstructured.Unstructured) bool { return obj.GetUID() == uid }); i >= 0 {
		return s.Objects[i]
	}
	return nil
}

func (p *play) scrub(text string) string { return strings.ReplaceAll(text, p.namespace, runNamespace) }

func (p *play) report(cause error) error {
	r := &bugReport{check: p.check, step: p.steps[p.step].name, cause: cause, history: p.ledger.history()}
	if p.process != nil {
		r.failing = p.process.failing()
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
