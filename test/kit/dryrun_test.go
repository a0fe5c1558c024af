package kit_test

import (
	"context"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestUnderAManagersDryRunAChangeIsNeverCalledUnchanged(t *testing.T) {
	c := kitrig.New(t, unwatched)
	config, secret, dropped, added := rig.ConfigMap("config"), rig.Secret("secret"), rig.ConfigMap("dropped"), rig.ConfigMap("added")
	c.Converge(config, secret, dropped)
	ctx := t.Context()
	home, err := cluster.New(c.REST, func(o *cluster.Options) { o.Client.DryRun = ptr.To(true) })
	rig.Must(t, err)
	go func() { _ = home.Start(ctx) }() // a failure shows in the source's start
	c.Kit, err = reconcilekit.New(home, c.Name, c.Config)
	rig.Must(t, err)
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	t.Cleanup(queue.ShutDown)
	rig.Must(t, c.Kit.Source(c.Parent.DeepCopy()).Start(ctx, queue))
	c.Converge(config, secret, dropped)

	desired := []*rig.Object{rig.Set(config, "data.key", "new"), rig.Set(secret, "stringData.key", "new"), added}
	preview := func() (kitResult, error) {
		return c.Kit.Preview(ctx, c.Get(c.Parent), kitrig.Objects(desired...), c.Options)
	}
	// There are more passes than a member gets writes before it is throttled.
	for _, call := range append(slices.Repeat([]kitrig.Pass{c.Syncing(desired...)}, 12), preview) {
		res := pass(t, call)
		entry(t, res, report.Configured, config)
		entry(t, res, report.Configured, secret)
		entry(t, res, report.Created, added)
		entry(t, res, report.Deleted, dropped)
	}
	c.WantField(config, "data.key", "value")
	c.Want(rig.Intact, dropped)
}

func TestAPreviewThatFailsDoesNotBlockThePrune(t *testing.T) {
	c := kitrig.New(t, unwatched)
	config, dropped := rig.ConfigMap("config"), rig.ConfigMap("dropped")
	c.Converge(config, dropped)
	plain, err := client.NewWithWatch(c.REST, client.Options{})
	rig.Must(t, err)
	refusing := interceptor.NewClient(plain, interceptor.Funcs{
		Patch: func(ctx context.Context, inner client.WithWatch, obj client.Object, p client.Patch, opts ...client.PatchOption) error {
			if len((&client.PatchOptions{}).ApplyOptions(opts).DryRun) > 0 {
				return apierrors.NewBadRequest("a webhook does not support dry runs")
			}
			return inner.Patch(ctx, obj, p, opts...)
		},
	})
	tracker, err := applyset.NewWithClient(refusing, refusing, c.Name, applyset.Config{})
	rig.Must(t, err)
	set, err := tracker.Open(t.Context(), c.Get(c.Parent), kitrig.Objects(rig.Set(config, "data.key", "new")), applyset.Options{})
	rig.Must(t, err)
	_, err = set.Preview(t.Context(), set.Desired())
	rig.WantError(t, err, "does not support dry runs")
	_, err = set.Apply(t.Context(), set.Desired())
	rig.Must(t, err)
	left, err := set.Dropped(t.Context())
	rig.Must(t, err)
	rig.Equal(t, "the dropped members", rig.Names(left), "dropped")
}

func TestUnderAManagersDryRunNoReceiptIsTakenForStored(t *testing.T) {
	c := kitrig.New(t, unwatched)
	c.Options.Generate = func(context.Context, client.Object) (map[string][]byte, error) {
		return map[string][]byte{"password": []byte("x")}, nil
	}
	underManager(c, ctrl.Options{Client: client.Options{DryRun: ptr.To(true)}})
	password, job := rig.Secret("password", "generate=1"), rig.Job("migrate", "migrate:1", "run-once=true")
	for range 3 {
		res := pass(t, c.Syncing(password, job))
		entry(t, res, report.Created, password)
		entry(t, res, report.Created, job)
	}
	wantNone(t, c.Recorder.Writes())
}
