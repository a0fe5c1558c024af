package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/internal/operator"
	"github.com/reconcilekit/reconcilekit/finalizer"
	"github.com/reconcilekit/reconcilekit/ownerref"
	"github.com/reconcilekit/reconcilekit/report"
)

// releaseFinalizer is needed because the garbage collector does not cross namespaces.
const releaseFinalizer = group + "/release"

type reconciler struct {
	client.Client
	live   client.Reader
	owners ownerref.Owners
	events events.EventRecorder
	// targets are the namespaces that may hold a Release. The first is the central one.
	targets []string
}

func (r *reconciler) target(app *Application) string {
	return cmp.Or(app.Spec.TargetNamespace, r.targets[0])
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	app := &Application{}
	err := r.Get(ctx, req.NamespacedName, app)
	if err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	read := operator.Copy(&app.Status)
	var outcome report.Status
	if app.DeletionTimestamp == nil {
		outcome, err = r.sync(ctx, app)
	} else {
		outcome, err = finalizer.Run(ctx, r, app, finalizer.Step{
			Name: releaseFinalizer,
			Run:  func(ctx context.Context) (report.Status, error) { return r.deleteRelease(ctx, app) },
		})
	}
	if err != nil && !errors.Is(err, report.ErrStale) && !apierrors.IsConflict(err) { // those two mean only that the cache lags
		r.events.Eventf(app, nil, corev1.EventTypeWarning, "SyncFailed", "Sync", "%.1000s", err.Error())
	}
	app.Status.SetCondition("Synced", app, outcome, err)
	return operator.Finish(ctx, r, app, read, &app.Status, outcome, err)
}

func (r *reconciler) sync(ctx context.Context, app *Application) (report.Status, error) {
	if !slices.Contains(r.targets, r.target(app)) {
		return report.Status{}, fmt.Errorf("targetNamespace %q is not one of %s", r.target(app), strings.Join(r.targets, ", "))
	}
	if err := finalizer.Add(ctx, r, app, releaseFinalizer); err != nil {
		return report.Status{}, err
	}
	release, err := r.find(ctx, r, app)
	if release == nil && err == nil {
		// Acting on a miss in the cache could make a second Release under the other name.
		release, err = r.find(ctx, r.live, app)
	}
	if err == nil && (release == nil || release.Spec != app.Spec.Spec) {
		err = operator.Confirm(ctx, r.live, app)
	}
	if release == nil && err == nil {
		app.Status.Phase = ""
		release, err = r.create(ctx, app)
	}
	if err != nil {
		return report.Status{}, err
	}
	app.Status.Release, app.Status.Phase = release.Name, release.Status.Phase
	if release.DeletionTimestamp != nil {
		return waitFor(release), nil
	}
	if release.Spec != app.Spec.Spec {
		release.Spec = app.Spec.Spec
		if err := r.Update(ctx, release); err != nil {
			return report.Status{}, fmt.Errorf("update Release %s/%s: %w", r.target(app), release.Name, err)
		}
	}
	return report.Status{Done: true}, nil
}

// find returns app's Release, or nil. It goes by ownership, never by name.
func (r *reconciler) find(ctx context.Context, from client.Reader, app *Application) (*Release, error) {
	children, err := r.owners.List(ctx, from, app, &operator.List[Release]{}, client.InNamespace(r.target(app)))
	if len(children) == 0 {
		return nil, err
	}
	return children[0].(*Release), nil
}

// create takes the first name that is free. Create, unlike an apply, cannot
// overwrite what somebody else has put there.
func (r *reconciler) create(ctx context.Context, app *Application) (*Release, error) {
	names := []string{app.Name, derivedName(app)}
	if app.Status.Release == names[1] {
		names = names[1:] // a Release that is made again keeps its name
	}
	for _, name := range names {
		release := &Release{Spec: app.Spec.Spec}
		release.Namespace, release.Name = r.target(app), name
		if err := r.owners.Set(app, release); err != nil {
			return nil, err
		}
		err := r.Create(ctx, release)
		if err == nil {
			return release, nil
		}
		if !apierrors.IsAlreadyExists(err) {
			return nil, fmt.Errorf("create Release %s/%s: %w", r.target(app), name, err)
		}
		// It may be our own, from a request that timed out and then went through.
		if release, err := r.find(ctx, r.live, app); release != nil || err != nil {
			return release, err
		}
	}
	return nil, fmt.Errorf("no free name for a Release in %s: others hold %s", r.target(app), strings.Join(names, " and "))
}

// derivedName depends on the Application's namespace and name alone.
func derivedName(app *Application) string {
	sum := sha256.Sum256([]byte(app.Namespace + "/" + app.Name))
	suffix := fmt.Sprintf("-%x", sum[:5])
	stem := app.Name[:min(len(app.Name), validation.DNS1123SubdomainMaxLength-len(suffix))]
	return strings.TrimSuffix(stem, ".") + suffix
}

// deleteRelease is done only when the server, not the cache, has no Release left.
func (r *reconciler) deleteRelease(ctx context.Context, app *Application) (report.Status, error) {
	release, err := r.find(ctx, r.live, app)
	if release == nil {
		return report.Status{Done: err == nil}, err
	}
	if release.DeletionTimestamp == nil {
		if err := operator.Confirm(ctx, r.live, app); err != nil {
			return report.Status{}, err
		}
		unchanged := client.Preconditions{UID: &release.UID, ResourceVersion: &release.ResourceVersion}
		if err := r.Delete(ctx, release, unchanged); client.IgnoreNotFound(err) != nil {
			return report.Status{}, fmt.Errorf("delete Release %s/%s: %w", r.target(app), release.Name, err)
		}
	}
	return waitFor(release), nil
}

// waitFor asks for no retry, as the watch reports the Release's end.
func waitFor(release *Release) report.Status {
	return report.Status{Message: fmt.Sprintf("waiting for Release %s to be gone", client.ObjectKeyFromObject(release))}
}
