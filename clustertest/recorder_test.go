package clustertest_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
)

func wantRequests(t *testing.T, ns string, requests []clustertest.Request, want ...string) {
	t.Helper()
	var got []string
	for _, req := range requests {
		got = append(got, strings.ReplaceAll(req.String(), ns, "NS"))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

func TestRecorderDescribesEveryVerb(t *testing.T) {
	t.Parallel()
	var recorder clustertest.Recorder
	ctx, ns, cfg := t.Context(), cluster.Namespace(t), recorder.Wrap(cluster.Config())
	c, cm := newClient(t, cfg), configMap(ns, "a")
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns}}
	nothing := client.RawPatch(types.MergePatchType, []byte("{}"))

	_, err := discovery.NewDiscoveryClientForConfigOrDie(cfg).ServerResourcesForGroupVersion("apps/v1")
	must(t, err)
	must(t, client.IgnoreNotFound(c.Get(ctx, client.ObjectKeyFromObject(cm), cm)))
	must(t, c.Create(ctx, cm))
	must(t, c.Update(ctx, cm))
	must(t, c.Patch(ctx, cm, nothing, client.DryRunAll))
	must(t, c.Apply(ctx, corev1ac.ConfigMap("a", ns), client.FieldOwner("test")))
	must(t, c.List(ctx, &corev1.ConfigMapList{}, client.InNamespace(ns)))
	watch, err := c.Watch(ctx, &corev1.ConfigMapList{})
	must(t, err)
	watch.Stop()
	must(t, c.Delete(ctx, cm, client.DryRunAll))
	must(t, c.DeleteAllOf(ctx, cm, client.InNamespace(ns)))
	must(t, c.Status().Patch(ctx, namespace, nothing))
	must(t, c.Create(ctx, widget(ns, "w")))
	must(t, c.Delete(ctx, widget(ns, "w"), client.DryRunAll))
	must(t, c.Delete(ctx, widget(ns, "w")))

	wantRequests(t, ns, recorder.Requests(),
		"discover (200)",
		"get configmaps NS/a (404)",
		"create configmaps NS/a (201)",
		"update configmaps NS/a (200)",
		"patch configmaps NS/a (dry run) (200)",
		"apply configmaps NS/a (200)",
		"list configmaps in NS (200)",
		"watch configmaps (200)",
		"delete configmaps NS/a (dry run) (200)",
		"deletecollection configmaps in NS (200)",
		"patch namespaces/status NS (200)",
		"create widgets.test.reconcilekit.io NS/w (201)",
		"delete widgets.test.reconcilekit.io NS/w (dry run) (200)",
		"delete widgets.test.reconcilekit.io NS/w (200)",
	)
	var verbs []string
	for _, write := range recorder.Writes() {
		verbs = append(verbs, write.Verb)
	}
	if got, want := strings.Join(verbs, " "), "create update apply deletecollection patch create delete"; got != want {
		t.Errorf("the writes are %q, want %q", got, want)
	}
	recorder.Reset()
	wantRequests(t, ns, recorder.Requests())
}

func TestRecorderCountsConcurrentRequestsOfTheCopyAlone(t *testing.T) {
	t.Parallel()
	var recorder clustertest.Recorder
	cfg := cluster.Config()
	clients := []client.Client{newClient(t, recorder.Wrap(cfg)), newClient(t, cfg)}
	var group sync.WaitGroup
	for i := range 40 {
		group.Go(func() {
			if err := clients[i%2].Get(t.Context(), client.ObjectKey{Name: "default"}, &corev1.Namespace{}); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if got := len(recorder.Requests()); got != 20 {
		t.Errorf("recorded %d requests, want 20", got)
	}
}
