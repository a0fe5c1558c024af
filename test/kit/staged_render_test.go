package kit_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

// inStages is one Reconcile that syncs first as an incomplete list, and then all.
func inStages(c *kitrig.Case, render func() (first, all []*rig.Object)) kitrig.Pass {
	return func() (kitResult, error) {
		first, all := render()
		opts := c.Options
		opts.Incomplete = true
		res, err := c.Kit.Sync(c.T.Context(), c.Get(c.Parent), kitrig.Objects(first...), opts)
		if err != nil || !res.Entries.Done() {
			return res, err
		}
		return c.Sync(all...)
	}
}

func twoStages(c *kitrig.Case, first, second *rig.Object) kitrig.Pass {
	return inStages(c, func() (_, _ []*rig.Object) { return []*rig.Object{first}, []*rig.Object{first, second} })
}

func TestAFightInEitherStageIsSlowed(t *testing.T) {
	first, second := rig.ConfigMap("first"), rig.ConfigMap("second")
	for _, contested := range []*rig.Object{first, second} {
		t.Run(contested.GetName(), func(t *testing.T) {
			c := kitrig.New(t)
			sync := twoStages(c, first, second)
			c.Until(sync, kitrig.Done)
			res := untilThrottled(t, c, sync, func() { c.Patch(contested, `data: {key: theirs}`) })
			entry(t, res, report.Throttled, contested)
		})
	}
}

func TestAFirstStageThatNeverRepeatsIsSlowed(t *testing.T) {
	c := kitrig.New(t)
	calls := 0
	sync := inStages(c, func() (_, _ []*rig.Object) {
		calls++
		clock := rig.Set(rig.ConfigMap("clock"), "data.time", fmt.Sprint(calls))
		return []*rig.Object{clock}, []*rig.Object{clock, rig.ConfigMap("second")}
	})
	rig.WantText(t, untilThrottled(t, c, sync, func() {}).Condition().Message, "differs on each pass")
}

func TestAnIdleReconcileInStagesIsFreeWithAnExternalObjectInTheSecond(t *testing.T) {
	c := kitrig.New(t)
	c.Create(rig.Secret("theirs"))
	sync := twoStages(c, rig.ConfigMap("first"), rig.Secret("theirs", "ownership=external"))
	c.Until(sync, kitrig.Done)
	for range 3 {
		c.Recorder.Reset()
		rig.Must(t, kitrig.Done(pass(t, sync)))
		wantNone(t, slices.DeleteFunc(c.Recorder.Requests(), func(r clustertest.Request) bool { return r.Verb == "watch" }))
	}
}

func TestAnIncompleteSetHasNothingToDrop(t *testing.T) {
	c := kitrig.New(t, unwatched)
	first := rig.ConfigMap("first")
	c.Converge(first, rig.ConfigMap("second"))
	tracker, err := applyset.NewWithClient(c.Client, c.Client, c.Name, applyset.Config{})
	rig.Must(t, err)
	set, err := tracker.Open(t.Context(), c.Get(c.Parent), kitrig.Objects(first), applyset.Options{Incomplete: true})
	rig.Must(t, err)
	_, err = set.Dropped(t.Context())
	rig.WantError(t, err, "the desired list is incomplete")
}
