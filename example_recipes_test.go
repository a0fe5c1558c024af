package reconcilekit_test

import (
	"context"
	"io/fs"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/manifest"
)

func ExampleOptions_optionalKinds() {
	var opts reconcilekit.Options
	opts.Apply.OptionalKinds = []schema.GroupKind{{Group: "monitoring.coreos.com", Kind: "ServiceMonitor"}}
	_ = opts
}

// The desired objects can come from YAML files, such as an embed.FS.
func ExampleKit_Sync_files() {
	_ = func(ctx context.Context, kit *reconcilekit.Kit, shop *Shop, files fs.FS) (reconcile.Result, error) {
		read := shop.DeepCopy()
		desired, err := manifest.ReadFS(files, "manifests")
		if err != nil {
			return kit.Finish(ctx, read, shop, reconcilekit.Result{}, err)
		}
		res, err := kit.Sync(ctx, shop, desired, reconcilekit.Options{})
		return kit.Finish(ctx, read, shop, res, err)
	}
}
