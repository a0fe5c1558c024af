// Command mesh is an operator that mirrors Meshes, VirtualNodes and
// VirtualServices in an external HTTP API. It shows packages finalizer and waves.
package main

import (
	"context"
	"flag"
	"time"

	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/reconcilekit/reconcilekit/examples/internal/operator"
	"github.com/reconcilekit/reconcilekit/examples/mesh/remote"
)

func main() {
	url := flag.String("api", "", "the `URL` of the external API, as meshapi prints it (required)")
	flag.Parse()
	operator.Require("api")
	operator.Main(addTypes, ctrl.Options{}, func(mgr ctrl.Manager) error { return setup(mgr, remote.Client{URL: *url}) })
}

func setup(mgr ctrl.Manager, api remote.Client) error {
	c := mgr.GetClient()
	meshes := newController(mgr, &Mesh{})
	for _, kind := range []resource{&VirtualNode{}, &VirtualService{}} {
		err := mgr.GetFieldIndexer().IndexField(context.Background(), kind, meshField, func(obj client.Object) []string {
			return []string{obj.(resource).mesh()}
		})
		if err != nil {
			return err
		}
		meshes.Watches(kind, handler.EnqueueRequestsFromMapFunc(wakeMesh))
		err = newController(mgr, kind).Watches(&Mesh{}, wakeContents(c, kind)).Complete(&reconciler{c, mgr.GetAPIReader(), api, kind})
		if err != nil {
			return err
		}
	}
	return meshes.Complete(&reconciler{c, mgr.GetAPIReader(), api, &Mesh{}})
}

// newController caps the backoff, since no event tells of the end of an outage.
func newController(mgr ctrl.Manager, kind resource) *builder.Builder {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](50*time.Millisecond, 10*time.Second)
	return ctrl.NewControllerManagedBy(mgr).For(kind).WithOptions(controller.Options{RateLimiter: backoff})
}
