package clustertest

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// revertTrials has a run for each change, so that one that cannot be taken back hides no other.
func revertTrials(s *suite) []trial {
	var all []trial
	for step := 1; step <= len(s.Changes); step++ {
		all = append(all, trial{name: fmt.Sprintf("change-%d", step), needsFresh: true, play: func(ctx context.Context, p *play) error {
			return playRevert(ctx, p, step)
		}})
	}
	return all
}

func playRevert(ctx context.Context, p *play, step int) error {
	for earlier := range step {
		if _, err := p.advance(ctx, earlier); err != nil {
			return err
		}
	}
	back, err := p.advanceReversibly(ctx, step)
	if err != nil {
		return err
	}
	if err := p.takeBack(ctx, back); err != nil {
		return err
	}
	return p.expectFresh(ctx, step-1)
}

// reversal is what one step did to the user's objects.
type reversal struct {
	step  int
	edits []edit
}

// edit has an object before and after a step. Either is nil if it did not exist.
type edit struct{ before, after *unstructured.Unstructured }

// advanceReversibly takes one step with no disturbance. The reversal has no edits if they cannot be undone.
func (p *play) advanceReversibly(ctx context.Context, step int) (reversal, error) {
	back := reversal{step: step}
	// The replies must show the user's writes alone.
	p.process.workers.shut()
	err := p.begin(ctx, step)
	p.process.workers.open()
	if err != nil {
		return back, err
	}
	if !p.baseline[step].meddled {
		back.edits = p.userEdits()
	}
	_, err = p.expectStep(ctx, step)
	return back, err
}

func (p *play) userEdits() []edit {
	var order []place
	byPlace := map[place]*edit{}
	for _, w := range p.ledger.current().byUser {
		if w.Code >= http.StatusMultipleChoices {
			continue
		}
		if w.Subresource != "" || w.Name == "" {
			return nil
		}
		at := place{resourceOf(w.Request), w.Namespace, w.Name}
		if byPlace[at] == nil {
			before := p.judged.Lookup(p.world.kindOf(at.resource), at.namespace, at.name)
			if before == nil && w.Code != http.StatusCreated {
				return nil // it is not the run's, so its earlier form is unknown
			}
			order, byPlace[at] = append(order, at), &edit{before: before}
		}
		byPlace[at].after = w.stored
		if w.Verb == "delete" {
			byPlace[at].after = nil
		}
	}
	var all []edit
	for _, at := range order {
		all = append(all, *byPlace[at])
	}
	return all
}

func (p *play) takeBack(ctx context.Context, back reversal) error {
	name := p.steps[back.step].name
	if len(back.edits) == 0 {
		return notApplicable(fmt.Sprintf("the step %q is not a change to the user's own objects", name))
	}
	p.ledger.resetLog()
	p.stepName = "take back " + name
	p.ledger.remark("step %q", p.stepName)
	for _, e := range slices.Backward(back.edits) {
		err := e.undo(ctx, p.user)
		if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsAlreadyExists(err) {
			return notApplicable(fmt.Sprintf("the server does not let the step %q be taken back: %v", name, err))
		}
		if err != nil {
			return fmt.Errorf("take the change back: %w", err)
		}
	}
	return nil
}

func (e edit) undo(ctx context.Context, c client.Client) error {
	switch {
	case e.before == nil && e.after == nil:
		return nil
	case e.before == nil:
		return client.IgnoreNotFound(c.Delete(ctx, e.after, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	case e.after == nil:
		return c.Create(ctx, usersPart(e.before))
	}
	return c.Patch(ctx, usersPart(e.before), client.MergeFrom(usersPart(e.after)))
}

// usersPart leaves out what the server and the controller write.
func usersPart(obj *unstructured.Unstructured) *unstructured.Unstructured {
	part := obj.DeepCopy()
	delete(part.Object, "status")
	delete(part.Object, "metadata")
	part.SetNamespace(obj.GetNamespace())
	part.SetName(obj.GetName())
	// As maps even if empty, or a patch would remove the controller's keys too.
	_ = unstructured.SetNestedStringMap(part.Object, obj.GetLabels(), "metadata", "labels")
	_ = unstructured.SetNestedStringMap(part.Object, obj.GetAnnotations(), "metadata", "annotations")
	return part
}
