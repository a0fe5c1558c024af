package workloads_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func noWait(c *kitrig.Case) { c.Options.Order.NoWait = true }

func restarting(c *kitrig.Case) { c.Options.RestartOnChange = true }

var web = using(rig.Deployment("web"), "web:1")

// rolled syncs until the workload has rolled n times in all, and wants no more once the Kit is at rest.
func rolled(c *kitrig.Case, r *rolls, n int, after string, desired ...*rig.Object) {
	c.T.Helper()
	c.Until(c.Syncing(desired...), func(result) error { return equal(r.look() >= n, true) })
	atRest(c, desired...)
	r.want(n, after)
}

func TestOnlyAChangeOfDataRollsAWorkload(t *testing.T) {
	c := kitrig.New(t, noWait)
	r := countRolls(c, web)
	rolled(c, r, 0, "the first rollout", settings("a"), web)
	c.Options.RestartOnChange = true
	rolled(c, r, 0, "turning it on", settings("a"), web)

	c.Restart()
	c.Recorder.Reset()
	c.Converge(settings("a"), web)
	rig.Must(t, equal(c.Recorder.Writes(), []clustertest.Request{}))

	res, err := c.Sync(settings("b"), web)
	rig.Must(t, err)
	rig.Must(t, equal([]any{entryOf(res, web).Action, entryOf(res, web).RestartReason}, []any{report.Configured, "ConfigMap settings changed"}))
	rolled(c, r, 1, "a change", settings("b"), web)

	c.Options.RestartOnChange = false
	rolled(c, r, 1, "turning it off", settings("b"), web)
	rolled(c, r, 1, "a change while it is off", settings("c"), web)
	c.Options.RestartOnChange = true
	rolled(c, r, 1, "turning it on again", settings("c"), web)
	rolled(c, r, 2, "a new image with new data", settings("d"), using(web, "web:2"))
	rolled(c, r, 3, "a new image alone", settings("d"), web)
}

func TestSomebodyElsesSecretRollsAWorkload(t *testing.T) {
	c := kitrig.New(t, noWait, restarting)
	r, tls := countRolls(c, web), c.Create(rig.Secret("tls"))
	rolled(c, r, 0, "the first rollout", settings("a"), web)
	// A new process has nothing cached, so its first pass has seen the change.
	unrolled := func(n int, after string) {
		t.Helper()
		c.Restart()
		rolled(c, r, n, after, settings("a"), web)
	}
	c.Patch(tls, `metadata: {labels: {team: shop}}`)
	unrolled(0, "a label")
	c.Patch(tls, `stringData: {unused: x}`)
	unrolled(0, "a key that is not in use")

	drain(c)
	c.Patch(tls, `stringData: {key: rotated}`)
	rig.Eventually(t, func() error { return equal(c.Queue.Len(), 1) })
	rolled(c, r, 1, "a key in use", settings("a"), web)
	c.Patch(tls, `stringData: {key: again}`)
	unrolled(2, "a key in use, while the operator was down")
	c.Delete(tls)
	unrolled(2, "its deletion")
}

func drain(c *kitrig.Case) {
	for c.Queue.Len() > 0 {
		item, _ := c.Queue.Get()
		c.Queue.Done(item)
	}
}

func TestAWorkloadWaitsForAllItsNewData(t *testing.T) {
	c := kitrig.New(t, noWait, restarting)
	r, tls := countRolls(c, web), rig.Secret("tls")
	rolled(c, r, 0, "the first rollout", settings("a"), tls, web)
	rejected, rotated := rig.Set(settings("b"), "data.not a key", "x"), rig.Set(tls, "stringData.key", "rotated")
	for _, desired := range [][]*rig.Object{{rejected, tls, web}, {rejected, rotated, web}, {rejected, rotated, using(web, "web:2")}} {
		_, err := c.Sync(desired...)
		rig.WantError(t, err, "ConfigMap "+c.NS+"/settings")
		r.want(0, "a rejected ConfigMap")
	}
	rolled(c, r, 1, "its correction", settings("b"), rotated, using(web, "web:2"))
}

func TestAnEditThatIsUndoneRollsNothing(t *testing.T) {
	// In a later wave, the workload sees the edit before it is undone, as it may when one watch is ahead of another.
	c := kitrig.New(t, noWait, restarting)
	r, late := countRolls(c, web), settings("a", "wave=1")
	rolled(c, r, 0, "the first rollout", late, web)
	c.Patch(late, `data: {key: by hand}`)
	c.Restart()
	rolled(c, r, 0, "a hand edit", late, web)
	c.WantField(late, "data.key", "a")
}

func TestACrashNeitherLosesARollNorRepeatsIt(t *testing.T) {
	for image, writes := range map[string]int32{"web:1": 2, "web:2": 5} {
		for n := int32(1); n <= writes+1; n++ {
			t.Run(fmt.Sprintf("%s at write %d", image, n), func(t *testing.T) {
				c := kitrig.New(t, noWait, restarting)
				r := countRolls(c, web)
				rolled(c, r, 0, "the first rollout", settings("a"), web)
				rig.Must(t, equal(dieAt(c, n, r.intercept, settings("b"), using(web, image)), n <= writes))
				rolled(c, r, 1, "the crash", settings("b"), using(web, image))
			})
		}
	}
}

func TestAFailedDryRunCostsNoSecondRoll(t *testing.T) {
	for name, data := range map[string]*rig.Object{"new data": settings("b"), "rejected data": rig.Set(settings("b"), "data.not a key", "x")} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, noWait, restarting)
			r, next := countRolls(c, web), using(web, "web:2")
			rolled(c, r, 0, "the first rollout", settings("a"), web)
			c.Inject(func(req clustertest.Request, send func() error) error {
				if req.DryRun && req.Name == "web" {
					return errors.New("no connection")
				}
				return r.intercept(req, send)
			})
			res, _ := c.Sync(data, next)
			r.want(0, "the failure")
			rig.WantError(t, entryOf(res, web).Err, "no connection")
			c.Inject(r.intercept)
			rolled(c, r, 1, "the next pass", settings("b"), next)
		})
	}
}

func TestAWorkloadThatACrashLeftWithoutABaselineMissesNoChange(t *testing.T) {
	c := kitrig.New(t, noWait, restarting)
	c.Inject(func(req clustertest.Request, _ func() error) error {
		if req.Verb == "patch" && req.Name == "web" {
			return errors.New("the operator is dead")
		}
		return nil
	})
	_, err := c.Sync(settings("a"), web)
	rig.WantError(t, err, "the operator is dead")
	c.Restart()
	r := countRolls(c, web)
	r.look()
	rolled(c, r, 1, "the next change", settings("b"), web)
}

func TestOthersRestartsAndScalingStay(t *testing.T) {
	c := kitrig.New(t, noWait, restarting)
	scaled := rig.With(web, "ignore-fields=spec.replicas")
	r := countRolls(c, web)
	rolled(c, r, 0, "the first rollout", settings("a"), scaled)
	for _, args := range []string{"rollout restart deployment/web", "scale deployment/web --replicas=5"} {
		if out, err := c.Cluster.Kubectl(t.Context(), append(strings.Fields(args), "--namespace="+c.NS)...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	c.Restart()
	rolled(c, r, 1, "kubectl's restart", settings("a"), scaled)
	rolled(c, r, 2, "a change", settings("b"), scaled)
	c.WantField(web, "spec.replicas", 5)
	rig.WantText(t, fmt.Sprint(rig.Field(c.Get(web), "spec.template.metadata")), "kubectl.kubernetes.io/restartedAt")
}

func TestARestartWaitsItsTurnAndHoldsLaterWaves(t *testing.T) {
	c := kitrig.New(t, restarting)
	first, later := using(rig.Deployment("first"), "web:1"), rig.With(web, "wave=1")
	r := countRolls(c, later)
	c.Until(c.Syncing(settings("a"), first, later), func(res result) error {
		for _, obj := range []*rig.Object{first, later} {
			_ = c.Cluster.MarkReady(t.Context(), c.Placed(obj))
		}
		return kitrig.Done(res)
	})
	for range 3 {
		res, err := c.Sync(settings("b"), first, later)
		rig.Must(t, err)
		rig.Must(t, says("/first")(res))
	}
	r.want(0, "the first wave has begun to roll")
	c.MarkReady(first)
	c.Until(c.Syncing(settings("b"), first, later), func(result) error { return equal(r.look(), 1) })
}

func TestWhatMayNotBeUpdatedIsNotRestarted(t *testing.T) {
	c := kitrig.New(t, noWait, restarting)
	all := []*rig.Object{rig.With(web, "update=false"), using(rig.Deployment("shared", "ownership=shared"), "web:1")}
	atRest(c, append(all, settings("a"))...)
	c.Recorder.Reset()
	c.Converge(append(all, settings("b"))...)
	rig.Must(t, equal(len(c.Recorder.Writes()), 1))

	stamped := rig.Set(web, "spec.template.metadata.annotations", map[string]any{"restart.reconcilekit.io/stamp": "x"})
	_, err := c.Sync(settings("b"), stamped)
	rig.WantError(t, err, "Deployment.apps "+c.NS+"/web", "only the live object may")
}

func TestAStaleParentRestartsNothing(t *testing.T) {
	c := kitrig.New(t, noWait, restarting)
	r, tls := countRolls(c, web), c.Create(rig.Secret("tls"))
	rolled(c, r, 0, "the first rollout", settings("a"), web)
	stale := c.Get(c.Parent)
	c.Patch(c.Parent, `spec: {paused: true}`)
	c.Patch(tls, `stringData: {key: rotated}`)
	c.Until(func() (result, error) {
		return c.Kit.Sync(t.Context(), stale.DeepCopy(), kitrig.Objects(settings("a"), web), c.Options)
	}, func(res result) error {
		r.want(0, "a pass on a stale parent")
		return says("is read again")(res)
	})
}

func TestPreviewShowsARestart(t *testing.T) {
	c := kitrig.New(t, noWait, restarting)
	atRest(c, settings("a"), web)
	for value, want := range map[string]string{"a": "unchanged ", "b": "configured ConfigMap settings changed"} {
		res, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(settings(value), web), c.Options)
		rig.Must(t, err)
		rig.Must(t, equal(string(entryOf(res, web).Action)+" "+entryOf(res, web).RestartReason, want))
	}
	rig.Must(t, equal(c.Recorder.Writes(), []clustertest.Request{}))
}

func TestAChangeWhileTheOptionWasOffRollsNoWorkloadThatTheFirstSyncLeavesOut(t *testing.T) {
	for name, first := range map[string][]*rig.Object{
		"a later stage": nil, "paused": {rig.With(web, "paused=true")}, "not updated": {rig.With(web, "update=false")},
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, noWait, restarting)
			r := countRolls(c, web)
			rolled(c, r, 0, "the first rollout", settings("a"), web)
			c.Options.RestartOnChange = false
			rolled(c, r, 0, "a change while it is off", settings("b"), web)
			c.Options.RestartOnChange, c.Options.Incomplete = true, true
			_, err := c.Sync(append(first, settings("b"))...)
			rig.Must(t, err)
			c.Options.Incomplete = false
			rolled(c, r, 0, "turning it on again", settings("b"), web)
			c.Patch(c.Parent, `metadata: {annotations: {reconcilekit.io/progress: null}}`)
			c.Restart()
			rolled(c, r, 0, "the loss of the progress", settings("b"), web)
			rolled(c, r, 1, "a change while it is on", settings("c"), web)
		})
	}
}

func TestDataThatIsRevertedBeforeItsTemplateComesRollsOnce(t *testing.T) {
	c := kitrig.New(t, noWait, restarting)
	r, next := countRolls(c, web), using(web, "web:2")
	rolled(c, r, 0, "the first rollout", settings("a"), web)
	c.Inject(func(req clustertest.Request, _ func() error) error {
		if req.IsWrite() && req.Verb == "apply" && req.Name == "web" {
			return errors.New("the operator is dead")
		}
		return nil
	})
	_, err := c.Sync(settings("b"), next)
	rig.WantError(t, err, "the operator is dead")
	c.Inject(r.intercept)
	rolled(c, r, 1, "the new image with the old data", settings("a"), next)
}
