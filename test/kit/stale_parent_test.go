package kit_test

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestAChangeThatIsTakenBackInMidPassDeletesNothing(t *testing.T) {
	config, dropped := rig.ConfigMap("config"), rig.Secret("dropped")
	takeBack := func(c *kitrig.Case) { c.Patch(c.Parent, `spec: {takenBack: true}`) }
	duringTheApply := func(c *kitrig.Case) {
		c.Inject(func(req clustertest.Request, _ func() error) error {
			if req.Verb == "apply" {
				takeBack(c)
			}
			return nil
		})
	}
	duringTheHook := func(c *kitrig.Case) {
		c.Options.Prune.BeforeDelete = func(context.Context, client.Object) (prune.Verdict, error) {
			takeBack(c)
			return prune.VerdictDelete, nil
		}
	}
	for name, tc := range map[string]struct {
		when    func(*kitrig.Case)
		desired []*rig.Object
	}{
		"a prune, after a write":      {duringTheApply, []*rig.Object{rig.Set(config, "data.key", "new")}},
		"a prune, in BeforeDelete":    {duringTheHook, []*rig.Object{config}},
		"a recreate, after a write":   {duringTheApply, []*rig.Object{config, rig.Set(dropped, "type", "example.com/other")}},
		"a recreate, in BeforeDelete": {duringTheHook, []*rig.Object{config, rig.Set(dropped, "type", "example.com/other")}},
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t)
			c.Options.Recreate = true
			c.Converge(config, dropped)
			tc.when(c)
			c.Recorder.Reset()
			rig.WantText(t, pass(t, c.Syncing(tc.desired...)).Condition().Message, "the parent has changed")
			wantNames(t, names(c, "delete"))
		})
	}
	t.Run("prune.Owned, in BeforeDelete", func(t *testing.T) {
		c := kitrig.New(t, unwatched, duringTheHook)
		c.Create(controlledBy(c.Parent, dropped))
		_, err := prune.Owned(t.Context(), c.Client, c.Get(c.Parent), kitrig.Objects(config), []client.ObjectList{&corev1.SecretList{}}, c.Options.Prune)
		rig.Equal(t, "stale", errors.Is(err, report.ErrStale), true)
		c.Want(rig.Intact, dropped)
	})
}

func TestAPruneInAPassThatHasWrittenCostsOneMoreRead(t *testing.T) {
	c := kitrig.New(t)
	config := rig.ConfigMap("config")
	c.Converge(config, rig.ConfigMap("dropped"))
	current(t, c, config, rig.ConfigMap("dropped"))
	c.Inject(func(req clustertest.Request, send func() error) error {
		if req.Verb != "apply" {
			return nil
		}
		// The watch may name what to prune only once it has shown the apply.
		drain(c)
		defer awaitWake(c)
		return send()
	})
	rig.Must(t, kitrig.Done(pass(t, c.Syncing(rig.Set(config, "data.key", "new")))))
	wantTally(t, c, tally{"get parent": 2, "apply": 1, "delete": 1})
}

// A restore of etcd takes the server back, and leaves a cache with a future that never comes.
func TestAParentFromBeforeARestoreOfEtcdPrunesNothing(t *testing.T) {
	for name, lose := range map[string]func(cached *rig.Object){
		"the server has yet to reach its version": func(cached *rig.Object) { cached.SetResourceVersion(cached.GetResourceVersion() + "000") },
		"the server has passed its version": func(cached *rig.Object) {
			cached.SetResourceVersion("2")
			cached.Object["spec"] = map[string]any{"secret": false}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t)
			config, secret := rig.ConfigMap("config"), rig.Secret("secret")
			c.Converge(config, secret)
			c.Patch(c.Parent, `spec: {another: edit}`)
			cached := c.Get(c.Parent)
			lose(cached)
			res, err := c.Kit.Sync(t.Context(), cached, kitrig.Objects(config), c.Options)
			rig.Must(t, err)
			rig.WantText(t, res.Condition().Message, "the parent has changed")
			c.Want(rig.Intact, secret)
		})
	}
}
