package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/reconcilekit/reconcilekit/examples/bundle/internal/operator"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

const partOf = "applyset.kubernetes.io/part-of"

// shop names the Bundle of each test, as sample.yaml does.
var shop = rig.YAML(`{apiVersion: examples.reconcilekit.io/v1alpha1, kind: Bundle, metadata: {name: shop}}`)

// user works with the Bundle shop in a namespace of its own.
type user struct{ *rig.Hands }

func newUser(t *testing.T) user {
	t.Parallel()
	return user{rig.NewHands(t)}
}

// served returns a user whose namespace has an operator.
func served(t *testing.T) user {
	u := newUser(t)
	launch(u.Hands, serviceAccount, "-namespace", u.NS)
	return u
}

func withSpec(bundle *rig.Object, spec string, objs []*rig.Object) *rig.Object {
	resources := []any{}
	for _, obj := range objs {
		resources = append(resources, obj.Object)
	}
	return rig.Set(rig.Set(bundle, "spec", rig.YAML("{%s}", spec).Object), "spec.resources", resources)
}

// declare creates the Bundle or replaces its spec. spec has the other fields, in YAML.
func (u user) declare(spec string, objs ...*rig.Object) {
	u.T.Helper()
	if u.Find(shop) == nil {
		u.Create(withSpec(shop, spec, objs))
		return
	}
	// The operator's writes may get in between, more often than a few retries allow for.
	rig.Eventually(u.T, func() error { return u.Client.Update(u.T.Context(), withSpec(u.Get(shop), spec, objs)) })
}

// await waits until the Ready condition is of the current generation, and has the reason and the parts in its message.
func (u user) await(reason string, parts ...string) {
	u.T.Helper()
	rig.Eventually(u.T, func() error {
		var bundle operator.Bundle
		rig.Must(u.T, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Get(shop).Object, &bundle))
		c := meta.FindStatusCondition(bundle.Status.Conditions, "Ready")
		ok := c != nil && c.ObservedGeneration == bundle.Generation && c.Reason == reason && (c.Status == metav1.ConditionTrue) == (reason == "Ready")
		for _, part := range parts {
			ok = ok && strings.Contains(c.Message, part)
		}
		if !ok {
			return fmt.Errorf("generation %d has the condition %+v, want %s with %q", bundle.Generation, c, reason, parts)
		}
		return nil
	})
}

func (u user) awaitState(state string, objs ...*rig.Object) {
	u.T.Helper()
	rig.Eventually(u.T, func() error { return u.Are(state, objs...) })
}

// wantRepair edits a ConfigMap by hand, and waits until that is undone.
func (u user) wantRepair(configMap *rig.Object) {
	u.T.Helper()
	u.Patch(configMap, `{data: {key: edited}}`)
	u.awaitValue(configMap)
}

func (u user) awaitValue(configMap *rig.Object) {
	u.T.Helper()
	rig.Eventually(u.T, func() error {
		if got := rig.Field(u.Get(configMap), "data.key"); got != "value" {
			return fmt.Errorf("ConfigMap %s still has %v", configMap.GetName(), got)
		}
		return nil
	})
}

func (u user) kubectl(args ...string) string {
	u.T.Helper()
	out, err := u.Cluster.Kubectl(u.T.Context(), append([]string{"-n", u.NS}, args...)...).CombinedOutput()
	if err != nil {
		u.T.Fatalf("kubectl %v: %v\n%s", args, err, out)
	}
	return string(out)
}

// journal starts to watch the namespace's member ConfigMaps. The function that
// it returns gives the names in the next n events of a type, in the server's order.
func (u user) journal() func(event watch.EventType, n int) []string {
	t := u.T
	clients, err := kubernetes.NewForConfig(u.Cluster.Config())
	rig.Must(t, err)
	configMaps := clients.CoreV1().ConfigMaps(u.NS)
	list, err := configMaps.List(t.Context(), metav1.ListOptions{})
	rig.Must(t, err)
	// The server drops a watch that is not read for a while; this one resumes.
	watcher, err := watchtools.NewRetryWatcherWithContext(t.Context(), list.ResourceVersion, &toolscache.ListWatch{WatchFuncWithContext: configMaps.Watch})
	rig.Must(t, err)
	t.Cleanup(watcher.Stop)
	return func(event watch.EventType, n int) (names []string) {
		t.Helper()
		for len(names) < n {
			select {
			case e, open := <-watcher.ResultChan():
				if !open {
					t.Fatalf("the watch ended after %v", names)
				}
				if cm, ok := e.Object.(*corev1.ConfigMap); ok && e.Type == event && cm.Labels[partOf] != "" {
					names = append(names, cm.Name)
				}
			case <-time.After(90 * time.Second):
				t.Fatalf("got %s for %v, want %d of them", event, names, n)
			}
		}
		return names
	}
}
