package kit_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

// The budgets are for N members in S = 3 kind-and-namespace pairs.
const n = 45

func fleet() (all []*rig.Object) {
	for i := range n / 3 {
		all = append(all, rig.ConfigMap(fmt.Sprint("config-", i)), rig.Secret(fmt.Sprint("secret-", i)), rig.Widget(fmt.Sprint("widget-", i)))
	}
	return all
}

type tally map[string]int

// wantTally compares the requests, by verb. Those for the parent are counted apart, and discovery not at all.
func wantTally(t *testing.T, c *kitrig.Case, want tally) {
	t.Helper()
	got := tally{}
	for _, r := range c.Recorder.Requests() {
		switch {
		case r.Verb == "discover" || r.Resource == "apps" && r.Name == "":
		case r.Resource == "apps":
			got[r.Verb+" parent"]++
		default:
			got[r.Verb]++
		}
	}
	if !maps.Equal(got, want) {
		t.Fatalf("got the requests %v, want %v", got, want)
	}
	c.Recorder.Reset()
}

func TestRequestBudgets(t *testing.T) {
	c := kitrig.New(t)
	desired := fleet()
	sync := func() (kitResult, error) { return c.Sync(desired...) }

	rig.Must(t, kitrig.Done(pass(t, sync)))
	wantTally(t, c, tally{"list": 3, "watch": 3, "patch parent": 1, "apply": n})
	wantIdle(t, c, desired...)

	desired[0] = rig.Set(desired[0], "data.key", "changed")
	pass(t, sync)
	wantTally(t, c, tally{"get parent": 1, "apply": 1})

	c.Patch(desired[3], `data: {key: edited}`)
	c.Until(sync, sent(c, "apply"))
	wantTally(t, c, tally{"get parent": 1, "get": 1, "apply": 1})

	c.PatchStatus(desired[2], `status: {phase: Fine}`)
	c.Until(sync, sent(c, "get"))
	wantTally(t, c, tally{"get": 1})
	wantIdle(t, c, desired...)

	for i := 2; i < n; i += 3 {
		c.PatchStatus(desired[i], `status: {phase: Fine}`) // else they would hold the prune
	}
	c.Restart()
	pass(t, sync)
	wantTally(t, c, tally{"list": 6, "watch": 3})
	wantIdle(t, c, desired...)

	desired = desired[:n-3]
	pass(t, sync)
	wantTally(t, c, tally{"get parent": 1, "delete": 3})
	wantIdle(t, c, desired...)

	current(t, c, desired...)
	c.Delete(c.Parent)
	c.Until(c.Teardown, kitrig.Done)
	wantTally(t, c, tally{"list": 3, "get parent": 1, "patch parent": 3, "delete": n - 3})
}

func TestWithoutAManagerAnUnchangedPassOnlyLists(t *testing.T) {
	c := kitrig.New(t, unwatched)
	pass(t, c.Syncing(fleet()...))
	wantTally(t, c, tally{"list": 3, "patch parent": 1, "apply": n})
	c.Restart()
	pass(t, c.Syncing(fleet()...))
	wantTally(t, c, tally{"list": 3, "get parent": 1})
}

func TestAnUnreadyRolloutIsIdleBetweenEvents(t *testing.T) {
	c := kitrig.New(t)
	config := rig.ConfigMap("config", "wave=1")
	c.Converge(config, rig.ConfigMap("dropped"))
	desired := []*rig.Object{rig.Deployment("web"), rig.Set(config, "data.key", "new"), rig.Secret("added", "wave=1")}
	first := pass(t, c.Syncing(desired...)).Condition()
	c.Recorder.Reset()
	if again := pass(t, c.Syncing(desired...)).Condition(); again != first {
		t.Fatalf("the condition went from %+v to %+v", first, again)
	}
	wantNone(t, c.Recorder.Requests())
}

func TestAHeldObjectIsAwaitedByWatchNotByPolling(t *testing.T) {
	c := kitrig.New(t)
	held := rig.ConfigMap("held")
	c.Converge(held)
	c.Hold(held)
	c.Delete(c.Parent)
	c.Until(c.Teardown, says(rig.HoldFinalizer))
	c.Restart()
	res := c.Until(c.Teardown, says(rig.HoldFinalizer))
	if after := res.Requeue().RequeueAfter; after < 30*time.Second {
		t.Fatalf("it polls every %v", after)
	}
	drain(c)
	c.Unhold(held)
	awaitWake(c)
}
