package workloads_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/workloads"
)

func TestWhatTheKubeletPassesOverNeitherHoldsNorCausesARestart(t *testing.T) {
	c := kitrig.New(t, restarting, explaining)
	db := rig.Set(using(rig.StatefulSet("db"), "db:1"), "spec.template.spec.volumes", []any{rig.YAML(`{name: v, secret: {secretName: unmounted}}`).Object})
	config := func(text, binary string) *rig.Object { return rig.Set(settings(text), "binaryData.blob", binary) }
	r := countRolls(c, db)
	c.Until(c.Syncing(config("a", "YQ=="), db), func(result) error { return c.Are(rig.Intact, firstPod) })
	status, err := c.Config.Checks.Ready(t.Context(), c.Get(db))
	rig.Must(t, errors.Join(err, equal([]bool{status.Done, strings.Contains(status.Message, "unmounted")}, []bool{false, false})))
	c.Until(running(c, config("a", "YQ=="), db), kitrig.Done)
	rolled(c, r, 0, "a change of binaryData", config("a", "Yg=="), db)
	c.Until(running(c, config("b", "Yg=="), db), kitrig.Done)
	r.want(1, "a change of data")
}

func TestAKeyMayChangeInTheSyncThatLeavesItOut(t *testing.T) {
	for value, want := range map[string]int{"a": 0, "b": 1} {
		t.Run(value, func(t *testing.T) {
			c := kitrig.New(t, noWait, restarting)
			sized := func(value, size string) *rig.Object { return rig.Set(settings(value), "data.size", size) }
			ignoring := rig.With(web, workloads.RestartIgnoreAnnotation+"=ConfigMap/settings/size")
			r := countRolls(c, web)
			rolled(c, r, 0, "the first rollout", sized("a", "3"), web)
			preview, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(sized(value, "5"), ignoring), c.Options)
			rig.Must(t, errors.Join(err, equal(entryOf(preview, web).RestartReason != "", want > 0)))
			rolled(c, r, want, "the new list", sized(value, "5"), ignoring)
			rolled(c, r, want, "another size", sized(value, "7"), ignoring)
			rolled(c, r, want, "the list has gone", sized(value, "7"), web)
			rolled(c, r, want+1, "a size that counts", sized(value, "9"), web)
		})
	}
}
