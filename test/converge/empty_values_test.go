package converge_test

import (
	"os"
	"strings"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// read keeps the managedFields, which package manifest would drop.
func read(t *testing.T, file string) []*rig.Object {
	t.Helper()
	text, err := os.ReadFile(file)
	rig.Must(t, err)
	var objs []*rig.Object
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		objs = append(objs, rig.YAML("%s", document))
	}
	return objs
}

func TestARerunOfAReleaseInANewProcessWritesNothing(t *testing.T) {
	c := newCase(t)
	release := read(t, "testdata/release.yaml")
	c.Converge(release...)
	rerun := func() {
		t.Helper()
		c.Restart()
		c.Recorder.Reset()
		c.Converge(release...)
		wantNoWrite(c)
	}
	rerun()

	// A full update, as a controller sends it, leaves the empty values out.
	for _, obj := range release {
		c.Edit(obj, func(live *rig.Object) { live.Object = rig.With(live, "example.com/note=hello").Object })
	}
	jsonPatch(c, rig.Deployment("shop"), `[{op: add, path: `+appPath+`/env, value: [{name: THEIRS, value: x}]}]`)
	rerun()
}

func TestAnEmptyValueIsStillDefended(t *testing.T) {
	c := newCase(t)
	budget := rig.YAML(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all}, spec: {maxUnavailable: 1, selector: {}}}`)
	c.Converge(budget, deployment("", "", "args: [], env: [{name: A, value: a}],"))
	web := deployment("", "", "args: [], env: [],")
	c.Converge(budget, web)
	c.Patch(budget, `spec: {selector: null}`)
	jsonPatch(c, web, `[{op: add, path: `+appPath+`/args, value: [theirs]}]`)
	c.Restart()
	c.Converge(budget, web)
	wantSpec(c, budget, map[string]string{".selector": "{}"})
	wantSpec(c, web, map[string]string{app + ".args": "", app + ".env": ""})
}

func TestAListThatLosesItsLastItemStaysAsAnEmptyOne(t *testing.T) {
	c := newCase(t)
	c.Create(crd(c, version("v1", true, gadgetSchema)))
	emptied := gadget(c, "v1", `{routes: [], note: text}`)
	awaitValid(c, emptied)
	c.Converge(gadget(c, "v1", `{routes: [{port: 80, id: a}]}`))
	c.Recorder.Reset()
	sync(c, emptied)
	wantSent(c, "apply? 200, patch? 200, patch 200, patch 200, apply 200")
	wantSpec(c, emptied, map[string]string{".routes": "[]"})
	wantAtRest(c, emptied)
}
