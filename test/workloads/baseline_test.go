package workloads_test

import (
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/prune"
)

func TestAChangeOfDataInTheSyncThatTurnsRestartsOnRollsOnce(t *testing.T) {
	for name, next := range map[string]*rig.Object{"alone": web, "with a new image": using(web, "web:2")} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, noWait)
			r := countRolls(c, web)
			rolled(c, r, 0, "the first rollout", settings("a"), web)
			restarting(c)
			for value, want := range map[string]bool{"a": next != web, "b": true} {
				preview, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(settings(value), next), c.Options)
				rig.Must(t, errors.Join(err, equal(entryOf(preview, web).RestartReason != "", want)))
			}
			rolled(c, r, 1, "the change", settings("b"), next)
		})
	}
}

func TestAFailedBaselineHoldsItsWorkloadsInputsAndThePrune(t *testing.T) {
	c := kitrig.New(t, noWait)
	dropped, unrelated := rig.ConfigMap("dropped"), rig.ConfigMap("unrelated")
	r := countRolls(c, web)
	rolled(c, r, 0, "the first rollout", settings("a"), web, dropped)
	restarting(c)
	c.Inject(func(req clustertest.Request, _ func() error) error {
		if req.Verb == "patch" && req.Resource == "deployments" {
			return apierrors.NewServiceUnavailable("refused by the test")
		}
		return nil
	})
	for _, value := range []string{"a", "b"} {
		_, err := c.Sync(settings(value), web, unrelated)
		rig.WantError(t, err, "/web", "refused by the test")
		c.WantField(settings(""), "data.key", "a")
		c.Want(rig.Intact, dropped, unrelated)
		c.Restart()
	}
	c.Inject(r.intercept)
	rolled(c, r, 1, "the change", settings("b"), web, unrelated)
	c.Want(rig.Gone, dropped)
}

func TestAResizeHoldsNoProtection(t *testing.T) {
	u := newInUse(kitrig.New(t, growing))
	u.sendAway()
	res, err := u.Sync(settings("a", "keep=always"), database("2Gi"))
	rig.Must(t, errors.Join(err, says("replaced")(res)))
	rig.Must(t, equal(u.Get(settings("")).GetAnnotations()[prune.KeepAnnotation], "always"))
}

func TestAResizeLeavesTheParentsIDLabelOut(t *testing.T) {
	c := kitrig.New(t, growing, noWait)
	sync := func(size string) kitrig.Pass {
		return func() (result, error) {
			db := rig.Database("db", size)
			for key, value := range c.Get(c.Parent).GetLabels() {
				rig.Field(db, "spec.selector.matchLabels").(map[string]any)[key] = value
				rig.Field(db, "spec.template.metadata.labels").(map[string]any)[key] = value
			}
			return c.Sync(db)
		}
	}
	c.Until(sync("1Gi"), kitrig.Done)
	before := c.RunPods(2)
	c.Until(sync("2Gi"), kitrig.Done)
	rig.Must(t, errors.Join(equal(c.ClaimSizes(), "[2Gi 2Gi]"), equal(c.PodsAndClaims(), before)))
}

func TestAWorkloadOfALaterStageGetsItsBaselineBeforeTheFirstStageWrites(t *testing.T) {
	c := kitrig.New(t, noWait)
	r := countRolls(c, web)
	rolled(c, r, 0, "the first rollout", settings("a"), web)
	restarting(c)
	c.Options.Incomplete = true
	_, err := c.Sync(settings("b"))
	rig.Must(t, err)
	c.WantField(settings(""), "data.key", "b")
	c.Options.Incomplete = false
	rolled(c, r, 1, "the change", settings("b"), web)
}
