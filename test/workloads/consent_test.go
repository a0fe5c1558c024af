package workloads_test

import (
	"context"
	"errors"
	"testing"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestANewImageWithNewDataIsAskedAboutOnce(t *testing.T) {
	c := kitrig.New(t)
	c.Options.RestartOnChange, c.Options.Order.NoWait = true, true
	var reasons []string
	c.Options.Apply.BeforeChange = func(_ context.Context, change report.Change) (report.Status, error) {
		if change.RestartReason == "" {
			return report.Status{Done: true}, nil
		}
		reasons = append(reasons, change.RestartReason)
		return report.Status{Done: len(reasons) == 1}, nil
	}
	web := rig.Deployment("web")
	atRest(c, settings("a"), using(web, "web:1"))
	rolls := countRolls(c, web)
	rolls.look()

	_, err := c.Sync(settings("b"), using(web, "web:2"))
	rig.Must(t, err)
	rig.Must(t, equal(len(reasons), 1))
	rig.WantText(t, reasons[0], "image", "settings")
	rolls.want(1, "the pass")
	atRest(c, settings("b"), using(web, "web:2"))
	rolls.want(1, "the passes after it")
}

func TestBeforeChangeIsNotAskedAboutOurOwnEdits(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Apply.BeforeChange = func(_ context.Context, change report.Change) (report.Status, error) {
		t.Errorf("asked about %s %v", change.Live.GetName(), change.Diff)
		return report.Status{}, nil
	}
	job := rig.Set(rig.Job("migrate", "migrate:1"), "spec.ttlSecondsAfterFinished", int64(3600))
	c.Until(c.Syncing(job, settings("a")), says("migrate"))
	c.MarkReady(job)
	c.Converge(job, settings("a"))
	c.WantField(job, "spec.ttlSecondsAfterFinished", 3600)

	c.Options.Collect = true
	c.Converge(job, settings("a"))
	rig.Must(t, equal(len(c.Get(settings("a")).GetOwnerReferences()), 1))
}

func TestRestartsThatOnlyTheSecondStageAsksForKeepTheirEpoch(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Order.NoWait = true
	web, value := using(rig.Deployment("web"), "web:1"), "a"
	inStages := func() (result, error) {
		first, second := c.Options, c.Options
		first.Incomplete, second.RestartOnChange = true, true
		c.Recorder.Reset()
		if res, err := c.Kit.Sync(t.Context(), c.Get(c.Parent), kitrig.Objects(settings(value)), first); err != nil {
			return res, err
		}
		return c.Kit.Sync(t.Context(), c.Get(c.Parent), kitrig.Objects(settings(value), web), second)
	}
	idle := func(res result) error {
		return errors.Join(kitrig.Done(res), equal(c.Recorder.Requests(), []clustertest.Request{}))
	}
	c.Until(inStages, idle)
	rolls := countRolls(c, web)
	rolls.look()
	value = "b"
	c.Until(inStages, idle)
	rolls.want(1, "a change of the data")
}
