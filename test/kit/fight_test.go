package kit_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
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

func TestChangesOfATrackedInputInARowAreNotSlowed(t *testing.T) {
	c := kitrig.New(t)
	input := c.Create(rig.ConfigMap("input"))
	for i := range 20 {
		c.Patch(input, `data: {key: "%d"}`, i)
		var read corev1.ConfigMap
		rig.Eventually(t, func() error {
			rig.Must(t, c.Kit.Inputs(c.Parent).Get(t.Context(), client.ObjectKeyFromObject(input), &read))
			if read.Data["key"] != fmt.Sprint(i) {
				return errors.New("the change has not arrived")
			}
			return nil
		})
		rig.Must(t, kitrig.Done(pass(t, c.Syncing(rig.Set(rig.ConfigMap("config"), "data.key", read.Data["key"])))))
	}
}

func TestChangesOfAParentWithNoGenerationAreNotSlowed(t *testing.T) {
	c := kitrig.New(t, func(c *kitrig.Case) { c.Parent = rig.ConfigMap("parent") })
	for i := range 20 {
		c.Patch(c.Parent, `data: {step: "%d"}`, i)
		rig.Must(t, kitrig.Done(pass(t, c.Syncing(rig.Set(rig.Secret("secret"), "stringData.key", fmt.Sprint(i))))))
	}
}

// With waves, each pass writes the digest of its desired objects to the parent.
func TestOurOwnWritesToAParentWithNoGenerationAreNoRealChange(t *testing.T) {
	c := kitrig.New(t, func(c *kitrig.Case) { c.Parent = rig.ConfigMap("parent") })
	calls := 0
	render := func() (kitResult, error) {
		calls++
		rig.Must(t, c.Kit.Inputs(c.Parent).Get(t.Context(), client.ObjectKeyFromObject(c.Parent), &corev1.ConfigMap{}))
		return c.Sync(rig.Secret("first"), rig.Set(rig.Secret("clock", "wave=1"), "stringData."+fmt.Sprint(calls), "x"))
	}
	rig.WantText(t, untilThrottled(t, c, render, func() {}).Condition().Message, "differs on each pass")
}

func TestAThrottledRepairHoldsALaterWaveOnlyIfTheMemberIsMissingOrUnready(t *testing.T) {
	edit := func(c *kitrig.Case, obj *rig.Object) { c.Patch(obj, `data: {key: theirs}`) }
	for name, tc := range map[string]struct {
		provoke func(*kitrig.Case, *rig.Object)
		ready   bool
		want    report.Action
	}{
		"ready":   {edit, true, report.Configured},
		"unready": {edit, false, report.Held},
		"missing": {func(c *kitrig.Case, obj *rig.Object) { c.Delete(obj) }, true, report.Held},
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, func(c *kitrig.Case) {
				c.Config.Checks = waves.Checks{{Kind: "ConfigMap"}: func(_ context.Context, live *rig.Object) (report.Status, error) {
					return report.Status{Done: tc.ready || rig.Field(live, "data.key") == "value"}, nil
				}}
			})
			contested, later := rig.ConfigMap("contested"), rig.Secret("later", "wave=1")
			c.Converge(contested, later)
			// A slow machine can let the throttle lapse before the next pass. It then gets longer.
			var res kitResult
			for i := 0; len(res.Entries) == 0 || res.Entries[0].Action != report.Throttled; i++ {
				untilThrottled(t, c, c.Syncing(contested, later), func() { tc.provoke(c, contested) })
				c.Patch(c.Parent, `spec: {step: %d}`, i)
				later = rig.Set(later, "stringData.step"+fmt.Sprint(i), "x")
				res = pass(t, c.Syncing(contested, later))
			}
			entry(t, res, tc.want, later)
			rig.WantText(t, res.Condition().Message, "its writes are slowed")
		})
	}
}
