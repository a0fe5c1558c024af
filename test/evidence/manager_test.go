package evidence_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// wantAll waits until the namespace has n objects of like's kind, and each is fine.
func (o *operator) wantAll(n int, like *rig.Object, fine func(*rig.Object) bool) {
	o.T.Helper()
	rig.Eventually(o.T, func() error {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(like.GroupVersionKind())
		rig.Must(o.T, o.Client.List(o.T.Context(), list, client.InNamespace(o.NS)))
		if len(list.Items) != n {
			return fmt.Errorf("there are %d of kind %s, want %d", len(list.Items), like.GetKind(), n)
		}
		for i := range list.Items {
			if !fine(&list.Items[i]) {
				return fmt.Errorf("not as it should be: %v", list.Items[i].Object)
			}
		}
		return nil
	})
}

func (o *operator) wantNone(kinds ...*rig.Object) {
	o.T.Helper()
	for _, like := range kinds {
		o.wantAll(0, like, nil)
	}
}

func has(path string, value any) func(*rig.Object) bool {
	return func(obj *rig.Object) bool { return rig.Field(obj, path) == value }
}

func TestFiftyParentsAtOnceShareWatchesAndLeaveNothing(t *testing.T) {
	t.Parallel()
	const parents = 50
	o := startOperator(t, func(app *rig.Object) []*rig.Object {
		name := app.GetName()
		desired := objects(rig.ConfigMap(name), rig.Deployment(name, "wave=1"), rig.Widget(name, "wave=2"))
		if rig.Field(app, "spec.lean") == nil {
			desired = append(desired, rig.Secret(name, "wave=3"))
		}
		return desired
	})
	simulated := make(chan error, 1)
	go func() { simulated <- o.Cluster.SimulateWorkloads(t.Context(), o.NS, 100*time.Millisecond) }()
	t.Cleanup(func() { rig.Must(t, <-simulated) })
	name := func(i int) string { return fmt.Sprintf("app-%d", i) }
	watches := []string{"configmaps", "deployments", "secrets", "widgets"}

	o.Create(rig.App(name(0)))
	o.wantAll(1, rig.App(""), ready)
	o.wantWatches(watches...)
	for i := 1; i < parents; i++ {
		o.Create(rig.App(name(i)))
	}
	o.wantAll(parents, rig.App(""), ready)
	o.wantAll(parents, rig.Secret(""), has("data.key", "dmFsdWU="))
	o.wantWatches(watches...)

	for i := range parents {
		o.Patch(rig.ConfigMap(name(i)), `data: {key: drift}`)
		o.Delete(rig.Widget(name(i)))
	}
	o.wantAll(parents, rig.ConfigMap(""), has("data.key", "value"))
	o.wantAll(parents, rig.Widget(""), has("spec.size", int64(1)))

	for i := range parents {
		o.Patch(rig.App(name(i)), `spec: {lean: true}`)
	}
	o.wantAll(parents, rig.App(""), ready)
	o.wantNone(rig.Secret(""))
	o.wantWatches("configmaps", "deployments", "widgets")

	for i := range parents {
		o.Delete(rig.App(name(i)))
	}
	o.wantNone(rig.App(""), rig.Widget(""), rig.Deployment(""), rig.ConfigMap(""))
	o.wantWatches()
	o.wantNoGoroutineIn("reconcilekit/applyset.")

	deletes := map[string][]string{}
	for _, req := range o.recorder.Writes() {
		if req.Verb == "delete" {
			deletes[req.Name] = append(deletes[req.Name], req.Resource)
		}
	}
	for i := range parents {
		if got, want := strings.Join(slices.Compact(deletes[name(i)]), " "), "secrets widgets deployments configmaps"; got != want {
			t.Errorf("%s deleted %s, want %s", name(i), got, want)
		}
	}
	o.stopCleanly()
}

func TestDriftDuringABrokenWatchIsRepaired(t *testing.T) {
	t.Parallel()
	for _, then := range []fate{resumed, refused, expired} {
		t.Run(string(then), func(t *testing.T) {
			t.Parallel()
			// These are ready at once, so no requeue is pending that could repair them by chance.
			edited, deleted, stripped := rig.ConfigMap("edited"), rig.Secret("deleted"), rig.Widget("stripped")
			members := map[string]*rig.Object{"a": edited, "b": deleted, "c": stripped}
			o := startOperator(t, func(app *rig.Object) []*rig.Object { return objects(members[app.GetName()]) })
			for name := range members {
				o.Create(rig.App(name))
			}
			o.wantAll(len(members), rig.App(""), ready)

			for range 2 { // the watch that replaces a broken one must be as good
				o.wantWatches("configmaps", "secrets", "widgets")
				for _, s := range o.tap.open() {
					time.Sleep(time.Until(s.opened.Add(2 * time.Second))) // a younger stream is not resumed at all
				}
				o.tap.freeze()
				o.Patch(edited, `data: {key: drift}`)
				o.Delete(deleted)
				o.Patch(stripped, `metadata: {labels: null, annotations: null}`)
				o.recorder.Reset()
				o.tap.cut(then)
				o.tap.thaw()

				o.wantAll(1, edited, has("data.key", "value"))
				o.wantAll(1, deleted, has("data.key", "dmFsdWU="))
				o.wantAll(1, stripped, func(obj *rig.Object) bool { return obj.GetLabels()[partOfLabel] != "" })
				for _, resource := range []string{"configmaps", "secrets", "widgets"} {
					listed := slices.ContainsFunc(o.recorder.Requests(), func(r clustertest.Request) bool { return r.Verb == "list" && r.Resource == resource })
					if !listed && then != resumed {
						t.Errorf("%s were not listed again: %v", resource, o.recorder.Requests())
					}
				}
			}
			o.wantWatches("configmaps", "secrets", "widgets")
			o.stopCleanly()
		})
	}
}
