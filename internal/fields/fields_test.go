package fields_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func spec(text string) map[string]any { return rig.YAML(`{spec: %s}`, text).Object }

// live returns an object with that spec, in which "us" has applied the fields in ours, and "them" has updated those in theirs.
func live(text, ours, theirs string) map[string]any {
	inSpec := func(set string) string {
		if set == none {
			return `{}`
		}
		return `{"f:spec": ` + set + `}`
	}
	return rig.YAML(`{spec: %s, metadata: {managedFields: [{manager: us, operation: Apply, fieldsV1: %s},
  {manager: them, operation: Update, fieldsV1: %s}]}}`, text, inSpec(ours), inSpec(theirs)).Object
}

const (
	a     = `{"f:a": {}}`
	b     = `{"f:b": {}}`
	ab    = `{"f:a": {}, "f:b": {}}`
	none  = ``
	items = `{'k:{"name":"p"}': {".": {}, "f:name": {}}, 'k:{"name":"q"}': {".": {}, "f:name": {}}}`
)

func TestCompare(t *testing.T) {
	const same, drifted, changed = "same", "drifted", "changed while we own it"
	h := body.NewHasher()
	for name, c := range map[string]struct{ want, live, ours, verdict string }{
		"equal":                   {`{a: 1}`, `{a: 1}`, a, same},
		"another's field":         {`{a: 1}`, `{a: 1, b: 2}`, a, same},
		"an omitted zero":         {`{a: false, b: ""}`, `{}`, ab, same},
		"another value":           {`{a: 1}`, `{a: 2}`, a, changed},
		"another type":            {`{a: 1}`, `{a: "1"}`, a, changed},
		"taken by another":        {`{a: 1, b: 1}`, `{a: 2, b: 1}`, b, drifted},
		"never applied":           {`{a: 1}`, `{a: 1}`, none, drifted},
		"a field that must go":    {`{a: 1}`, `{a: 1, b: 2}`, ab, drifted},
		"an equal quantity":       {`{limits: {a: 1000m, b: 1}}`, `{limits: {a: "1", b: "1"}}`, `{"f:limits": ` + ab + `}`, same},
		"another quantity":        {`{limits: {a: 100m}}`, `{limits: {a: "1"}}`, `{"f:limits": ` + a + `}`, changed},
		"no quantity":             {`{a: 1000m}`, `{a: "1"}`, a, changed},
		"defaults in an atom":     {`{a: [{k: 1}]}`, `{a: [{k: 1, d: 2}]}`, a, same},
		"a longer atomic list":    {`[1]`, `[1, 2]`, `{}`, changed},
		"another's item":          {`[{name: p}, {name: q}]`, `[{name: p}, {name: r}, {name: q}]`, items, same},
		"reordered items":         {`[{name: p}, {name: q}]`, `[{name: q}, {name: p}]`, items, drifted},
		"an item that must go":    {`[{name: p}]`, `[{name: p}, {name: q}]`, items, drifted},
		"a defaulted key":         {`[{port: 80}]`, `[{port: 80, protocol: TCP}]`, `{'k:{"port":80,"protocol":"TCP"}': {".": {}, "f:port": {}}}`, same},
		"another's item in a set": {`[p]`, `[q, p]`, `{'v:"p"': {}}`, same},
		"a new item in a set":     {`[p, q]`, `[p]`, `{'v:"p"': {}}`, drifted},
	} {
		got := same
		if drift := fields.Compare(h, spec(c.want), live(c.live, c.ours, none), "us"); drift.Owned {
			got = changed
		} else if drift.Sum != 0 {
			got = drifted
		}
		if got != c.verdict {
			t.Errorf("%s: got %q, want %q", name, got, c.verdict)
		}
	}

	sum := func(text string) uint64 {
		return fields.Compare(h, spec(`{a: 1, b: 1}`), live(text, ab, none), "us").Sum
	}
	if first := sum(`{a: 2, b: 3}`); first != sum(`{a: 2, b: 3, c: 4}`) || first == sum(`{a: 3, b: 2}`) {
		t.Error("the sum must depend on the differences and on nothing else")
	}
}

func TestLeave(t *testing.T) {
	const item = `{'k:{"name":"p"}': {"f:a": {}}}`
	for name, c := range map[string]struct {
		path, want string
		live       map[string]any
		sent       string
	}{
		"no live object":        {"spec.a", `{a: 1, b: 1}`, nil, `{b: 1}`},
		"theirs is omitted":     {"spec.a", `{a: 1, b: 1}`, live(`{a: 5, b: 1}`, b, a), `{b: 1}`},
		"ours stays as it is":   {"spec.a", `{a: 1}`, live(`{a: 5}`, a, none), `{a: 5}`},
		"even if not desired":   {"spec.a", `{}`, live(`{a: 5}`, a, none), `{a: 5}`},
		"inside their atom":     {"spec.a.k", `{a: {k: 1, j: 1}}`, live(`{a: {k: 5, j: 5}}`, none, a), `{a: {k: 5, j: 1}}`},
		"only our part":         {"spec", `{a: 1}`, live(`{a: 5, b: 5}`, a, b), `{a: 5}`},
		"chosen items":          {"spec[port=80].a", `[{port: 80, a: 1}, {port: 81, a: 1}]`, nil, `[{port: 80}, {port: 81, a: 1}]`},
		"items match by name":   {"spec[*].a", `[{name: p, a: 1}, {name: q, a: 1}]`, live(`[{name: q, a: 6}, {name: p, a: 5}]`, item, none), `[{name: p, a: 5}, {name: q}]`},
		"a new item gets it":    {"spec[*].a", `[{name: q, a: 1}]`, live(`[{name: p, a: 5}]`, item, none), `[{name: q, a: 1}]`},
		"a path through a leaf": {"spec.a.b[*].c", `{a: 1}`, live(`{a: 5}`, a, none), `{a: 1}`},
	} {
		paths, err := fields.ParsePaths(c.path)
		rig.Must(t, err)
		got, before := spec(c.want), fmt.Sprint(c.live)
		fields.Leave(paths, got, c.live, "us")
		if !reflect.DeepEqual(got, spec(c.sent)) || fmt.Sprint(c.live) != before {
			t.Errorf("%s: got %v, want %s, with the live object unchanged", name, got, c.sent)
		}
	}
}

func TestApplied(t *testing.T) {
	obj := live(`{a: 1, b: 2}`, a, b)
	for manager, want := range map[string]string{"us": "map[spec:map[a:1]]", "them": "map[]"} {
		if got := fmt.Sprint(fields.Applied(obj, manager)); got != want {
			t.Errorf("%s: got %s, want %s", manager, got, want)
		}
	}
}

func TestDiff(t *testing.T) {
	secret := func(path string) bool { return strings.HasPrefix(path, "spec.key") }
	for _, c := range [][3]string{
		{`{a: [1]}`, `{a: [1]}`, ``},
		{`{c: 1, b: 1}`, `{b: "<2>", a: {k: true}}`, `+ spec.a.k: true; ~ spec.b: 1 -> "<2>"; - spec.c: 1`},
		{`[{a: 1}, {a: 2}]`, `[{a: 1}, {a: 3}]`, `~ spec[1].a: 2 -> 3`},
		{`[1]`, `[1, 2]`, `~ spec: [1] -> [1,2]`},
		{`{}`, `{a.b/c: {}}`, `+ spec["a.b/c"]: {}`},
		{`{key: {a: p, b: p}}`, `{key: {a: q, c: q}}`, `~ spec.key.a: *** -> ***; - spec.key.b: ***; + spec.key.c: ***`},
		{`null`, strings.Repeat("x", 300), `+ spec: "` + strings.Repeat("x", 196) + "..."},
	} {
		if got := strings.Join(fields.Diff(spec(c[0]), spec(c[1]), secret), "; "); got != c[2] {
			t.Errorf("got %s, want %s", got, c[2])
		}
	}

	many := map[string]any{}
	for i := range 250 {
		many[fmt.Sprint(i)] = true
	}
	if lines := fields.Diff(nil, many, secret); len(lines) != 201 || lines[200] != "and 50 more fields" {
		t.Errorf("got %d lines, ending in %q", len(lines), lines[len(lines)-1])
	}
}
