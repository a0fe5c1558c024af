package fields_test

import (
	"reflect"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/fields"
)

func TestKeepOwnedTakesTheLiveValueOnlyOfWhatIsStillOurs(t *testing.T) {
	const keyed = `{"f:a": {'k:{"name":"p"}': {".": {}, "f:name": {}, "f:v": {}}, 'k:{"name":"q"}': {".": {}, "f:name": {}}}}`
	for name, c := range map[string]struct{ want, live, ours, sent string }{
		"rewritten":       {`{a: 1}`, `{a: 2}`, a, `{a: 2}`},
		"edited":          {`{a: 1, b: 1}`, `{a: 2, b: 2}`, a, `{a: 2, b: 1}`},
		"removed":         {`{a: 1, b: 1}`, `{a: 2}`, ab, `{a: 2, b: 1}`},
		"not desired":     {`{a: 1}`, `{a: 1, b: 2}`, ab, `{a: 1}`},
		"nothing is ours": {`{a: 1}`, `{a: 2}`, none, `{a: 1}`},
		"an atomic map":   {`{a: {x: 1}}`, `{a: {x: 2, z: 3}}`, a, `{a: {x: 2, z: 3}}`},
		"an empty map":    {`{a: {}}`, `{a: {x: 2}}`, a, `{a: {}}`},
		"an atomic list":  {`{a: [1]}`, `{a: [2, 3]}`, a, `{a: [2, 3]}`},
		"items by their key": {
			`{a: [{name: p, v: 1}, {name: q, v: 1}]}`, `{a: [{name: r, v: 4}, {name: q, v: 3}, {name: p, v: 2}]}`, keyed,
			`{a: [{name: p, v: 2}, {name: q, v: 1}]}`,
		},
	} {
		got := spec(c.want)
		fields.KeepOwned(got, live(c.live, c.ours, none), "us")
		if !reflect.DeepEqual(got, spec(c.sent)) {
			t.Errorf("%s: got %v, want %s", name, got["spec"], c.sent)
		}
	}
}
