package converge_test

import (
	"fmt"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestTextIsStoredExactly(t *testing.T) {
	c := newCase(t)
	config := rig.ConfigMap("config")
	data := map[string]any{"spaced": "a \u0085 b"}
	for _, r := range []rune{0, '\t', '\r', 0x1b, 0x7f, 0x80, 0x85, 0x9f, 0xa0, 0x2028, 0x2029, 0xfeff, 0xfffd, 0xfffe, 0xffff, 0x1f600, 0x10ffff} {
		data[fmt.Sprintf("%x", r)] = "a" + string(r) + "b"
	}
	c.Converge(rig.Set(config, "data", map[string]any{"85": "a b"}))
	config = rig.Set(config, "data", data)
	c.Converge(config)
	c.WantField(config, "data", data)
	wantAtRest(c, config)
}

func TestANullIsTakenAsACreateTakesIt(t *testing.T) {
	c := newCase(t, recreate)
	c.Create(crd(c, version("v1", true, `properties: {text: {type: string}, kept: {type: string, nullable: true}, mode: {type: string, default: auto},
  list: {type: array, items: {type: object, properties: {id: {type: integer}}}}, block: {type: object, properties: {id: {type: integer}}},
  tags: {type: object, additionalProperties: {type: string}}}`)))
	nulls := gadget(c, "v1", `{text: null, kept: null, mode: null, list: [{id: 1}, {id: null}], block: null, tags: {a.b/c: null, d: e}}`)
	awaitValid(c, nulls)
	want := c.Create(rig.Set(nulls, "metadata.name", "created")).Object["spec"]
	if got := preview(c, nulls).Action; got != report.Created {
		t.Errorf("the preview says %s", got)
	}
	c.Converge(nulls)
	c.WantField(nulls, "spec", want)
	wantAtRest(c, nulls)

	before := c.Get(nulls)
	c.Converge(gadget(c, "v1", `{text: a, kept: b, mode: c, block: {id: 1}, tags: {a.b/c: x}}`))
	c.Converge(nulls)
	c.WantField(nulls, "spec", want)
	wantSame(c, before)
	wantAtRest(c, nulls)
}
