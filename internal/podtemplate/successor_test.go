package podtemplate

import (
	"reflect"
	"testing"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

func statefulSetOf(t *testing.T, text string) (content map[string]any) {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = utiljson.Unmarshal(data, &content)
	}
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestRollingOut(t *testing.T) {
	const seen, onDelete = `status: {observedGeneration: 2, replicas: 2, `, `spec: {updateStrategy: {type: OnDelete}}, `
	for text, want := range map[string]bool{
		`status: {}`:                      false,
		`status: {observedGeneration: 1}`: true,
		seen + `updatedReplicas: 2, currentRevision: a, updateRevision: a}`:            false,
		seen + `updatedReplicas: 2, currentRevision: a, updateRevision: b}`:            true,
		seen + `updatedReplicas: 1, currentRevision: a, updateRevision: a}`:            true,
		onDelete + seen + `updatedReplicas: 2, currentRevision: a, updateRevision: b}`: false,
		onDelete + seen + `updatedReplicas: 1, currentRevision: a, updateRevision: b}`: true,
	} {
		if got := RollingOut(statefulSetOf(t, `{metadata: {generation: 2}, `+text+`}`)); got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
}

func TestKeepImmutable(t *testing.T) {
	const (
		immutable = `serviceName: a, selector: {matchLabels: {app: a}}, volumeClaimTemplates: [{metadata: {name: data}}]`
		old       = `template: {metadata: {labels: {app: a}}}`
		next      = `template: {metadata: {labels: {app: a, more: b}}}`
	)
	applied := statefulSetOf(t, `spec: {`+immutable+`, `+old+`}`)
	live := statefulSetOf(t, `spec: {podManagementPolicy: OrderedReady, `+immutable+`, `+old+`}`)
	for desired, template := range map[string]string{
		`serviceName: b, ` + next:                                                 next,
		`volumeClaimTemplates: [{metadata: {name: logs}}], ` + next:               old,
		`selector: {matchLabels: {b: b}}, template: {metadata: {labels: {b: b}}}`: old,
	} {
		got := statefulSetOf(t, `spec: {replicas: 3, `+desired+`}`)
		fits := KeepImmutable(got, live, applied)
		if want := statefulSetOf(t, `spec: {replicas: 3, `+immutable+`, `+template+`}`); fits != (template == next) || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %t", desired, got, fits)
		}
	}
}
