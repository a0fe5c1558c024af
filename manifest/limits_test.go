package manifest_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/reconcilekit/reconcilekit/manifest"
)

type endless struct{}

func (endless) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestEndlessInputIsRefused(t *testing.T) {
	objects, err := manifest.Read(endless{}, "zero")
	wantRefusal(t, objects, err, "zero: ", "limit of 64 MiB")
}

func TestInputPastALimitIsRefused(t *testing.T) {
	nest := func(levels int, inner string) string {
		return strings.Repeat("[", levels) + inner + strings.Repeat("]", levels)
	}
	bomb, mergeBomb := "a0: &a0 [x]\n", "a0: &a0 {k: v}\n"
	for i := 1; i < 100; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		mergeBomb += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i, i-1)
	}
	for name, c := range map[string]struct{ text, cause string }{
		"alias bomb":      {bomb, "aliases expand"},
		"merge bomb":      {mergeBomb, "aliases expand"},
		"long alias":      {"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 65) + "]", "aliases expand"},
		"deep YAML":       {nest(257, ""), "256 levels"},
		"very deep YAML":  {nest(100_000, ""), "256 levels"},
		"deep JSON":       {`{"a":` + nest(100_000, "") + "}", "256 levels"},
		"deep by aliases": {"a: &a " + nest(200, "") + "\nb: " + nest(200, "*a"), "256 levels"},
		"dense":           {"[" + strings.Repeat("0,", 3_000_000) + "]", "separators"},
		"many documents":  {strings.Repeat("{}", 100_001), "100000 documents"},
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := read(c.text)
			wantRefusal(t, objects, err, "in.yaml:", c.cause)
		})
	}
	objects, err := read(configMap("a") + "a: " + nest(255, ""))
	wantNames(t, objects, err, "a")
}

func TestLimitsCoverAllFilesOfACall(t *testing.T) {
	half := &fstest.MapFile{Data: []byte("#" + strings.Repeat(",", 2_000_000))}
	objects, err := manifest.ReadFS(fstest.MapFS{"a.yaml": half, "b.yaml": half})
	wantRefusal(t, objects, err, "b.yaml: ", "separators")
}

// crds returns about 100 kB for each CRD.
func crds(count int) string {
	var b strings.Builder
	for i := range count {
		fmt.Fprintf(&b, "---\napiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: k%d.x.io\nspec:\n  properties:\n", i)
		for j := range 1000 {
			fmt.Fprintf(&b, "    field%d:\n      description: How many to run, if any, at one time.\n      minimum: 1\n      type: integer\n", j)
		}
	}
	return b.String()
}

func TestTenMegabytesOfCRDsAreRead(t *testing.T) {
	got := contents(t, crds(100))
	wantEqual(t, len(got), 100)
	wantEqual(t, len(got[99]["spec"].(map[string]any)["properties"].(map[string]any)), 1000)
}

func BenchmarkTenMegabytesOfCRDs(b *testing.B) {
	text := crds(100)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if _, err := read(text); err != nil {
			b.Fatal(err)
		}
	}
}
