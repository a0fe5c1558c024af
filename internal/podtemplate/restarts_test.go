package podtemplate

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, text string) (obj map[string]any) {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte("{" + text + "}"))
	if err == nil {
		err = utiljson.Unmarshal(data, &obj)
	}
	if err != nil {
		t.Fatal(err)
	}
	return obj
}

func TestRestarts(t *testing.T) {
	const (
		one     = `template: {spec: {containers: [{image: "a:1"}]}}`
		two     = `template: {spec: {containers: [{image: "a:2"}]}}`
		stamped = `template: {metadata: {annotations: {a.b/at: now}}, spec: {containers: [{image: "a:1"}]}}`
		image   = "its Pod template changes in spec.containers[0].image"
		behind  = `, status: {replicas: 3, updatedReplicas: 1}`
	)
	spec := func(fields string) string { return "spec: {" + fields + "}" }
	from := func(n string) string { return `replicas: 3, updateStrategy: {rollingUpdate: {partition: ` + n + `}}, ` }
	for _, c := range []struct{ name, kind, live, after, want string }{
		{"an image", "Deployment.apps", spec(one), spec(two), image},
		{"an image of a DaemonSet", "DaemonSet.apps", spec(one), spec(two), image},
		{"a dropped annotation", "StatefulSet.apps", spec(stamped), spec(one), `its Pod template changes in metadata.annotations["a.b/at"]`},
		{"scaling", "Deployment.apps", spec("replicas: 1, " + one), spec("replicas: 3, " + one), ""},
		{"scaling in mid-rollout", "Deployment.apps", spec("replicas: 3, "+one) + behind, spec("replicas: 4, " + one), ""},
		{"no Pods before", "Deployment.apps", spec("replicas: 0, " + one), spec(two), ""},
		{"no Pods after", "Deployment.apps", spec(one), spec("replicas: 0, " + two), ""},
		{"paused", "Deployment.apps", spec(one), spec("paused: true, " + two), ""},
		{"resumed with old Pods", "Deployment.apps", spec("paused: true, "+one) + behind, spec(one), "its rollout goes on"},
		{"resumed with current Pods", "Deployment.apps", spec("paused: true, " + one), spec(one), ""},
		{"OnDelete", "StatefulSet.apps", spec(one), spec("updateStrategy: {type: OnDelete}, " + two), ""},
		{"a partition above all Pods", "StatefulSet.apps", spec(from("3") + one), spec(from("3") + two), ""},
		{"a partition below some", "StatefulSet.apps", spec(from("2") + one), spec(from("2") + two), image},
		{"a lowered partition", "StatefulSet.apps", spec(from("2")+one) + behind, spec(from("0") + one), "its rollout goes on"},
		{"a ReplicaSet", "ReplicaSet.apps", spec(one), spec(two), ""},
		{"a custom resource", "Deployment.example.com", spec(one), spec(two), ""},
		{"a Pod's image", "Pod", spec(`containers: [{image: a}]`), spec(`containers: [{image: b}]`), "it changes in spec.containers[0].image"},
		{"a Pod's deadline", "Pod", spec(`activeDeadlineSeconds: 9`), spec(`activeDeadlineSeconds: 5`), ""},
	} {
		if got := Restarts(schema.ParseGroupKind(c.kind), parse(t, c.live), parse(t, c.after)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestRestartsOnRecreate(t *testing.T) {
	for _, c := range []struct {
		kind, live string
		want       bool
	}{
		{"StatefulSet.apps", `spec: {replicas: 1}`, true},
		{"StatefulSet.apps", `spec: {replicas: 0}`, false},
		{"Pod", ``, true},
		{"Service", ``, false},
	} {
		if got := RestartsOnRecreate(schema.ParseGroupKind(c.kind), parse(t, c.live)); (got != "") != c.want {
			t.Errorf("%s {%s}: got %q", c.kind, c.live, got)
		}
	}
}
