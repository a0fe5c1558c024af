package converge

import (
	"context"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/fields"
)

// This file is about an immutable field that a webhook rewrote when the object was created.
// Each later apply of the desired value is refused, and a replacement would fare the same.

// bodyToSend is the body, unless the decision was to send the rewritten fields as they are.
func (t *task) bodyToSend() *unstructured.Unstructured {
	switch {
	case !t.triedAsRewritten:
		return t.body()
	case t.admitted != nil:
		obj := t.body()
		keepRewrites(obj, t.admitted, t.live)
		return obj
	}
	return t.bodyAsRewritten()
}

func (t *task) bodyAsRewritten() *unstructured.Unstructured {
	obj := t.body()
	fields.KeepOwned(obj.Object, t.live.DeepCopy().Object, t.engine.Manager)
	return obj
}

// probeRewrites finds out whether a replacement would get the values that the live object has. Nothing
// stored can tell that of a new form, or of a Secret, whose digest leaves out its values.
func (t *task) probeRewrites(ctx context.Context) error {
	successor, err := t.engine.dryCreate(ctx, t.engine.Body(t.form, nil))
	if err != nil && !isRefusal(err) {
		return err
	}
	t.rewritesProbed = true
	switch {
	case err != nil:
	case t.form.isAppliedTo(t.live):
		t.secretRewritten = reflect.DeepEqual(successor.Object["data"], t.live.Object["data"])
	case keepRewrites(t.body(), successor, t.live):
		t.admitted = successor
	}
	return nil
}

// keepRewrites gives body each live value that admission would also make of its own, and reports whether there was one.
func keepRewrites(body, admitted, live *unstructured.Unstructured) (kept bool) {
	for key, value := range body.Object {
		if key != "metadata" {
			body.Object[key] = rewrite(value, admitted.Object[key], live.Object[key], &kept)
		}
	}
	return kept
}

// rewrite returns a copy, as a body shares its values with the form.
func rewrite(desired, admitted, live any, kept *bool) any {
	switch desired := desired.(type) {
	case map[string]any:
		admittedMap, _ := admitted.(map[string]any)
		liveMap, _ := live.(map[string]any)
		copied := make(map[string]any, len(desired))
		for key, value := range desired {
			copied[key] = rewrite(value, admittedMap[key], liveMap[key], kept)
		}
		return copied
	case []any:
		admittedList, _ := admitted.([]any)
		liveList, _ := live.([]any)
		copied := slices.Clone(desired)
		// If admission adds an item, such as a sidecar, those at one position need not be the same.
		if len(admittedList) == len(desired) && len(liveList) == len(desired) {
			for i := range desired {
				copied[i] = rewrite(desired[i], admittedList[i], liveList[i], kept)
			}
		}
		return copied
	}
	if admitted == nil || reflect.DeepEqual(desired, admitted) || !reflect.DeepEqual(admitted, live) {
		return desired
	}
	*kept = true
	return live
}
