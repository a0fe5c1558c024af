package state

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// snapshot reads objects in which "#" stands for the run's number.
func snapshot(t *testing.T, run int, objs ...string) Snapshot {
	t.Helper()
	s := Snapshot{Namespace: fmt.Sprintf("run%d", run)}
	for _, text := range objs {
		text = strings.NewReplacer("UID", "0000000#-0000-0000-0000-00000000000").Replace(text)
		obj := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, "#", fmt.Sprint(run))), &obj.Object); err != nil {
			t.Fatal(err)
		}
		s.Objects = append(s.Objects, obj)
	}
	return s
}

func TestDiff(t *testing.T) {
	const a = `kind: A, metadata: {name: a, namespace: "run#", uid: "UID1", generation: #}`
	for name, c := range map[string]struct{ usual, got, want []string }{
		"times, UIDs, generations and the namespace are set aside": {
			usual: []string{`{` + a + `, at: "since 2020-01-0#T00:00:00Z", host: "a.run#", self: "UID1", status: {observedGeneration: #}}`},
		},
		"a generated value may be any, but must be there": {
			usual: []string{`{` + a + `, data: {token: "t#", key: "k#", user: ann}}`},
			got:   []string{`{` + a + `, data: {token: other, user: bob}}`},
			want:  []string{"A a: data.key is unset, want <generated>", `A a: data.user is "bob", want "ann"`},
		},
		"generated keys are set aside": {usual: []string{`{` + a + `, data: {"key#": x}}`}},
		"a reference to an object that is gone shows": {
			usual: []string{`{` + a + `, owner: "UID1"}`},
			got:   []string{`{` + a + `, owner: "UID2"}`},
			want:  []string{`A a: owner is "<UID>", want "<UID of A a>"`},
		},
		"an old observedGeneration shows": {
			usual: []string{`{` + a + `, status: {observedGeneration: #}}`},
			got:   []string{`{` + a + `, status: {observedGeneration: 1}}`},
			want:  []string{"A a: status.observedGeneration is <an earlier generation>, want <the current generation>"},
		},
		"conditions go by type, and a missing one is one difference": {
			usual: []string{`{` + a + `, status: {conditions: [{type: P, status: up}, {type: Q, status: up}]}}`},
			got:   []string{`{` + a + `, status: {conditions: [{type: Q, status: up}]}}`},
			want:  []string{"A a: status.conditions[P] is missing"},
		},
		"generated names are matched by content": {
			usual: []string{`{kind: B, metadata: {name: b-x#}, v: 1}`, `{kind: B, metadata: {name: b-y#}, v: 2}`, `{` + a + `, child: b-x#}`},
			got:   []string{`{kind: B, metadata: {name: b-p}, v: 2}`, `{kind: B, metadata: {name: b-q}, v: 1}`, `{` + a + `, child: b-q}`},
		},
		"objects are counted": {
			usual: []string{`{kind: B, metadata: {name: b-#}}`, `{kind: B, metadata: {name: b-fixed}}`},
			got:   []string{`{kind: B, metadata: {name: b-p}}`, `{kind: B, metadata: {name: b-q}}`, `{` + a + `}`},
			want:  []string{"A a exists, and should not", "B b-* exists 2 times, want 1", "B b-fixed is missing"},
		},
		"a Secret's values are not shown": {
			usual: []string{`{kind: Secret, metadata: {name: s, annotations: {copy: one}}, data: {p: one, q: one}}`},
			got:   []string{`{kind: Secret, metadata: {name: s, annotations: {copy: two}}, data: {p: two}}`},
			want:  []string{"Secret s: data.p has another value", "Secret s: data.q is unset, want set", "Secret s: metadata.annotations.copy has another value"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.got == nil {
				c.got = c.usual
			}
			first := snapshot(t, 1, c.usual...)
			oracle := Learn([]Snapshot{first}, []Snapshot{snapshot(t, 2, c.usual...)})
			var got []string
			for _, d := range oracle.Diff(first, snapshot(t, 3, c.got...)) {
				got = append(got, d.String())
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
