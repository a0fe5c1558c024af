package manifest_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// asKubectl converts a document with the libraries that kubectl uses.
func asKubectl(t *testing.T, text string) map[string]any {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	var content map[string]any
	if err := json.Unmarshal(data, &content); err != nil {
		t.Fatal(err)
	}
	return content
}

func TestValuesAreWhatKubectlSends(t *testing.T) {
	values := strings.Fields(`yes No ON off y N true False yEs "yes" 'on' ~ null Null
		0 -0 +1 0644 0o644 089 0x1F 0b11 -0b11 1_000 1.0 1.10 -.5 5. 1e3 1e-3 1e21 1e999 12:30 1.2.3 100m 1Gi
		9007199254740993 9223372036854775807 9223372036854775808 -9223372036854775808 123456789012345678901234
		2025-01-02 2025-01-02T03:04:05Z = << [] {}`)
	values = append(values, "", "!!str 1", "!!str yes", "!!int '1'", "!!float 1", "!!bool yes", "!!binary aGk=",
		"|\n  yes", ">-\n  a\n  b", "|+\n  a\n\n", "{80: a, on: b, 1.5: c, 0x10: d, 2025-01-02: e, '<<': f}",
		"\n  a: &a {p: 1, q: 2}\n  b: &b {<<: *a, q: 3}\n  c: {<<: [*b, {p: 4, r: 5}], s: *a}\n  d: {p: 1, <<: *a}",
		"\n  a: &k name\n  *k : b")
	for _, value := range values {
		t.Run(value, func(t *testing.T) {
			text := configMap("a") + "value: " + value + "\n"
			wantEqual(t, contents(t, text)[0], asKubectl(t, text))
		})
	}
}

func TestJSONNumbersKeepTheirPrecision(t *testing.T) {
	got := contents(t, `{"v": [9007199254740993, 1.5, 1e3, 1e30, "yes", true, null], `+jsonB[1:])
	wantEqual(t, got[0]["v"], []any{int64(9007199254740993), 1.5, int64(1000), 1e30, "yes", true, nil})
}

func TestAliasesDoNotShareMemory(t *testing.T) {
	got := contents(t, configMap("a")+"p: &p {k: v}\nq: *p\n")[0]
	got["p"].(map[string]any)["k"] = "changed"
	wantEqual(t, got["q"], map[string]any{"k": "v"})
}

func TestUnquotedLabelAndAnnotationValuesKeepTheirText(t *testing.T) {
	got := contents(t, `
apiVersion: batch/v1
kind: CronJob
replicas: &number 010
metadata:
  name: a
  labels: &labels {app: web, version: 1.10, canary: yes, mode: *number, sha: 12e45, on: True, empty: }
  annotations: {<<: *labels, reconcilekit.io/wave: -5}
spec:
  jobTemplate:
    spec:
      selector: {matchLabels: *labels}
      template:
        metadata: {creationTimestamp: null, labels: *labels, annotations: {port: 9090}}
        spec: {nodeSelector: {gpu: true}}
`)[0]
	const labels = `app: web, version: "1.10", canary: "yes", mode: "010", sha: "12e45", "on": "True", empty: ""`
	wantEqual(t, got, asKubectl(t, strings.ReplaceAll(`
apiVersion: batch/v1
kind: CronJob
replicas: 8
metadata:
  name: a
  labels: {LABELS}
  annotations: {LABELS, reconcilekit.io/wave: "-5"}
spec:
  jobTemplate:
    spec:
      selector: {matchLabels: {LABELS}}
      template:
        metadata: {labels: {LABELS}, annotations: {port: "9090"}}
        spec: {nodeSelector: {gpu: "true"}}
`, "LABELS", labels)))

	got = contents(t, `{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a", "labels": {"v": 1.10}}, "spec": {"selector": {"v": 1.10}}}`)[0]
	wantEqual(t, got["metadata"], map[string]any{"name": "a", "labels": map[string]any{"v": "1.10"}})
	wantEqual(t, got["spec"], map[string]any{"selector": map[string]any{"v": "1.10"}})
}

func TestLabelThatCannotBeTextIsRefusedWithItsKey(t *testing.T) {
	objects, err := read(configMap("a") + "  annotations:\n    ok: 1\n    ports: [80]\n")
	wantRefusal(t, objects, err, "in.yaml:7: ", `"ports" must be a string`)
	objects, err = read(configMap("a") + "  labels: [app=web]\n")
	wantRefusal(t, objects, err, "in.yaml:5: ", "metadata.labels must be a mapping")
}

func TestSchemaFieldsNamedLikeLabelsKeepTheirTypes(t *testing.T) {
	const text = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: a}
spec:
  properties:
    matchLabels: {nullable: true}
    template: {default: {metadata: {labels: {size: 1}}}}
`
	wantEqual(t, contents(t, text)[0], asKubectl(t, text))
}
