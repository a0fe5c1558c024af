package manifest_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/reconcilekit/reconcilekit/manifest"
)

const (
	yamlA = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    é/😀\n    ---\n"
	yamlB = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\n"
	clean = yamlA + "---\n" + yamlB
	restA = `"metadata": {"name": "a"}, "data": {"text": "\u00e9\/\ud83d\ude00\n---\n"}}`
	restB = `"metadata": {"name": "b"}}`
	jsonA = `{"apiVersion": "v1", "kind": "ConfigMap", ` + restA
	jsonB = `{"apiVersion": "v1", "kind": "ConfigMap", ` + restB
)

func item(text string) string {
	return "- " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n  ") + "\n"
}

func list(items ...string) string {
	return "apiVersion: v1\nkind: List\nmetadata: {resourceVersion: ''}\nitems:\n" + strings.Join(items, "")
}

var savedForms = map[string]string{
	"clean":               clean,
	"BOM":                 "\ufeff" + clean,
	"BOM in each part":    "\ufeff" + yamlA + "\ufeff---\n\ufeff" + yamlB,
	"UTF-16LE":            inUTF16(binary.LittleEndian, "\ufeff"+strings.ReplaceAll(clean, "\n", "\r\n")),
	"UTF-16BE":            inUTF16(binary.BigEndian, "\ufeff"+clean),
	"CRLF":                strings.ReplaceAll(clean, "\n", "\r\n"),
	"CR":                  strings.ReplaceAll(clean, "\n", "\r"),
	"no final newline":    strings.TrimSuffix(clean, "\n"),
	"comment after ---":   "--- # a\n" + yamlA + "---# b\n" + yamlB,
	"object after ---":    yamlA + "--- {apiVersion: v1, kind: ConfigMap, metadata: {name: b}}\n",
	"tag after ---":       yamlA + "--- !!map\n" + yamlB,
	"document ends":       yamlA + "...\n" + yamlB + "...\n",
	"directives":          "%YAML 1.1\n---\n" + yamlA + "...\n%YAML 1.2\n---\n" + yamlB,
	"empty documents":     "---\n---\n" + yamlA + "---\n\t\n---\nnull\n---\n{}\n--- []\n---\n" + yamlB + "---",
	"helm template":       "---\n# Source: c/a.yaml\n" + yamlA + "---\n# Source: c/off.yaml\n\n---\n# Source: c/b.yaml\n" + yamlB + "  labels:\n  annotations:\n  namespace:\n",
	"List":                list(item(yamlA), item(yamlB)),
	"nested lists":        list(item(list(item(yamlA))), item(list()), item(yamlB)),
	"typed list":          `{"apiVersion": "v1", "kind": "ConfigMapList", "items": [{` + restA + `, {` + restB + `]}`,
	"YAML array":          item(yamlA) + item(yamlB),
	"JSON array":          "[\n\t" + jsonA + ",\n\t" + jsonB + "\n]\n",
	"JSON lines":          jsonA + "\n" + jsonB + "\n",
	"JSON with no gap":    "\n" + jsonA + jsonB,
	"JSON among YAML":     "# a\n" + jsonA + "\n---\n" + yamlB,
	"JSON with a comment": yamlA + "---\n" + jsonB + " # b\n",
	"JSON in UTF-16":      inUTF16(binary.LittleEndian, "\ufeff"+jsonA+jsonB),
	"kubectl get": list(item(yamlA), item(yamlB+`  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"kind":"ConfigMap"}
    deployment.kubernetes.io/revision: "3"
  creationTimestamp: "2025-01-02T03:04:05Z"
  deletionTimestamp: "2025-01-02T03:04:06Z"
  deletionGracePeriodSeconds: 0
  generation: 3
  managedFields:
  - {manager: kubectl, fieldsV1: {"f:data": {.: {}}}}
  ownerReferences:
  - {apiVersion: v1, kind: Pod, name: old, uid: 1f}
  resourceVersion: "42"
  selfLink: /api/v1/configmaps/b
  uid: 7c0e
status:
  phase: Ready
`)),
}

func TestSavedFormsGiveTheSameObjectsAsACleanFile(t *testing.T) {
	want := []map[string]any{
		{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "a"}, "data": map[string]any{"text": "é/😀\n---\n"}},
		{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "b"}},
	}
	for name, text := range savedForms {
		t.Run(name, func(t *testing.T) { wantEqual(t, contents(t, text), want) })
	}
}

func TestInputWithNoObjectsIsNotAnError(t *testing.T) {
	for _, text := range []string{"", "\ufeff", "# off\n", "---\n", "[]", "{}", list()} {
		objects, err := read(text)
		wantNames(t, objects, err, "")
	}
}

func TestAuthoredMetadataIsKept(t *testing.T) {
	got := contents(t, configMap("a")+"  finalizers: [x/z]\n  ownerReferences: [{uid: u}]\n  annotations: {k: v, deployment.kubernetes.io/revision: 1}\n")
	wantEqual(t, got[0]["metadata"], map[string]any{
		"name": "a", "finalizers": []any{"x/z"},
		"ownerReferences": []any{map[string]any{"uid": "u"}},
		"annotations":     map[string]any{"k": "v"},
	})
}

func TestCustomResourceNamedLikeAListStaysWhole(t *testing.T) {
	got := contents(t, "apiVersion: x.io/v1\nkind: AllowList\nmetadata: {name: a}\nitems: [{host: h}]\n")
	wantEqual(t, got[0]["items"], []any{map[string]any{"host": "h"}})
}

func TestSameNameInAnotherNamespaceOrGroupIsAnotherObject(t *testing.T) {
	a := configMap("a")
	objects, err := read(a + "---\n" + a + "  namespace: other\n---\n" + strings.Replace(a, "v1", "x.io/v1", 1))
	wantNames(t, objects, err, "a a a")
}

func TestOneBrokenDocumentGivesFileAndLineAndNoObjects(t *testing.T) {
	x := configMap("x")
	for name, c := range map[string]struct {
		text  string
		line  int
		cause string
	}{
		"bad indentation":      {x + "data:\n    a: b\n    c: d\n  e: f\ng: h\n", 7, "did not find expected key"},
		"colon in a value":     {x + "note: a: b\n", 5, "mapping values"},
		"tab":                  {x + "\tnamespace: z\n", 4, "tab character"},
		"open quote":           {x + "note: 'a\nmore: b\n", 5, "end of stream"},
		"open bracket":         {x + "note: [a, b\nmore: c\n", 4, "expected ','"},
		"stray text":           {"{kind: A}\nmore\n", 1, "invalid YAML"},
		"code fence":           {"```yaml\n" + x + "```\n", 1, "cannot start any token"},
		"no-break space":       {x + "a:\u00a0b\nc: d\n", 5, "could not find expected ':'"},
		"no-break indent":      {x + "\u00a0\u00a0namespace: z\n", 5, "no-break spaces"},
		"misspelt kind":        {strings.Replace(x, "ConfigMap", "ConfigMap.", 1), 1, "kind must"},
		"tool output":          {"Error: \n", 1, "no kind"},
		"a scalar":             {"hello\n", 1, "plain text"},
		"Latin-1":              {x + "note: caf\xe9\n", 5, "not UTF-8"},
		"colour codes":         {x + "note: \x1b[0m\n", 5, "control character"},
		"duplicate key":        {x + "data:\n  k: a\n  'k': b\n", 7, `duplicate key "k", first set on line 11`},
		"duplicate boolean":    {x + "data:\n  yes: a\n  on: b\n", 7, "duplicate key"},
		"duplicate JSON key":   {"{\"kind\": \"A\",\n\"kind\": \"B\"}\n", 2, `duplicate key "kind"`},
		"missing separator":    {x + x, 5, "is a --- missing"},
		"same object":          {configMap("first"), 1, `ConfigMap "first" is defined twice, first on line 1`},
		"same in two versions": {strings.Replace(configMap("first"), "v1", "v2", 1), 1, "defined twice"},
		"no kind":              {"apiVersion: v1\nmetadata: {name: x}\n", 1, "no kind"},
		"no apiVersion":        {"kind: Pod\nmetadata: {name: x}\n", 1, "no apiVersion"},
		"bad apiVersion":       {strings.Replace(x, "v1", "a/b/c", 1), 1, "apiVersion must"},
		"no name":              {"apiVersion: v1\nkind: Pod\n", 1, "no metadata.name"},
		"generateName":         {strings.Replace(x, "name", "generateName", 1), 1, "only a generateName"},
		"number as name":       {configMap("007"), 4, "name must be a string"},
		"boolean as namespace": {x + "  namespace: no\n", 5, "namespace must be a string"},
		"item with no kind":    {list(item(x), "- metadata: {name: z}\n"), 9, "no kind"},
		"list with no items":   {"apiVersion: v1\nkind: List\nitem: []\n", 1, "key items"},
		"template":             {configMap("{{ .Name }}"), 4, "render it first"},
		"unknown anchor":       {x + "a: b\nc: *d\ne: f\n", 1, "no anchor"},
		"alias to itself":      {x + "a: &a [*a]\n", 5, "contains it"},
		"merge after a key":    {x + "a: &a {k: 1}\nb:\n  k: 2\n  <<: *a\n", 8, "put it first"},
		"merge of a scalar":    {x + "<<: 1\n", 5, "needs a mapping"},
		"unknown tag":          {x + "a: !env HOME\n", 5, "tag"},
		"infinity":             {x + "a: .inf\n", 5, "no JSON form"},
		"null key":             {x + "~: a\n", 5, "key is null"},
		"kustomization":        {"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n", 1, "kustomize build"},
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := read(configMap("first") + "---\n" + c.text + "---\n" + configMap("last"))
			wantRefusal(t, objects, err, fmt.Sprintf("in.yaml:%d: ", 5+c.line), c.cause)
		})
	}
}

func TestBrokenJSONGivesItsLine(t *testing.T) {
	for _, broken := range []string{`"a": 1,}`, `"a": 1 // one` + "\n}", `"a": "b`, `"a": [`, `"a" 1}`, `"a": 1]`, `"a"}`} {
		objects, err := read(jsonA + "\n{\n" + broken)
		wantRefusal(t, objects, err, "in.yaml:3: ", "invalid JSON")
	}
	objects, err := read("{\n// note\n" + jsonA[1:])
	wantRefusal(t, objects, err, "in.yaml:2: ", "remove any comment")
	objects, err = read(jsonA + "\n}\n" + jsonB)
	wantRefusal(t, objects, err, "in.yaml:2: ", "invalid JSON")
}

func TestErrorsNeverQuoteASecretValue(t *testing.T) {
	const head = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData:\n  password: "
	texts := []string{`{"kind": "Secret", "stringData": {"password": hunter2}}`, "hunter2"}
	for _, value := range []string{
		"*hunter2", "!hunter2", "!hunter2!x y", "!!int hunter2", "!!bool hunter2", "!!binary hunter2", "!!float hunter2",
		"&hunter2 [*hunter2]", "@hunter2", `"hunter2`, `"\hunter2"`, "hunter2: x", "{hunter2: 1, hunter2: 2}",
		"{{hunter2}}", "|hunter2", "hunter2\xff", "hunter2\n  password: hunter2", "{hunter2: 1, <<: {hunter2: 2}}",
	} {
		texts = append(texts, head+value+"\n")
	}
	for _, text := range texts {
		if _, err := read(text); err == nil || strings.Contains(err.Error(), "unter") || strings.Contains(err.Error(), "'h'") {
			t.Errorf("%q: got %v, want an error without the value", text, err)
		}
	}
}

func TestFailedReadGivesNoObjects(t *testing.T) {
	objects, err := manifest.Read(io.MultiReader(strings.NewReader(clean), iotest.ErrReader(io.ErrClosedPipe)), "pipe")
	wantRefusal(t, objects, err, "pipe: ", "closed pipe")
	wantEqual(t, errors.Is(err, io.ErrClosedPipe), true)

	objects, err = manifest.Read(nil, "none")
	wantRefusal(t, objects, err, "none: ", "nil")
}
