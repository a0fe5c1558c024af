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
	steps := []any{"a", "b", ".", "f:a", 0, 10, 2, value.NewValueInterface("x"), value.NewValueInterface(int64(1)),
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
		if got := (*fieldpath.Set)(treeOf(map[string]any{"fieldsV1": stored})); got == nil || !got.Equals(want) {
			t.Fatalf("%s: got %v", data, got)
		}
	}
}
