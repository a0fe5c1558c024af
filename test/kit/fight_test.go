package kit_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

// untilThrottled has provoke and a pass take turns, and returns the first result that is throttled.
func untilThrottled(t *testing.T, c *kitrig.Case, sync kitrig.Pass, provoke func()) (res kitResult) {
	t.Helper()
	for range 29 {
		provoke()
		c.Recorder.Reset()
		res = c.Until(sync, func(res kitResult) error {
			if len(names(c, "apply")) == 0 && res.Done() {
				return errors.New("the change has not arrived")
			}
			return nil
		})
		if !res.Done() {
			return res
		}
	}
	t.Fatal("the writes are never slowed")
	return res
}

func TestAFightOverAFieldIsSlowedAndNamed(t *testing.T) {
	registry := prometheus.NewRegistry()
	c := kitrig.New(t, func(c *kitrig.Case) { c.Config.Events, c.Config.Metrics = true, registry })
	contested, other := rig.ConfigMap("contested"), rig.ConfigMap("other")
	sync := c.Syncing(contested, other)
	c.Converge(contested, other)
	res := untilThrottled(t, c, sync, func() { c.Patch(contested, `data: {key: theirs}`) })
	const cause = `the field manager "hands" keeps changing data.key`
	rig.WantText(t, res.Condition().Message, "contested", cause)
	if after := entry(t, res, report.Throttled, contested).RetryAfter; after <= 0 || after > 30*time.Second {
		t.Fatalf("it is tried again after %v", after)
	}

	c.Patch(other, `data: {key: edited}`)
	c.Until(sync, field(c, other, "data.key", "value"))
	c.Until(sync, field(c, contested, "data.key", "value"))

	families, err := registry.Gather()
	rig.Must(t, err)
	rig.WantText(t, fmt.Sprint(families), "reconcilekit_throttled_total", `"data.key"`, `"hands"`)
	rig.Eventually(t, func() error {
		var events eventsv1.EventList
		rig.Must(t, c.Client.List(t.Context(), &events, client.InNamespace(c.NS)))
		for _, e := range events.Items {
			if e.Type == "Warning" && e.Reason == "Throttled" {
				rig.WantText(t, e.Note, cause)
				return nil
			}
		}
		return errors.New("there is no Event yet")
	})
}

func TestAMemberThatIsDeletedAgainAndAgainIsSlowed(t *testing.T) {
	c := kitrig.New(t)
	config := rig.ConfigMap("config")
	c.Converge(config)
	res := untilThrottled(t, c, c.Syncing(config), func() { c.Delete(config) })
	rig.WantText(t, res.Condition().Message, "keeps deleting it")
	c.Converge(config)
}

func TestARenderThatNeverRepeatsIsSlowedAndNamed(t *testing.T) {
	c := kitrig.New(t)
	calls := 0
	render := func() (kitResult, error) {
		calls++
		return c.Sync(rig.ConfigMap("first"), rig.Set(rig.ConfigMap("clock", "wave=1"), "data.time", fmt.Sprint(calls)))
	}
	res := untilThrottled(t, c, render, func() {})
	rig.WantText(t, res.Condition().Message, "clock", "the desired data.time differs on each pass")
	wantNone(t, c.Recorder.Writes())
}

func TestRealChangesInARowAreNotSlowed(t *testing.T) {
	c := kitrig.New(t)
	for i := range 30 {
		config := rig.Set(rig.ConfigMap("config"), "data.key", fmt.Sprint(i))
		if i < 15 {
			c.Patch(c.Parent, `spec: {step: %d}`, i)
		}
		rig.Must(t, kitrig.Done(pass(t, c.Syncing(config))))
		if i >= 14 {
			wantIdle(t, c, config) // as the watch would have it
		}
	}
}
