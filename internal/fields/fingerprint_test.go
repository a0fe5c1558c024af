package fields_test

import (
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestFingerprint(t *testing.T) {
	h := body.NewHasher()
	const limits = `{"f:limits": {"f:cpu": {}}}`
	for name, c := range map[string]struct {
		want, live, ours, ignore string
		matches                  bool
	}{
		"the same":                 {`{a: 1, b: x}`, `{a: 1, b: x, c: 3}`, ab, "", true},
		"another value":            {`{a: 1, b: x}`, `{a: 1, b: z}`, ab, "", false},
		"values swapped":           {`{a: 1, b: 2}`, `{a: 2, b: 1}`, ab, "", false},
		"taken by another":         {`{a: 1, b: 1}`, `{a: 1, b: 1}`, a, "", false},
		"a field to drop":          {`{a: 1}`, `{a: 1, b: 1}`, ab, "", false},
		"never applied":            {`{a: 1}`, `{a: 1}`, none, "", false},
		"an omitted zero":          {`{a: 0, b: ""}`, `{}`, ab, "", true},
		"a removed value":          {`{a: 1}`, `{}`, a, "", false},
		"a zero that is not ours":  {`{a: 1, b: 0}`, `{a: 1}`, a, "", false},
		"defaults in an atom":      {`{a: [{x: 1, z: 0}]}`, `{a: [{x: 1, w: 2}]}`, a, "", true},
		"a change in an atom":      {`{a: [{x: 1}]}`, `{a: [{x: 2}]}`, a, "", false},
		"a loss in an atom":        {`{a: {x: 1}}`, `{a: {w: 1}}`, a, "", false},
		"a longer atom":            {`{a: [1]}`, `{a: [1, 2]}`, a, "", false},
		"a list for a map":         {`{a: {}}`, `{a: [1]}`, a, "", false},
		"others' items":            {`[{name: p}, {name: q}]`, `[{name: p}, {name: z}, {name: q}]`, items, "", true},
		"reordered items":          {`[{name: p}, {name: q}]`, `[{name: q}, {name: p}]`, items, "", false},
		"an item to drop":          {`[{name: p}]`, `[{name: p}]`, items, "", false},
		"an equal quantity":        {`{limits: {cpu: 1000m}}`, `{limits: {cpu: "1"}}`, limits, "", true},
		"another quantity":         {`{limits: {cpu: 100m}}`, `{limits: {cpu: "1"}}`, limits, "", false},
		"ignored, and ours":        {`{a: 1, b: 1}`, `{a: 5, b: 1}`, ab, "spec.a", true},
		"ignored, and theirs":      {`{a: 1, b: 1}`, `{a: 5, b: 1}`, b, "spec.a", true},
		"ignored, and undesired":   {`{b: 1}`, `{a: 5, b: 1}`, ab, "spec.a", true},
		"beside an ignored one":    {`{a: 1, b: 1}`, `{a: 5, b: 5}`, ab, "spec.a", false},
		"an exception that holds":  {`{a: 1, b: 1}`, `{a: 1, b: 5}`, ab, "spec[!a]", true},
		"the same exception twice": {`{a: 1, b: 1}`, `{a: 5, b: 1}`, ab, "spec[!a],spec[!a]", false},
		"an exception that fails":  {`{a: 1, b: 1}`, `{a: 5, b: 1}`, ab, "spec[!a]", false},
	} {
		ignore, err := fields.ParsePaths(c.ignore)
		rig.Must(t, err)
		obj := live(c.live, c.ours, none)
		if got := fields.FingerprintOf(h, obj, "us").Matches(h, spec(c.want), ignore); got != c.matches {
			t.Errorf("%s: matches is %v", name, got)
		}
		sent := spec(c.want)
		if fields.Leave(ignore, sent, obj, "us"); c.matches && fields.Compare(h, sent, obj, "us").Sum != 0 {
			t.Errorf("%s: Compare finds drift", name)
		}
	}
}
