package operator

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/report"
)

// Confirm returns [report.ErrStale] if the server no longer has obj, which came
// from a cache. It goes before a write by name, which would hit what belongs to a
// successor of the same name.
func Confirm(ctx context.Context, live client.Reader, obj client.Object) error {
	key, now := client.ObjectKeyFromObject(obj), obj.DeepCopyObject().(client.Object)
	err := live.Get(ctx, key, now)
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("confirm that %s still exists: %w", key, err)
	}
	if err != nil || now.GetUID() != obj.GetUID() {
		return fmt.Errorf("%s is gone or was replaced: %w", key, report.ErrStale)
	}
	return nil
}
