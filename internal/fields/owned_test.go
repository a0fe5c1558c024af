package fields

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

func TestTreeOfReadsWhatTheServerWrites(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	steps := []any{"a", "b", ".", "f:a", value.NewValueInterface("x"), value.NewValueInterface(int64(1)),
		fieldpath.KeyByFields("name", "p"), fieldpath.KeyByFields("port", int64(80), "protocol", "TCP")}
	for range 500 {
		want := fieldpath.NewSet()
		for range 1 + random.IntN(20) {
			path := make([]any, 1+random.IntN(4))
			for i := range path {
				path[i] = steps[random.IntN(len(steps))]
			}
			want.Insert(fieldpath.MakePathOrDie(path...))
		}
		var stored map[string]any
		data, err := want.ToJSON()
		if err != nil || json.Unmarshal(data, &stored) != nil {
			t.Fatalf("encoding %v: %v", want, err)
		}
		stored["z:from a later version"] = map[string]any{}
		got := fieldpath.NewSet()
		collect(got, nil, treeOf(map[string]any{"fieldsV1": stored}))
		if !got.Equals(want.Leaves()) {
			t.Fatalf("%s: got %v", data, got)
		}
	}
}

// collect adds the paths of the leaves.
func collect(all *fieldpath.Set, path fieldpath.Path, at tree) {
	if at.leaf() {
		all.Insert(path)
	}
	for name := range at.fieldNames {
		collect(all, append(path.Copy(), fieldpath.FieldNameElement(name)), at.field(name))
	}
	for _, e := range at.elements() {
		step := fieldpath.ValueElement(value.NewValueInterface(e.id))
		if key, keyed := e.id.(map[string]any); keyed {
			var pairs []any
			for name, field := range key {
				pairs = append(pairs, name, field)
			}
			step = fieldpath.KeyElementByFields(pairs...)
		}
		collect(all, append(path.Copy(), step), e.node)
	}
}
