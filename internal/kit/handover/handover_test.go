package handover

import (
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/internal/away"
)

func workload(t *testing.T, metadata, spec string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	text := `{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: shop, ` + metadata + `}, spec: {` + spec + `}}`
	if err := yaml.Unmarshal([]byte(text), obj); err != nil {
		t.Fatal(err)
	}
	return obj
}

// desiredList is a set whose bodies are its desired objects.
type desiredList struct {
	Set
	objs []client.Object
}

func (d desiredList) Desired() []client.Object { return d.objs }

func (desiredList) Body(desired client.Object, _ *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return desired.(*unstructured.Unstructured), nil
}

func TestOnlyADesiredWorkloadThatSelectsThePodsIsASuccessor(t *testing.T) {
	const selects = `selector: {matchLabels: {app: db}}`
	old := workload(t, "name: db", selects+`, template: {metadata: {labels: {app: db}}}`)
	for name, c := range map[string]struct {
		desired          *unstructured.Unstructured
		incomplete, want bool
	}{
		"the same":          {desired: workload(t, "name: db", selects), want: true},
		"another name":      {desired: workload(t, "name: other", selects)},
		"of a later stage":  {desired: workload(t, "name: other", selects), incomplete: true, want: true},
		"another selector":  {desired: workload(t, "name: db", `selector: {matchLabels: {app: new}}`), incomplete: true},
		"now somebody else": {desired: workload(t, "name: db, annotations: {reconcilekit.io/ownership: external}", selects)},
	} {
		h := &Handover{set: desiredList{objs: []client.Object{c.desired}}, keeper: away.NewKeeper(fake.NewFakeClient(), nil, "shop", "key")}
		if got := h.hasSuccessor(away.Record{Workload: old}, c.incomplete); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestASuccessorInheritsOnlyTheRestartsAnnotationsThatItLacks(t *testing.T) {
	const baseline, stamp, rolled = "restart.reconcilekit.io/baseline", "restart.reconcilekit.io/stamp", "kubectl.kubernetes.io/restartedAt"
	template := func(annotations string) string { return `template: {metadata: {annotations: {` + annotations + `}}}` }
	old := workload(t, "name: db, annotations: {note: a, "+baseline+": b}", template("note: c, "+stamp+": d, "+rolled+": e"))
	successor := workload(t, "name: db", template(rolled+": desired"))
	want := workload(t, "name: db, annotations: {"+baseline+": b}", template(stamp+": d, "+rolled+": desired"))
	if !inherit(successor, old) || !reflect.DeepEqual(successor, want) {
		t.Errorf("got %v, want %v", successor, want)
	}
	if inherit(successor, old) {
		t.Error("it inherits a second time")
	}
}
