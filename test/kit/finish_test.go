package kit_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

// finished runs a whole Reconcile. between runs just before its Finish.
func finished(c *kitrig.Case, between func(parent *rig.Object), desired ...*rig.Object) (reconcile.Result, error) {
	ctx, parent := c.T.Context(), c.Get(c.Parent)
	read := parent.DeepCopy()
	var res reconcilekit.Result
	var err error
	if parent.GetDeletionTimestamp() == nil {
		res, err = c.Kit.Sync(ctx, parent, kitrig.Objects(desired...), c.Options)
	} else {
		res, err = c.Kit.Teardown(ctx, parent, c.Options)
	}
	if between != nil {
		between(parent)
	}
	c.Recorder.Reset()
	return c.Kit.Finish(ctx, read, parent, res, err)
}

func wantFinish(t *testing.T, c *kitrig.Case, requests int, result reconcile.Result, err error) {
	t.Helper()
	if got := c.Recorder.Requests(); err != nil || !result.IsZero() || len(got) != requests {
		t.Fatalf("got %+v, %v and the requests %v, want only %d requests", result, err, got, requests)
	}
}

func readyCondition(c *kitrig.Case) map[string]any {
	all, _ := rig.Field(c.Get(c.Parent), "status.conditions").([]any)
	for _, item := range all {
		if fields := item.(map[string]any); fields["type"] == "Ready" {
			return fields
		}
	}
	return nil
}

func TestFinishWritesTheStatusOnlyWhenAnyPartOfItChanged(t *testing.T) {
	c := kitrig.New(t, unwatched)
	c.PatchStatus(c.Parent, `status: {conditions: [{type: Backup, status: "True", lastProbeTime: never}], nested: {old: 1, same: 2}}`)
	result, err := finished(c, nil, rig.ConfigMap("a"))
	wantFinish(t, c, 1, result, err)
	c.WantField(c.Parent, "status.observedGeneration", 1)
	first := readyCondition(c)
	if first["status"] != "True" || rig.Field(c.Get(c.Parent), "status.conditions").([]any)[0].(map[string]any)["lastProbeTime"] != "never" {
		t.Fatalf("got %v", c.Get(c.Parent).Object["status"])
	}

	result, err = finished(c, nil, rig.ConfigMap("a"))
	wantFinish(t, c, 0, result, err)

	result, err = finished(c, func(parent *rig.Object) {
		*parent = *rig.Set(parent, "status.nested", map[string]any{"new": int64(3), "same": int64(2)})
	}, rig.ConfigMap("a"))
	wantFinish(t, c, 1, result, err)
	c.WantField(c.Parent, "status.nested", "map[new:3 same:2]")
	if !maps.Equal(first, readyCondition(c)) {
		t.Fatalf("the condition went from %v to %v", first, readyCondition(c))
	}
}

func TestFinishRequeuesOnAConflictAndAcceptsADeletedParent(t *testing.T) {
	c := kitrig.New(t, unwatched)
	result, err := finished(c, func(*rig.Object) { c.Patch(c.Parent, `spec: {size: 2}`) }, rig.ConfigMap("a"))
	if err != nil || result.RequeueAfter == 0 || len(c.Recorder.Requests()) != 1 || readyCondition(c) != nil {
		t.Fatalf("got %+v, %v, the condition %v and the requests %v", result, err, readyCondition(c), c.Recorder.Requests())
	}

	result, err = finished(c, func(*rig.Object) {
		c.Patch(c.Parent, `metadata: {finalizers: null}`)
		c.Delete(c.Parent)
	}, rig.ConfigMap("a"))
	wantFinish(t, c, 2, result, err)

	c.Parent = c.Create(rig.App("second"))
	c.Converge(rig.ConfigMap("b"))
	c.Delete(c.Parent)
	result, err = finished(c, nil)
	wantFinish(t, c, 0, result, err)
	c.Want(rig.Gone, c.Parent)
}

func TestFinishKeepsAMembersDelayBesideAPermanentError(t *testing.T) {
	c := kitrig.New(t, func(c *kitrig.Case) {
		c.Config.Checks = waves.Checks{{Group: "test.reconcilekit.io", Kind: "Widget"}: func(context.Context, *rig.Object) (report.Status, error) {
			return report.Status{RetryAfter: time.Hour}, nil
		}}
	})
	bad := rig.ConfigMap("Not_A_Name")
	result, err := finished(c, nil, bad, rig.Widget("slow"))
	if err != nil || result.RequeueAfter <= 0 || readyCondition(c)["reason"] != "Failed" {
		t.Fatalf("got %+v, %v and %v", result, err, readyCondition(c))
	}
	if _, err = finished(c, nil, bad); !errors.Is(err, reconcile.TerminalError(nil)) {
		t.Fatalf("got %v, want a terminal error", err)
	}

	// Neither a status that was not written nor a Kit without a watch can do without the retry.
	c.Inject(refuse("patch", "apps"))
	parent := c.Get(c.Parent)
	_, err = c.Kit.Finish(t.Context(), parent.DeepCopy(), parent, reconcilekit.Result{}, reconcile.TerminalError(errors.New("bad spec")))
	rig.WantError(t, err, "bad spec", "writing its status")
	c.Inject(nil)
	c.Unwatched = true
	c.Restart()
	_, unwatchedErr := finished(c, nil, bad)
	if unwatchedErr == nil || errors.Is(errors.Join(err, unwatchedErr), reconcile.TerminalError(nil)) {
		t.Fatalf("got %v and %v, want errors that are retried", err, unwatchedErr)
	}
}

func TestFinishReportsTheCallersOwnError(t *testing.T) {
	c := kitrig.New(t, unwatched)
	parent := c.Get(c.Parent)
	_, err := c.Kit.Finish(t.Context(), parent.DeepCopy(), parent, reconcilekit.Result{}, reconcile.TerminalError(errors.New("bad spec")))
	if got := readyCondition(c); !errors.Is(err, reconcile.TerminalError(nil)) || got["message"] != "bad spec" || got["observedGeneration"] != int64(1) {
		t.Fatalf("got %v and %v", err, got)
	}
	_, err = c.Kit.Finish(t.Context(), parent, parent, reconcilekit.Result{}, nil)
	rig.WantError(t, err, "a copy of it as it was read")
}

func TestFinishNamesAMissingStatusSubresource(t *testing.T) {
	c := kitrig.New(t, unwatched, func(c *kitrig.Case) { c.Parent = rig.ConfigMap("parent") })
	_, err := finished(c, nil, rig.ConfigMap("a"))
	rig.WantError(t, err, "no status subresource")
}

// plainApp has conditions of its own type, no observedGeneration, and a field without omitempty.
type plainApp struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Status            struct {
		Replicas   int32 `json:"replicas"`
		Conditions []struct {
			Type   string `json:"type"`
			Status string `json:"status"`
		} `json:"conditions"`
	} `json:"status"`
}

func (a *plainApp) DeepCopyObject() runtime.Object {
	c := *a
	a.DeepCopyInto(&c.ObjectMeta)
	c.Status.Conditions = slices.Clone(a.Status.Conditions)
	return &c
}

func TestFinishWritesOnlyWhatATypedParentCanHold(t *testing.T) {
	c := kitrig.New(t, unwatched)
	scheme, version := runtime.NewScheme(), schema.GroupVersion{Group: "test.reconcilekit.io", Version: "v1"}
	scheme.AddKnownTypeWithName(version.WithKind("App"), &plainApp{})
	metav1.AddToGroupVersion(scheme, version)
	home, err := cluster.New(c.Recorder.Wrap(c.REST), func(o *cluster.Options) { o.Scheme = scheme })
	rig.Must(t, err)
	kit, err := reconcilekit.New(home, c.Name, reconcilekit.Config{})
	rig.Must(t, err)
	for _, requests := range []int{1, 0} {
		app := &plainApp{}
		rig.Must(t, home.GetAPIReader().Get(t.Context(), client.ObjectKeyFromObject(c.Parent), app))
		read := app.DeepCopyObject().(*plainApp)
		res, err := kit.Sync(t.Context(), app, kitrig.Objects(rig.ConfigMap("a")), c.Options)
		c.Recorder.Reset()
		result, err := kit.Finish(t.Context(), read, app, res, err)
		wantFinish(t, c, requests, result, err)
		c.WantField(c.Parent, "status", "map[conditions:[map[status:True type:Ready]] replicas:0]")
	}
}

func TestTheParentsPendingStatusSurvivesASync(t *testing.T) {
	c := kitrig.New(t)
	parent := rig.Set(c.Get(c.Parent), "status.pending", "mine")
	_, err := c.Kit.Sync(t.Context(), parent, kitrig.Objects(rig.ConfigMap("a")), c.Options)
	rig.Must(t, err)
	rig.Must(t, c.Client.Status().Update(t.Context(), parent))
	c.WantField(c.Parent, "status.pending", "mine")
}
