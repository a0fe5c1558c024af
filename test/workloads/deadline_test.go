package workloads_test

import (
	"context"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/workloads"
)

func TestExplainAndFinishSetDeadlines(t *testing.T) {
	c := kitrig.New(t, unwatched)
	plain, err := client.NewWithWatch(c.REST, client.Options{})
	rig.Must(t, err)
	bounded := map[string]bool{}
	spy := interceptor.NewClient(plain, interceptor.Funcs{
		List: func(ctx context.Context, _ client.WithWatch, _ client.ObjectList, _ ...client.ListOption) error {
			_, bounded["list"] = ctx.Deadline()
			return nil
		},
		SubResourcePatch: func(ctx context.Context, _ client.Client, name string, _ client.Object, _ client.Patch, _ ...client.SubResourcePatchOption) error {
			_, bounded[name] = ctx.Deadline()
			return nil
		},
	})
	_, err = workloads.Explain(spy).Ready(t.Context(), c.Create(web))
	rig.Must(t, err)
	kit, err := reconcilekit.NewWithClient(spy, plain, c.Name, c.Config)
	rig.Must(t, err)
	_, err = kit.Finish(t.Context(), c.Get(c.Parent), c.Get(c.Parent), c.Converge(settings("a")), nil)
	rig.Must(t, err)
	rig.Must(t, equal(bounded, map[string]bool{"list": true, "status": true}))
}
