package converge

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/converge/decide"
	"github.com/reconcilekit/reconcilekit/internal/direct"
	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/inplace"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file carries out ExactPodTemplates.

// ownManagers returns the names under which the library writes for this engine, and those that it takes over.
func (e *Engine) ownManagers() []string {
	return slices.Concat([]string{e.Manager, direct.Restarter(e.Manager), direct.Resizer(e.Manager)}, e.Folded(), e.LeftoversManagers())
}

// MayHaveAdditions is false if nothing is to be removed from the Pod template of an object that has only those field managers.
func (e *Engine) MayHaveAdditions(f *Form, managers []string) bool {
	if !e.ExactPodTemplates || body.PodTemplatePath(f.GVK.GroupKind()) == nil {
		return false
	}
	return !sets.New(e.ownManagers()...).HasAll(managers...)
}

// addedByOthers returns the fields that may have to go. It sends no request.
func (t *task) addedByOthers() []fieldpath.Path {
	if !t.engine.ExactPodTemplates {
		return nil
	}
	template, ours := body.PodTemplatePath(t.form.GVK.GroupKind()), t.engine.ownManagers()
	if template == nil || !fields.OthersOwnAt(t.live.Object, ours, template) {
		return nil
	}
	return t.change(t.body()).AddedByOthers(template, ours)
}

func (t *task) additionState() decide.AdditionState {
	switch {
	case t.additions != nil:
		return decide.AdditionsGo
	case !t.additionsProbed && t.addedByOthers() != nil:
		return decide.AdditionsUndecided
	}
	return decide.AdditionsStay
}

// probeAdditions leaves in t those that stay gone. The server puts a default back, and a webhook what it injects.
func (t *task) probeAdditions(ctx context.Context) error {
	t.additions, t.additionsProbed = t.addedByOthers(), true
	found, err := t.findPatch(ctx)
	if isRefusal(err) {
		// The rest of the change goes on, and reports the refusal if it is the cause.
		log.FromContext(ctx).Info("Others' additions stay in the Pod template", "cause", fail.On(t.form.Ref, err).Error())
		t.additions = nil
		return nil
	}
	if err != nil {
		return err
	}
	t.additions = inplace.Gone(t.additions, t.live, found.Result)
	return nil
}

// isRefusal reports whether no patch was found because the server will not have the result, and not because a request failed.
func isRefusal(err error) bool {
	var obstacle *report.Error
	return fail.DeniedBy(err) != "" || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || errors.As(err, &obstacle)
}
