package kit_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func TestTheRequeueBacksOffWhileAParentStaysStale(t *testing.T) {
	c := kitrig.New(t)
	config := rig.ConfigMap("config")
	c.Converge(config)
	stale := c.Get(c.Parent)
	c.Patch(c.Parent, `spec: {size: 2}`)
	for name, desired := range map[string]*rig.Object{"in Sync": rig.Set(config, "data.key", "new"), "in Finish": config} {
		c.Restart()
		var delays []time.Duration
		for range 100 {
			parent := stale.DeepCopy()
			res, err := c.Kit.Sync(t.Context(), parent, kitrig.Objects(desired), c.Options)
			result, err := c.Kit.Finish(t.Context(), stale, parent, res, err)
			rig.Must(t, err)
			delays = append(delays, result.RequeueAfter)
		}
		rig.Equal(t, "the delays "+name, fmt.Sprint(slices.Compact(delays)), "[250ms 500ms 1s 2s 4s 8s 16s 30s]")
	}
}

func TestTheStatusDoesNotStayBehindAfterAPassWithAnEarlierParent(t *testing.T) {
	c := kitrig.New(t)
	config := rig.ConfigMap("config")
	run := func(read *rig.Object, failure error) reconcile.Result {
		parent := read.DeepCopy()
		res, err := c.Kit.Sync(t.Context(), parent, kitrig.Objects(config), c.Options)
		rig.Must(t, err)
		result, _ := c.Kit.Finish(t.Context(), read, parent, res, failure)
		return result
	}
	run(c.Get(c.Parent), nil)
	ready := c.Get(c.Parent)
	run(ready, errors.New("for a moment"))

	// The cache still has the status that this pass wants, and no event will follow.
	for range 2 {
		if run(ready, nil).RequeueAfter == 0 {
			t.Fatal("the parent is left as failed")
		}
	}
	rig.Equal(t, "the last result", run(c.Get(c.Parent), nil), reconcile.Result{})
	rig.WantText(t, fmt.Sprint(rig.Field(c.Get(c.Parent), "status.conditions")), "status:True")
}
