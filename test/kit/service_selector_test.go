package kit_test

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

// relabelled gives a workload's selector and Pods, or a Service's selector, another label.
func relabelled(obj *rig.Object) *rig.Object {
	if obj.GetKind() == "Service" {
		return rig.Set(obj, "spec.selector.app", "other")
	}
	return rig.Set(rig.Set(obj, "spec.selector.matchLabels.app", "other"), "spec.template.metadata.labels.app", "other")
}

func TestAServiceKeepsItsSelectorIfThePodsForTheNewOneCannotCome(t *testing.T) {
	for _, wave := range []string{"wave=0", "wave=1"} {
		t.Run(wave, func(t *testing.T) {
			c := kitrig.New(t, noWait)
			service, db := rig.Service("db"), rig.StatefulSet("db", wave)
			c.Converge(service, db)
			for range 2 {
				_, err := c.Sync(relabelled(service), relabelled(db))
				rig.WantError(t, err, "Service "+c.NS+"/db: it keeps its selector", "StatefulSet.apps "+c.NS+"/db")
				c.WantField(service, "spec.selector.app", "web")
				c.Restart()
			}
			c.Options.Recreate = true
			c.Converge(relabelled(service), relabelled(db))
			c.WantField(service, "spec.selector.app", "other")
		})
	}
}

func TestAServiceGetsItsSelectorIfTheChangeIsPossibleOrTheDryRunCannotTell(t *testing.T) {
	c := kitrig.New(t, noWait)
	service, db := rig.Service("db"), rig.StatefulSet("db")
	c.Converge(service, db)
	c.Converge(rig.Set(service, "spec.selector.tier", "data"), rig.Set(db, "spec.template.metadata.labels.tier", "data"))
	c.WantField(service, "spec.selector.tier", "data")

	c.Inject(func(req clustertest.Request, _ func() error) error {
		if req.DryRun {
			return apierrors.NewServiceUnavailable("refused by the test")
		}
		return nil
	})
	_, err := c.Sync(relabelled(service), relabelled(db))
	rig.WantError(t, err, "StatefulSet")
	c.WantField(service, "spec.selector.app", "other")
}
