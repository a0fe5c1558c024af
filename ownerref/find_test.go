package ownerref_test

import (
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/ownerref"
)

func TestListFindsBothFormsAndNothingElse(t *testing.T) {
	f := newFixture(t)
	b := f.child(f.owner, rig.Set(rig.ConfigMap("b"), "metadata.labels.tier", "web"))
	a := f.child(f.owner, rig.ConfigMap("a"))
	c := f.child(f.owner, rig.Set(f.farConfigMap("c"), "metadata.labels.tier", "web"))
	d := f.child(f.owner, f.farConfigMap("d"))
	role := f.child(f.owner, rig.ClusterRole(f.NS))

	f.Create(rig.ConfigMap("unowned"))
	for _, other := range objects(rig.App("other"), rig.Widget("shop"), rig.In(f.far, rig.App("shop"))) {
		other = f.Create(other)
		name := "of-" + string(other.GetUID())
		f.child(other, rig.ConfigMap(name))
		f.child(other, f.farConfigMap(name))
	}

	all, web := objects(a, b, c, d), objects(b, c)
	if f.far < f.NS {
		all, web = objects(c, d, a, b), objects(c, b)
	}
	kind := metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}
	for _, list := range []client.ObjectList{
		&corev1.ConfigMapList{},
		&metav1.PartialObjectMetadataList{TypeMeta: kind},
		&unstructured.UnstructuredList{Object: map[string]any{"apiVersion": kind.APIVersion, "kind": kind.Kind}},
	} {
		f.wantChildren(f.owner, list, all)
		f.wantChildren(f.owner, list, all, client.Limit(1))
		f.wantChildren(f.owner, list, web, client.MatchingLabels{"tier": "web"})
		f.wantChildren(f.owner, list, objects(a, b), client.InNamespace(f.NS))
		f.wantChildren(f.owner, list, objects(c, d), client.InNamespace(f.far))
	}
	f.wantChildren(f.owner, &rbacv1.ClusterRoleList{}, objects(role))
	f.wantChildren(role, &corev1.ConfigMapList{}, objects(f.child(role, f.farConfigMap("of-role"))))
}

// wakeups is a queue that keeps every request, in order.
type wakeups struct {
	workqueue.TypedRateLimitingInterface[reconcile.Request]
	f        *fixture
	requests chan reconcile.Request
	sentinel *rig.Object
	last     string // the name of the sentinel's owner
	turn     int
}

func (w *wakeups) Add(req reconcile.Request) { w.requests <- req }

// watch runs the handler on a real watch of the ConfigMaps in one namespace.
func (f *fixture) watch(namespace string, sentinelOwner *rig.Object, ownerType client.Object) *wakeups {
	ctx := f.T.Context()
	informers, err := cache.New(rig.Cluster().Config(), cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}})
	rig.Must(f.T, err)
	stopped := make(chan error)
	go func() { stopped <- informers.Start(ctx) }()
	f.T.Cleanup(func() { rig.Must(f.T, <-stopped) })

	w := &wakeups{f: f, requests: make(chan reconcile.Request, 100)}
	src := source.Kind[client.Object](informers, &corev1.ConfigMap{}, f.owners.Handler(ownerType))
	rig.Must(f.T, src.Start(ctx, w))
	rig.Must(f.T, src.WaitForSync(ctx))
	w.sentinel = f.child(f.Create(sentinelOwner), rig.In(namespace, rig.ConfigMap("sentinel")))
	w.last = sentinelOwner.GetName()
	w.drain()
	return w
}

// drain returns the requests up to the next one for the sentinel's owner.
func (w *wakeups) drain() (woken []string) {
	w.f.T.Helper()
	rig.Eventually(w.f.T, func() error {
		for len(w.requests) > 0 {
			req := <-w.requests
			if req.Name == w.last {
				return nil
			}
			woken = append(woken, req.String())
		}
		return errors.New("the sentinel's owner was not woken")
	})
	return woken
}

// want checks who was woken since the last call. A watch keeps its order, so an
// event on the sentinel marks the end.
func (w *wakeups) want(owners ...*rig.Object) {
	w.f.T.Helper()
	w.turn++
	w.f.Patch(w.sentinel, `data: {turn: "%d"}`, w.turn)
	if got, want := slices.Sorted(slices.Values(w.drain())), slices.Sorted(slices.Values(names(owners))); !slices.Equal(got, want) {
		w.f.T.Fatalf("woke %q, want %q", got, want)
	}
}

func TestHandlerWakesTheOwnerInBothFormsAndBothOnAChangeOfHands(t *testing.T) {
	f := newFixture(t)
	farOwner := f.Create(rig.In(f.far, rig.App("far")))
	woken := f.watch(f.NS, rig.App("sentinel"), rig.App(""))

	for _, owners := range [][]*rig.Object{{f.owner, farOwner}, {farOwner, f.owner}} {
		from, to := owners[0], owners[1]
		child := f.child(from, rig.ConfigMap("child"))
		woken.want(from)
		f.Patch(child, `data: {key: changed}`)
		woken.want(from)
		f.Edit(child, func(live *rig.Object) {
			f.owners.Remove(from, live)
			rig.Must(t, f.owners.Set(to, live))
		})
		woken.want(from, to)
		f.Delete(child)
		woken.want(to)
	}
}

func TestHandlerWakesNobodyForWhatIsNotAChild(t *testing.T) {
	f := newFixture(t)
	farOwner := f.Create(rig.In(f.far, rig.App("far")))
	woken := f.watch(f.NS, rig.App("sentinel"), rig.App(""))
	genuine := f.child(farOwner, rig.ConfigMap("genuine"))
	woken.want(farOwner)

	f.Create(rig.ConfigMap("unowned"))
	f.child(f.Create(rig.Widget("shop")), rig.ConfigMap("native-of-another-kind"))
	f.child(f.Create(rig.In(f.far, rig.Widget("far"))), rig.ConfigMap("label-of-another-kind"))
	for name, annotation := range map[string]string{"copied": genuine.GetAnnotations()[key], "garbled": "{"} {
		f.Create(rig.Set(rig.ConfigMap(name, "owner="+annotation), "metadata.labels", rig.Field(genuine, "metadata.labels")))
	}
	onHub := f.Placed(rig.ConfigMap("of-another-origin"))
	rig.Must(t, ownerref.Owners{Client: f.Client, Origin: "hub"}.Set(f.owner, onHub))
	f.Create(onHub)
	woken.want()
}

func TestHandlerWakesAClusterScopedOwnerWithoutANamespace(t *testing.T) {
	f := newFixture(t)
	woken := f.watch(f.NS, rig.ClusterRole(f.far), &rbacv1.ClusterRole{})
	owner := f.Create(rig.ClusterRole(f.NS))
	f.child(owner, rig.ConfigMap("child"))
	woken.want(owner)
}

func TestHandlerWithAnOriginIgnoresLocalNamesakes(t *testing.T) {
	f := newFixture(t)
	local := f.owners
	f.owners.Origin = "hub"
	woken := f.watch(f.NS, rig.App("sentinel"), rig.App(""))
	f.child(f.owner, rig.ConfigMap("of-the-hub"))
	woken.want(f.owner)

	f.owners = local
	f.child(f.owner, rig.ConfigMap("native"))
	f.child(f.Create(rig.In(f.far, rig.App("far"))), rig.ConfigMap("by-label"))
	woken.want()
}
