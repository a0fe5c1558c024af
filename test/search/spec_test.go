package search

import (
	"cmp"
	"maps"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

type object = rig.Object

// spec is a parent's spec. The operator takes both its options and its desired objects from it.
// A slot's name as a key makes that object desired; "notes.wave", "notes.keep" and "notes.update" are its annotations.
type spec map[string]string

var slots = []string{"notes", "settings", "sealed", "token", "password", "claim", "role", "service", "store", "web", "db", "job"}

// broken is an image whose Pods never become ready, or fail if they are a Job's.
const broken = "broken"

// stageNames stand for waves 1 and 2 under the key "stagenames".
var stageNames = []string{"middle", "last"}

func specOf(parent *object) spec {
	s, _, _ := unstructured.NestedStringMap(parent.Object, "spec")
	return s
}

func (s spec) has(key string) bool { return s[key] != "" }

// with returns a copy after assignments such as "web=2". "web=" removes the key.
func (s spec) with(assignments ...string) spec {
	next := spec{}
	maps.Copy(next, s)
	for _, assignment := range assignments {
		key, value, _ := strings.Cut(assignment, "=")
		next[key] = value
	}
	maps.DeleteFunc(next, func(_, value string) bool { return value == "" })
	return next
}

// name is that of the object in a slot. No two objects of a history share one, whatever their kinds.
func (s spec) name(namespace, slot string) string {
	switch {
	case slot == "role":
		return namespace + "-" + s["prefix"] + "-role"
	case slot == "settings" && s.has("rename"):
		return s["prefix"] + "-renamed"
	}
	return s["prefix"] + "-" + slot
}

func slotOf(name string) string {
	return strings.Replace(name[strings.LastIndex(name, "-")+1:], "renamed", "settings", 1)
}

func (s spec) wants(namespace, name string) bool {
	return s.has(slotOf(name)) && s.name(namespace, slotOf(name)) == name
}

func (s spec) wave(slot string) int {
	wave, _ := strconv.Atoi(s[slot+".wave"]) // none is wave 0
	return wave
}

// frozen reports whether a slot's object is created and then left alone. A run-once Job cannot be.
func (s spec) frozen(slot string) bool {
	return s.has("noupdate") && slot != "job" || s.has(slot+".update")
}

func (s spec) size() string { return cmp.Or(s["size"], "1Gi") }

func (s spec) renderAll(namespace string, parentLabels map[string]string) (all []*object) {
	for _, slot := range slots {
		if s.has(slot) {
			all = append(all, s.render(namespace, slot, parentLabels))
		}
	}
	return all
}

func (s spec) render(namespace, slot string, parentLabels map[string]string) *object {
	obj := s.body(slot, s.name(namespace, slot), parentLabels)
	if slot != "role" {
		obj.SetNamespace(namespace)
	}
	for _, key := range []string{"wave", "keep", "update"} {
		switch {
		case !s.has(slot + "." + key):
		case key == "wave" && s.has("stagenames"):
			obj = rig.With(obj, "stage="+stageNames[s.wave(slot)-1])
		default:
			obj = rig.With(obj, key+"="+s[slot+"."+key])
		}
	}
	return obj
}

func (s spec) body(slot, name string, parentLabels map[string]string) *object {
	value := s[slot]
	switch slot {
	case "notes", "settings":
		obj := rig.Set(rig.ConfigMap(name), "data.key", value)
		if value == "a" {
			return rig.Set(rig.Set(obj, "data.extra", "a"), "metadata.labels.tier", "a")
		}
		return obj
	case "sealed":
		obj := rig.Set(rig.ConfigMap(name), "metadata.labels.key", "sealed")
		return rig.Set(rig.Set(obj, "data.key", value), "immutable", true)
	case "token":
		return rig.Set(rig.Secret(name), "stringData.key", value)
	case "password":
		obj := rig.Secret(name, "generate="+value, "generate.reconcilekit.io/managed-keys=key,spare")
		return rig.Set(obj, "stringData.key", cmp.Or(s["host"], "a"))
	case "claim":
		return rig.PVC(name)
	case "role":
		return rig.Set(rig.ClusterRole(name), "metadata.labels.key", value)
	case "service":
		return rig.Set(rig.Service(name), "spec.selector.app", s.app("db"))
	case "store":
		return rig.YAML(`{apiVersion: test.reconcilekit.io/v1, kind: Store, metadata: {name: %s}, spec: {shards: %s, mode: plain}}`, name, value)
	case "web":
		return s.web(name, parentLabels)
	case "db":
		return s.db(name)
	}
	job := rig.Set(rig.Job(name, value, "run-once=true", "update=true"), "spec.backoffLimit", int64(0))
	if s.has("ttl") {
		return rig.Set(job, "spec.ttlSecondsAfterFinished", int64(0))
	}
	return job
}

// app is the label by which a workload selects its Pods.
func (s spec) app(slot string) string {
	if slot == "db" {
		return s["prefix"] + "-db" + s["selector"]
	}
	return s["prefix"] + "-" + slot
}

// workload's Pods take the settings and one Secret, as far as those are desired.
func (s spec) workload(obj *object, slot, secret string) *object {
	var sources []string
	if s.has("settings") {
		sources = append(sources, "{configMapRef: {name: "+s.name("", "settings")+"}}")
	}
	if s.has(secret) {
		sources = append(sources, "{secretRef: {name: "+s.name("", secret)+"}}")
	}
	template := rig.YAML(`{metadata: {labels: {app: %s}},
  spec: {imagePullSecrets: [{name: pull}], containers: [{name: app, image: %q, envFrom: [%s]}]}}`, s.app(slot), s[slot], strings.Join(sources, ", "))
	return rig.Set(rig.Set(obj, "spec.template", template.Object), "spec.selector.matchLabels.app", s.app(slot))
}

func (s spec) web(name string, parentLabels map[string]string) *object {
	obj := rig.Set(s.workload(rig.Deployment(name), "web", "token"), "spec.replicas", int64(1))
	if s.has("strategy") {
		obj = rig.Set(obj, "spec.strategy.type", s["strategy"])
	}
	if s.has("copy") {
		for key, value := range parentLabels {
			rig.Field(obj, "spec.template.metadata.labels").(map[string]any)[key] = value
		}
	}
	// An object that was read from a cluster, or put together by a chart, has things that make no difference.
	if s.has("untidy") {
		obj = rig.With(obj, "deployment.kubernetes.io/revision=9")
		obj = rig.Set(obj, "spec.template.spec.imagePullSecrets", []any{map[string]any{"name": "pull"}, map[string]any{"name": "pull"}})
	}
	return obj
}

const retentionPath = "spec.persistentVolumeClaimRetentionPolicy.whenDeleted"

func (s spec) db(name string) *object {
	replicas, _ := strconv.ParseInt(cmp.Or(s["replicas"], "1"), 10, 64)
	obj := rig.YAML(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: %s}, spec: {replicas: %d, serviceName: db,
  podManagementPolicy: Parallel, volumeClaimTemplates: [{metadata: {name: data},
    spec: {storageClassName: elastic, accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}}]}}`, name, replicas, s.size())
	switch s["canary"] {
	case "partition":
		obj = rig.Set(obj, "spec.updateStrategy.rollingUpdate.partition", int64(1))
	case "OnDelete":
		obj = rig.Set(obj, "spec.updateStrategy.type", "OnDelete")
	}
	if s.has("scratch") {
		obj = rig.Set(obj, retentionPath, "Delete")
	}
	if s["recreate"] == "orphan" {
		obj = rig.With(obj, "recreate=orphan")
	}
	return s.workload(obj, "db", "password")
}
