package workloads_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func TestAChangeToAClaimTemplatesAnnotationIsNamedAndCanBeIgnored(t *testing.T) {
	for name, grows := range map[string]bool{"by default": false, "with GrowVolumes": true} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, noWait)
			c.Options.GrowVolumes = grows
			backedUp := func(when string) *rig.Object {
				db := rig.Database("db", "1024Mi")
				claims := rig.Field(db, "spec.volumeClaimTemplates").([]any)
				claims[0] = rig.With(&rig.Object{Object: claims[0].(map[string]any)}, "example.com/backup="+when).Object
				return db
			}
			c.Converge(backedUp("daily"))
			before := c.Get(backedUp(""))
			_, err := c.Fails(c.Syncing(backedUp("hourly")))
			rig.WantError(t, err, `cannot change in spec.volumeClaimTemplates[0].metadata.annotations["example.com/backup"];`)
			offer := regexp.MustCompile(`add (\S+) to the annotation reconcilekit.io/ignore-fields.*created anew`).FindStringSubmatch(err.Error())
			if offer == nil {
				t.Fatalf("ignoring is not offered first: %v", err)
			}
			c.Converge(rig.With(rig.Set(backedUp("hourly"), "spec.replicas", int64(1)), "ignore-fields="+offer[1]))
			c.WantField(before, "spec.replicas", 1)
			c.WantField(before, "metadata.uid", before.GetUID())

			_, err = c.Fails(c.Syncing(rig.Set(backedUp("daily"), "spec.serviceName", "other")))
			rig.WantError(t, err, "cannot change in spec.serviceName;")
			rig.Equal(t, "ignoring is offered", strings.Contains(err.Error(), "ignore-fields"), false)
		})
	}
}
