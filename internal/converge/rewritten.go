package converge

import (
	"context"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/fields"
)

// This file is about an immutable field that a webhook rewrote when the object was created.
// Each later apply of the desired value is refused, and a replacement would fare the same.

// bodyToSend is the body, unless the decision was to send the rewritten fields as they are.
func (t *task) bodyToSend() *unstructured.Unstructured {
	if t.triedAsRewritten {
		return t.bodyAsRewritten()
	}
	return t.body()
}

func (t *task) bodyAsRewritten() *unstructured.Unstructured {
	obj := t.body()
	fields.KeepOwned(obj.Object, t.live.DeepCopy().Object, t.engine.Manager)
	return obj
}

// probeSecret finds out whether a replacement would get the values that the Secret has.
// Nothing stored can tell, as a Secret's digest leaves them out.
func (t *task) probeSecret(ctx context.Context) error {
	successor, err := t.engine.dryCreate(ctx, t.engine.Body(t.form, nil))
	if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) {
		return err
	}
	t.secretProbed = true
	t.secretRewritten = err == nil && reflect.DeepEqual(successor.Object["data"], t.live.Object["data"])
	return nil
}
