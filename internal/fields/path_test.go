package fields

import (
	"reflect"
	"strconv"
	"strings"
	"testing"
)

// written gives each key in its quoted form.
func written(paths []Path) string {
	var all []string
	for _, path := range paths {
		text := ""
		for _, s := range path {
			switch {
			case !s.list:
				text += "[" + strconv.Quote(s.key) + "]"
			case s.key == "":
				text += "[*]"
			default:
				text += "[" + s.key + "=" + s.value + "]"
			}
			for key := range strings.SplitAfterSeq(s.except, "]") {
				if key != "" {
					text += "[!" + key
				}
			}
		}
		all = append(all, text)
	}
	return strings.Join(all, ",")
}

var (
	goodPaths = map[string]string{
		" ":                            "",
		".spec.replicas":               `["spec"]["replicas"]`,
		" a ,\n b.c, ":                 `["a"],["b"]["c"]`,
		"data[!host][!ca.crt], type":   `["data"][!host][!ca.crt],["type"]`,
		"a[*].b[name=x,y.z].c":         `["a"][*]["b"][name=x,y.z]["c"]`,
		`metadata.labels["a.b/c,\"]"]`: `["metadata"]["labels"]["a.b/c,\"]"]`,
	}
	badPaths = map[string]string{
		"a..b": "field name", "a.": "field name", "a,,b": "field name", "/spec/replicas": "field name", "a.*.b": "field name", "a b": "unexpected",
		"a[0].b": "expected [*]", "a[k=].b": "expected [*]", "a[*": "expected [*]", `a["b`: "quoted key", `a["b"`: "quoted key",
		"a[*]": "begin and end", "[*].a": "begin and end", "kind": "identity", "metadata": "identity", `a,metadata["name"]`: "identity",
	}
)

func TestParsePaths(t *testing.T) {
	for text, want := range goodPaths {
		if paths, err := ParsePaths(text); err != nil || written(paths) != want {
			t.Errorf("%q: got %s, %v; want %s", text, written(paths), err, want)
		}
	}
	for text, want := range badPaths {
		if paths, err := ParsePaths(text); err == nil || paths != nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %s, %v; want an error with %q", text, written(paths), err, want)
		}
	}
}

func FuzzParsePaths(f *testing.F) {
	for _, seeds := range []map[string]string{goodPaths, badPaths} {
		for text := range seeds {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		paths, err := ParsePaths(text)
		if err != nil {
			return
		}
		if again, err := ParsePaths(written(paths)); err != nil || !reflect.DeepEqual(again, paths) {
			t.Fatalf("%q gave %s, and that gave %s, %v", text, written(paths), written(again), err)
		}
		build := func() map[string]any {
			return map[string]any{"kind": "K", "metadata": map[string]any{"name": "n"}, "a": []any{nil, "x", []any{}, map[string]any{"name": []any{}, "b": "c"}}}
		}
		for _, live := range []map[string]any{nil, build()} {
			want := build()
			Leave(paths, want, live, "us")
			if want["kind"] != "K" || !reflect.DeepEqual(want["metadata"], build()["metadata"]) {
				t.Fatalf("%q took the identity from %v", text, want)
			}
		}
	})
}
