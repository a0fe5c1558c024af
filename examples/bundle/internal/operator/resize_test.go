package operator

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

const resizeSite = "resize"

// resizeAcrossBuilds needs a fleet whose sites have ended. It has three databases, each in a Bundle of its name: "begun" is in mid-resize
// at the upgrade, "canary" in mid-rollout, and "kept" has a claim that is smaller than its template.
func (f *fleet) resizeAcrossBuilds(run func(build string, env ...string) (stop func()), oldBuild, newBuild string) {
	s := &site{Hands: &rig.Hands{T: f.t, Cluster: f.cluster, Client: client.WithFieldOwner(f.cluster.Client(), "hands"), NS: resizeSite}}
	f.sites, f.conditions = []*site{s}, map[string][]string{"begun": {"Ready"}, "canary": {"Ready"}, "kept": {"Ready"}}
	declare := func(name, size, image string) {
		db := rig.Set(rig.Database(name, size), "spec.template.spec", rig.YAML(`containers: [{name: db, image: %q}]`, image).Object)
		db = rig.Set(db, "spec.updateStrategy.rollingUpdate.partition", int64(1))
		s.applyBundle(name, rig.YAML(`{restartOnChange: true, growVolumes: true}`), rig.Secret(name, "generate=1"), db)
	}
	s.Create(rig.Namespace(s.NS))
	s.Create(rig.Set(rig.ConfigMap("window"), "data.key", "open"))
	s.Create(rig.Set(rig.Set(rig.PVC("data-kept-0"), "spec.storageClassName", "elastic"), "spec.resources.requests.storage", "512Mi"))

	stop := run(oldBuild, haltInAResize+"=1")
	for name := range f.conditions {
		declare(name, "1Gi", "db:1")
	}
	f.reconciled()
	s.seen = f.look()[s.NS]
	declare("canary", "1Gi", "db:2")
	f.step("the old build starts a canary", "StatefulSet canary: template, generation", "ControllerRevision canary: created", "Pod canary: deleted, created")
	declare("begun", "2Gi", "db:1")
	rig.Eventually(f.t, func() error { return s.Are(rig.Gone, rig.StatefulSet("begun")) })
	stop()

	stop = run(newBuild)
	f.step("the upgrade finishes the resize that was begun, and does nothing else", "StatefulSet begun: deleted, created",
		"PersistentVolumeClaim data-begun-0: spec", "PersistentVolumeClaim data-begun-1: spec")
	rig.WantText(f.t, s.ClaimSizes(), "[2Gi 2Gi 1Gi 1Gi 512Mi 1Gi]")

	declare("canary", "2Gi", "db:2")
	f.conditions["canary"] = []string{"Ready", "replacement put off", "a rollout is under way"}
	f.step("a replacement is put off", "PersistentVolumeClaim data-canary-0: spec", "PersistentVolumeClaim data-canary-1: spec")
	stop()
	stop = run(newBuild)
	f.step("a restart leaves it so")
	stop()

	stop = run(oldBuild)
	f.conditions["canary"] = []string{"Ready"}
	f.step("the rollback makes the replacement, with the Pods left running", "StatefulSet canary: deleted, created")
	stop()
	stop = run(newBuild)
	f.step("the next upgrade has nothing to do")
	rig.WantText(f.t, s.ClaimSizes(), "[2Gi 2Gi 2Gi 2Gi 512Mi 1Gi]")
	stop()
}
