package operator

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// ending is when a site's Bundles are deleted. Between two builds, the
// second has to tear down from what the first stored, with no Sync of its own.
type ending string

const (
	beforeRollback ending = "before-rollback"
	underOld       ending = "under-old"
	beforeReturn   ending = "before-return"
	underNew       ending = "under-new"
)

func bundleNamed(name string) *rig.Object {
	return rig.YAML(`{apiVersion: %s, kind: Bundle, metadata: {name: %s}}`, GroupVersion, name)
}

// app gives a workload one Pod, which takes all of that ConfigMap.
func app(workload *rig.Object, configMap string) *rig.Object {
	workload = rig.Set(rig.Set(workload, "spec.replicas", int64(1)), "spec.selector.matchLabels.app", workload.GetName())
	return rig.Set(workload, "spec.template", rig.YAML(`{metadata: {labels: {app: %s}},
  spec: {containers: [{name: app, image: "app:1", envFrom: [{configMapRef: {name: %s}}]}]}}`, workload.GetName(), configMap).Object)
}

// wishes is what the user asks for.
type wishes struct {
	// features sets the Bundles' optional fields.
	features       bool
	settings, size string
	// label is on the workloads, outside their Pod templates.
	label string
}

// declare writes three Bundles, as an absent kind and an unready workload each keep theirs from being Ready.
func (w wishes) declare(s *site) {
	labelled := func(obj *rig.Object) *rig.Object { return rig.Set(obj, "metadata.labels.edition", w.label) }
	bundles := map[string][]*rig.Object{
		"shop": {
			rig.Set(rig.ConfigMap("settings"), "data.key", w.settings), rig.Secret("password"), rig.ConfigMap("kept", "keep=teardown"),
			rig.Secret("generated", "generate=1", "generate.reconcilekit.io/managed-keys=key"),
			rig.Job("seed", "seed:1", "run-once=true"), rig.Set(rig.Job("migrate", "migrate:1"), "spec.ttlSecondsAfterFinished", int64(0)),
			labelled(app(rig.Database("db", w.size, "wave=1"), "settings")), labelled(app(rig.Deployment("web", "wave=1"), "settings")), rig.Service("web", "wave=1"),
		},
		"optional": {rig.ConfigMap("dashboard")},
		"unready":  {rig.ConfigMap("dropped")},
	}
	spec := rig.YAML(`{}`)
	if w.features {
		spec = rig.YAML(`{restartOnChange: true, growVolumes: true, optionalKinds: [Gadget.absent.example.com]}`)
		if s.collect {
			spec = rig.Set(spec, "deletionPolicy", "Collect")
		}
		bundles["shop"] = append(bundles["shop"], labelled(app(rig.Deployment("legacy"), "kept")))
		bundles["optional"] = append(bundles["optional"], rig.Gadget("absent.example.com", "monitor"))
		bundles["unready"] = []*rig.Object{rig.Set(app(rig.Deployment("broken"), ""), "spec.template.spec", rig.YAML(`containers: [{name: app, image: broken}]`).Object)}
	}
	for name, objs := range bundles {
		s.applyBundle(name, spec, objs...)
	}
}

func (s *site) applyBundle(name string, spec *rig.Object, objs ...*rig.Object) {
	var resources []any
	for _, obj := range objs {
		resources = append(resources, obj.Object)
	}
	bundle := s.Placed(rig.Set(bundleNamed(name), "spec", rig.Set(spec, "resources", resources).Object))
	rig.Must(s.T, s.Client.Apply(s.T.Context(), client.ApplyConfigurationFromUnstructured(bundle)))
}

// addChild makes a child of the Bundle shop outside its set, as another tool would.
func (s *site) addChild(obj *rig.Object) {
	shop, child := s.Get(bundleNamed("shop")), s.Placed(obj)
	child.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(shop, shop.GroupVersionKind())})
	rig.Must(s.T, s.Cluster.Client().Create(s.T.Context(), child, client.FieldOwner(earlierManager)))
}

// newFleet starts a cluster with the real workload controllers, so that a restart shows in the Pods.
func newFleet(t *testing.T) *fleet {
	cluster, err := clustertest.Start(t.Context(), clustertest.Options{
		CRDs: []string{"../../crd.yaml"}, Controllers: []string{"deployment-controller", "replicaset-controller", "statefulset-controller"}})
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, cluster.Stop()) })
	f := &fleet{t: t, cluster: cluster, ran: map[client.ObjectKey]types.UID{}}
	hands := client.WithFieldOwner(cluster.Client(), "hands")
	rig.Must(t, hands.Create(t.Context(), rig.YAML(`{apiVersion: storage.k8s.io/v1, kind: StorageClass,
  metadata: {name: elastic}, provisioner: example.com/none, allowVolumeExpansion: true}`)))
	for policy, endings := range map[string][]ending{
		"delete":  {beforeRollback, underOld, beforeReturn, underNew},
		"collect": {beforeRollback, underOld, beforeReturn, underNew},
	} {
		for _, end := range endings {
			s := &site{Hands: &rig.Hands{T: t, Cluster: cluster, Client: hands, NS: fmt.Sprint(policy, "-", end)}, collect: policy == "collect", end: end}
			s.Create(rig.Namespace(s.NS))
			s.Create(rig.ConfigMap("window"))
			f.sites = append(f.sites, s)
		}
	}
	return f
}

func TestUpgradeFromTheLastReleaseAndRollBack(t *testing.T) {
	oldBuild, f := buildLastRelease(t), newFleet(t)
	newBuild, err := os.Executable()
	rig.Must(t, err)
	namespaces := []string{resizeSite}
	f.each(func(s *site) { namespaces = append(namespaces, s.NS) })
	run := func(build string, env ...string) (stop func()) {
		// The race detector would wait a second at each exit.
		return launch(t, f.cluster, build, append(env, "GORACE=atexit_sleep_ms=0", asProgram+"=1", allFeaturesIn+"="+strings.Join(namespaces, " "))...)
	}
	stay := func(s *site) []string {
		all := []string{"ConfigMap window", "ConfigMap kept", "PersistentVolumeClaim data-db-0"}
		// The password stays with the volume if the new build tears down, or has hidden it from the collector.
		if s.end == underNew || s.end == beforeRollback && s.collect || s.end == beforeReturn && !s.collect {
			all = append(all, "Secret generated")
		}
		return all
	}
	roll := []string{
		"Deployment web: template, generation", "ReplicaSet web: created", "Pod web: deleted, created",
		"StatefulSet db: template, generation", "ControllerRevision db: created", "Pod db: deleted, created",
	}
	ready, skipped := []string{"Ready"}, []string{"Ready", "skipped", "/monitor"}

	// Old.
	stop := run(oldBuild)
	w := wishes{settings: "a", size: "1Gi", label: "first"}
	f.each(w.declare)
	f.conditions = map[string][]string{"shop": ready, "optional": ready, "unready": ready}
	f.reconciled()
	f.each(func(s *site) { rig.Eventually(t, func() error { return s.Are(rig.Gone, rig.Job("migrate", "")) }) })
	f.step("the old build installs",
		"Bundle shop: created", "Bundle optional: created", "Bundle unready: created",
		"ConfigMap window: created", "ConfigMap settings: created", "ConfigMap kept: created", "ConfigMap dashboard: created", "ConfigMap dropped: created",
		"Secret password: created", "Secret generated: created", "Service web: created", "Job seed: created",
		"Deployment web: created", "ReplicaSet web: created", "Pod web: created",
		"StatefulSet db: created", "ControllerRevision db: created", "Pod db: created", "PersistentVolumeClaim data-db-0: created")
	if len(f.ran) != 2*len(f.sites) {
		t.Fatalf("these Jobs ran: %v", f.ran)
	}

	stop()
	w.features = true
	f.each(func(s *site) {
		s.addChild(rig.Set(app(rig.Deployment("legacy"), "kept"), "spec.template.metadata.annotations.restarted-at", "monday"))
		w.declare(s)
	})
	stop = run(oldBuild)
	f.conditions["optional"], f.conditions["unready"] = skipped, []string{"Progressing", "/broken"}
	// A Deployment's generation also counts changes of its annotations, where the digests of its inputs are.
	f.step("all features are turned on", "Deployment web: generation", "ConfigMap dropped: deleted",
		"Deployment legacy: created", "ReplicaSet legacy: created", "Pod legacy: created",
		"Deployment broken: created", "ReplicaSet broken: created", "Pod broken: created")
	f.each(func(s *site) {
		s.WantField(rig.Deployment("legacy"), "spec.template.metadata.annotations.restarted-at", "monday")
	})

	w.settings = "b"
	f.each(w.declare)
	f.conditions["shop"] = []string{"Progressing", windowIsClosed}
	f.step("BeforeChange holds a restart back", "ConfigMap settings: data")
	f.each(func(s *site) { s.Patch(rig.ConfigMap("window"), `data: {key: open}`) })
	f.conditions["shop"] = ready
	f.step("an input lets it go ahead", slices.Concat(roll, []string{"ConfigMap window: data"})...)

	stop()

	// New, with the same options. It protects the generated Secret, and writes to no other member.
	marks := f.marks()
	stop = run(newBuild)
	f.step("the upgrade")
	for member, now := range f.marks() {
		if !reflect.DeepEqual(marks[member], now) && !strings.HasSuffix(member, "Secret generated") {
			t.Fatalf("the upgrade wrote to %s:\n was %v\n now %v", member, marks[member], now)
		}
	}
	f.wantCollect("kept", "generated")

	w.settings = "c"
	f.each(w.declare)
	f.step("the new build restarts", slices.Concat(roll, []string{"ConfigMap settings: data"})...)
	w.size = "2Gi"
	f.each(w.declare)
	f.step("a volume grows", "StatefulSet db: deleted, created", "PersistentVolumeClaim data-db-0: spec")
	f.each(func(s *site) { rig.WantText(t, s.ClaimSizes(), "[2Gi]") })
	f.wantCollect("kept", "generated")
	stop()

	// Old again.
	ended := f.end(beforeRollback, stay)
	stop = run(oldBuild)
	ended()
	f.step("the rollback")
	f.wantCollect("kept")

	// The label makes it apply each workload, over all that the new build left there, and annotate it with a new digest.
	w.label = "second"
	f.each(func(s *site) {
		w.declare(s)
		s.addChild(rig.ConfigMap("stray"))
	})
	f.step("the old build applies changes", "ConfigMap stray: created", "Deployment web: generation", "Deployment legacy: generation")
	f.each(func(s *site) {
		for _, workload := range []*rig.Object{rig.Deployment("web"), rig.Deployment("legacy"), rig.StatefulSet("db")} {
			s.WantField(workload, "metadata.labels.edition", w.label)
		}
	})
	f.end(underOld, stay)()
	stop()

	// New again.
	ended = f.end(beforeReturn, stay)
	stop = run(newBuild)
	ended()
	f.step("the second upgrade", "ConfigMap stray: deleted")
	f.wantCollect("kept", "generated")

	w.settings = "d"
	f.each(w.declare)
	f.step("restarts still work", slices.Concat(roll, []string{"ConfigMap settings: data"})...)
	f.step("nothing is repeated")
	f.end(underNew, stay)()
	stop()

	f.resizeAcrossBuilds(run, oldBuild, newBuild)
}
