package state

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func printed(all []Difference) []string {
	var lines []string
	for _, d := range all {
		line := d.String()
		if d.Note {
			line = "note: " + line
		}
		lines = append(lines, line)
	}
	return lines
}

func TestUnapplied(t *testing.T) {
	child := func(kind, name, rest string) []string {
		return []string{`{kind: ` + kind + `, metadata: {name: ` + name + `}, ` + rest + `}`}
	}
	a := func(rest string) []string { return child("A", "a", rest) }
	for name, c := range map[string]struct{ earlier, fresh, updated, want []string }{
		"a value of an earlier spec":     {a(`v: 1`), a(`v: 2`), a(`v: 1`), []string{"A a: v is 1, want 2"}},
		"a key of an earlier spec":       {a(`v: 1, w: 1`), a(`v: 1`), a(`v: 1, w: 1`), []string{"A a: w is 1, want unset"}},
		"a field that an update wipes":   {a(`v: 1, w: 1`), a(`v: 2, w: 1`), a(`v: 2`), []string{"A a: w is unset, want 1"}},
		"a mix of two specs":             {a(`v: p`), a(`v: q`), a(`v: pq`), []string{`A a: v is "pq", want "q"`}},
		"a value that only updates have": {a(`v: new`), a(`v: new`), a(`v: joins`), []string{`note: A a: v is "joins", want "new"`}},
		"a stamp that only updates have": {a(`v: 1`), a(`v: 1`), a(`v: 1, spec: {template: {metadata: {annotations: {at: x}}}}`), nil},
		"an annotation that is emptied":  {a(`t: {metadata: {annotations: {k: x}}}`), a(`t: {}`), a(`t: {metadata: {annotations: {k: ""}}}`), nil},
		"items in another order":         {a(`l: [{k: q}]`), a(`l: [{k: p}, {k: q}]`), a(`l: [{k: q}, {k: p}]`), nil},
		"values in the wrong items": {a(`l: [{k: p, v: 1}, {k: q, v: 2}]`), a(`l: [{k: p, v: 2}, {k: q, v: 1}]`), a(`l: [{k: p, v: 1}, {k: q, v: 2}]`),
			[]string{"A a: l[0].v is 1, want 2", "A a: l[1].v is 2, want 1"}},
		"a status that stays behind":  {a(`status: {v: 1}`), a(`status: {v: 2}`), a(`status: {v: 1}`), []string{"note: A a: status.v is 1, want 2"}},
		"a status that tells history": {a(`status: {v: 1}`), a(`status: {v: 2}`), a(`status: {v: 2, before: 1}`), nil},
		"the parent's own records":    {child("P", "p", `v: 1`), child("P", "p", `v: 2`), child("P", "p", `v: 1`), nil},
		"a child of an earlier spec":  {a(`v: 1`), nil, a(`v: 1`), []string{"A a exists, and should not"}},
		"a child that is never made":  {nil, a(`v: 1`), nil, []string{"A a is missing"}},
		"a child that updates make":   {nil, nil, a(`v: 1`), []string{"note: A a exists, and should not"}},
		"a claim":                     {child(ClaimKind, "c", `v: 1`), nil, child(ClaimKind, "c", `v: 1`), nil},
		"a Job that ran once":         {child("Job", "j1", `v: 1`), child("Job", "j2", `v: 1`), child("Job", "j1", `v: 1`), nil},
		"a generated Secret":          {child("Secret", "s", `data: {p: "x#"}`), nil, child("Secret", "s", `data: {p: "x#"}`), nil},
		"another Secret":              {child("Secret", "s", `data: {p: x}`), nil, child("Secret", "s", `data: {p: x}`), []string{"Secret s exists, and should not"}},
	} {
		t.Run(name, func(t *testing.T) {
			updated := snapshot(t, 1, c.updated...)
			oracle := Learn([]Snapshot{updated}, []Snapshot{snapshot(t, 2, c.updated...)})
			got := printed(oracle.Unapplied(snapshot(t, 3, c.fresh...), updated, []Snapshot{snapshot(t, 4, c.earlier...)}, ID{"P", "p"}))
			if !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestHarm(t *testing.T) {
	claim := func(uid string) string { return `{kind: PersistentVolumeClaim, metadata: {name: c, uid: ` + uid + `}}` }
	secret := func(value string) string { return `{kind: Secret, metadata: {name: s}, data: {p: "` + value + `#"}}` }
	config := func(value string) string { return `{kind: ConfigMap, metadata: {name: m}, data: {v: ` + value + `}}` }
	pod := func(uid string) string {
		return `{kind: Pod, metadata: {name: p, uid: ` + uid + `}, spec: {volumes: [{configMap: {name: m}}]}}`
	}
	type objs = []string
	for name, c := range map[string]struct{ before, usual, got, want objs }{
		"a claim that is made again":  {objs{claim("a")}, objs{claim("a")}, objs{claim("b")}, objs{"PersistentVolumeClaim c was deleted, and its data is lost"}},
		"a claim that is meant to go": {objs{claim("a")}, nil, nil, nil},
		"another password":            {objs{secret("a")}, objs{secret("a")}, objs{secret("b")}, objs{"Secret s: data.p was generated, and that value is lost"}},
		"a value that is reissued":    {objs{secret("a")}, objs{secret("b")}, objs{secret("c")}, nil},
		"a lost restart": {objs{config("a"), pod("a")}, objs{config("b"), pod("b")}, objs{config("b"), pod("a")},
			objs{"Pod p was not restarted, and runs with the earlier data of ConfigMap m"}},
		"a Pod that reloads":        {objs{config("a"), pod("a")}, objs{config("b"), pod("a")}, objs{config("b"), pod("a")}, nil},
		"a restart that is not due": {objs{config("a"), pod("a")}, objs{config("a"), pod("b")}, objs{config("a"), pod("a")}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			usual := Span{snapshot(t, 1, c.before...), snapshot(t, 1, c.usual...)}
			oracle := Learn([]Snapshot{usual.Before, usual.After}, []Snapshot{snapshot(t, 2, c.before...), snapshot(t, 2, c.usual...)})
			if got := printed(oracle.Harm(usual, Span{snapshot(t, 3, c.before...), snapshot(t, 3, c.got...)})); !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestUndeletedClaims(t *testing.T) {
	claims := Snapshot{Namespace: "run", Replicas: snapshot(t, 1, `{kind: PersistentVolumeClaim, metadata: {name: c}}`).Objects}
	none := Snapshot{Namespace: "run"}
	if got := new(Oracle).UndeletedClaims(Span{claims, none}, claims); len(got) != 1 {
		t.Errorf("got %q, want the claim", got)
	}
	if got := new(Oracle).UndeletedClaims(Span{claims, claims}, claims); len(got) != 0 {
		t.Errorf("got %q for a claim that is kept", got)
	}
}

func object(t *testing.T, text string) *unstructured.Unstructured {
	return snapshot(t, 1, text).Objects[0]
}

func TestAdmits(t *testing.T) {
	for status, want := range map[string]bool{
		`{}`:                         false,
		`{phase: Running}`:           false,
		`{phase: Failed}`:            true,
		`{lastError: boom}`:          true,
		`{note: "because: no luck"}`: true,
		`{conditions: [{type: Ready, status: "False", reason: TooSmall}]}`:                        true,
		`{conditions: [{type: Ready, status: "False", reason: TooSmall, observedGeneration: 1}]}`: false,
		`{conditions: [{type: Ready, status: "False", reason: Progressing}]}`:                     false,
		`{conditions: [{type: Ready, status: "True", reason: NoErrors}]}`:                         false,
		`{conditions: [{type: Degraded, status: "True"}]}`:                                        true,
		`{conditions: [{type: Degraded, status: "False", reason: NoErrors}]}`:                     false,
		`{conditions: [{type: Suspended, status: "False"}]}`:                                      false,
	} {
		if got := Admits(object(t, `{metadata: {generation: 2}, status: `+status+`}`), "no luck"); got != want {
			t.Errorf("%s: got %t, want %t", status, got, want)
		}
	}
}

func TestPaused(t *testing.T) {
	for text, want := range map[string]bool{
		`{spec: {paused: true}}`: true, `{spec: {paused: false}}`: false, `{spec: {managementState: Unmanaged}}`: true,
		`{metadata: {annotations: {x.io/pause: "true"}}}`: true, `{spec: {image: "pause:3"}}`: false, `{status: {paused: true}}`: false,
	} {
		if got := Paused(object(t, text)); got != want {
			t.Errorf("%s: got %t, want %t", text, got, want)
		}
	}
}

func TestSameButForTimes(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{`at: "2020-01-01T00:00:01Z"`, `at: "2020-01-01T00:00:02Z"`, true},
		{`at: "Wed, 01 Jan 2020 00:00:01 UTC"`, `at: "Wed, 01 Jan 2020 00:00:02 UTC"`, true},
		{`at: 1577836801`, `at: 1577836802`, true},
		{`at: "1577836801000000001"`, `at: "1577836801000000002"`, true},
		{`size: 1073741824`, `size: 2147483648`, false},
		{`password: "UID1"`, `password: "UID2"`, false},
	} {
		const meta = `metadata: {creationTimestamp: "2020-01-01T00:00:00Z"}, `
		a, b := object(t, `{`+meta+c.a+`}`), object(t, `{`+meta+c.b+`}`)
		if got := SameButForTimes(a, b); got != c.want {
			t.Errorf("%s and %s: got %t, want %t", c.a, c.b, got, c.want)
		}
		b.SetGeneration(2)
		if SameButForTimes(a, b) {
			t.Errorf("%s: a new generation makes no difference", c.b)
		}
	}
}

func TestUntouched(t *testing.T) {
	schema := object(t, `{properties: {a: {}, b: {properties: {c: {}, d: {}}}, e: {properties: {f: {}}}}}`).Object
	got := Untouched("spec", schema, []any{object(t, `{a: 1}`).Object, object(t, `{a: 1, b: {c: 1}}`).Object})
	if want := []string{"spec.a", "spec.b.d", "spec.e"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
