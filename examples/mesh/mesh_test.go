package main

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/internal/exampletest"
	"github.com/reconcilekit/reconcilekit/examples/mesh/remote"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestMain(m *testing.M) { exampletest.Main(m, main, addTypes) }

// The objects of the sample.
var (
	shop    = mesh("shop")
	backend = node("shop", "cart-v1")
	cart    = rig.YAML(`{apiVersion: mesh.example.com/v1, kind: VirtualService, metadata: {name: cart}}`)
)

func mesh(name string) *rig.Object {
	return rig.YAML(`{apiVersion: mesh.example.com/v1, kind: Mesh, metadata: {name: %q}, spec: {}}`, name)
}

func node(mesh, name string) *rig.Object {
	return rig.YAML(`{apiVersion: mesh.example.com/v1, kind: VirtualNode, metadata: {name: %q}, spec: {mesh: %q, port: 80}}`, name, mesh)
}

// api is the example's server behind a front that can fail for one namespace.
// Its methods give paths from the mesh's own name on, as in "shop/nodes/cart-v1".
type api struct {
	remote.Client
	server http.Handler

	mu      sync.Mutex
	outages map[string]http.HandlerFunc
	deletes map[string][]string
}

func startAPI(t *testing.T) *api {
	a := &api{server: remote.NewServer(), outages: map[string]http.HandlerFunc{}, deletes: map[string][]string{}}
	front := httptest.NewServer(a)
	t.Cleanup(front.Close)
	a.URL = front.URL
	return a
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	namespace, path, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/meshes/"), ".")
	if outage := a.outages[namespace]; outage != nil {
		outage(w, r)
		return
	}
	if r.Method == http.MethodDelete {
		a.deletes[namespace] = append(a.deletes[namespace], path)
	}
	a.server.ServeHTTP(w, r)
}

func (a *api) setOutage(h *rig.Hands, outage http.HandlerFunc) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.outages[h.NS] = outage
}

// deleted returns the targets of the DELETE requests, in order and without retries.
func (a *api) deleted(h *rig.Hands) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Compact(slices.Clone(a.deletes[h.NS]))
}

func (a *api) objects(h *rig.Hands) map[string]string {
	reply := httptest.NewRecorder()
	a.server.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
	var all map[string]json.RawMessage
	rig.Must(h.T, json.Unmarshal(reply.Body.Bytes(), &all))
	ours := map[string]string{}
	for path, content := range all {
		if path, ok := strings.CutPrefix(path, "/meshes/"+h.NS+"."); ok {
			ours[path] = string(content)
		}
	}
	return ours
}

func (a *api) want(h *rig.Hands, paths ...string) {
	h.T.Helper()
	if got := slices.Sorted(maps.Keys(a.objects(h))); !slices.Equal(got, paths) {
		h.T.Fatalf("the API holds %q, want %q", got, paths)
	}
}

func awaitActive(h *rig.Hands, objs ...*rig.Object) {
	h.T.Helper()
	for _, obj := range objs {
		exampletest.AwaitCondition(h, obj, "Active=True")
	}
}

func TestMesh(t *testing.T) {
	api := startAPI(t)
	exampletest.Start(t, "-api", api.URL)
	// Each case starts from the sample, all of it active, in a namespace of its own.
	run := func(name string, test func(*testing.T, *rig.Hands)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := exampletest.ApplySample(t)
			awaitActive(h, shop, backend, cart)
			test(t, h)
		})
	}

	run("resources are mirrored", func(t *testing.T, h *rig.Hands) {
		h.Patch(backend, `spec: {port: 9090}`)
		awaitActive(h, backend)
		want := map[string]string{
			"shop":               `{"allowEgress":false}`,
			"shop/nodes/cart-v1": `{"mesh":"shop","port":9090}`,
			"shop/services/cart": `{"mesh":"shop","node":"cart-v1"}`,
		}
		if got := api.objects(h); !maps.Equal(got, want) {
			t.Errorf("the API holds %q, want %q", got, want)
		}
		move := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"mesh":"other"}}`))
		rig.WantError(t, h.Client.Patch(t.Context(), h.Placed(backend), move), "would leave the remote object behind")
	})

	run("deleting a resource cleans up its remote object", func(_ *testing.T, h *rig.Hands) {
		h.Delete(cart)
		exampletest.Await(h, rig.Gone, cart)
		api.want(h, "shop", "shop/nodes/cart-v1")
		h.Delete(backend)
		exampletest.Await(h, rig.Gone, backend)
		api.want(h, "shop")
	})

	run("a Mesh deletes its services, then its nodes, then itself", func(t *testing.T, h *rig.Hands) {
		other, otherNode := h.Create(mesh("other")), h.Create(node("other", "db"))
		awaitActive(h, other, otherNode)
		h.Hold(cart)
		h.Hold(backend)

		h.Delete(shop)
		exampletest.AwaitCondition(h, shop, "Active=False Deleting", "VirtualService", rig.HoldFinalizer)
		h.Want(rig.Intact, backend)
		h.Unhold(cart)
		exampletest.AwaitCondition(h, shop, "Active=False Deleting", "VirtualNode", rig.HoldFinalizer)
		h.Want(rig.Gone, cart)
		if _, ok := api.objects(h)["shop"]; !ok {
			t.Error("the remote mesh went before its VirtualNode")
		}
		h.Unhold(backend)
		exampletest.Await(h, rig.Gone, backend, shop)

		if got, want := api.deleted(h), []string{"shop/services/cart", "shop/nodes/cart-v1", "shop"}; !slices.Equal(got, want) {
			t.Errorf("deleted %q, want %q", got, want)
		}
		api.want(h, "other", "other/nodes/db")
		h.Want(rig.Intact, other, otherNode)
	})

	run("a Mesh waits while the API refuses to delete it", func(t *testing.T, h *rig.Hands) {
		foreign := "/meshes/" + h.NS + ".shop/nodes/foreign"
		rig.Must(t, api.Put(t.Context(), foreign, NodeSpec{}))
		h.Delete(shop)
		exampletest.AwaitCondition(h, shop, "Active=False Deleting", "not empty")
		api.want(h, "shop", "shop/nodes/foreign")

		exampletest.AwaitCondition(h, h.Create(node("shop", "late")), "Active=False Waiting", "being deleted")
		rig.Must(t, api.Delete(t.Context(), foreign))
		exampletest.Await(h, rig.Gone, shop)
		api.want(h)
	})

	run("a resource waits for its Mesh", func(_ *testing.T, h *rig.Hands) {
		early := h.Create(node("later", "early"))
		exampletest.AwaitCondition(h, early, "Active=False Waiting", "Mesh later is missing")
		h.Create(mesh("later"))
		awaitActive(h, early)
	})

	run("Active is Unknown with no answer, and False on a refusal", func(_ *testing.T, h *rig.Hands) {
		api.setOutage(h, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
		h.Patch(backend, `spec: {port: 1}`)
		exampletest.AwaitCondition(h, backend, "Active=Unknown Failed", "502")
		api.setOutage(h, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadRequest) })
		exampletest.AwaitCondition(h, backend, "Active=False Failed", "invalid")
		api.setOutage(h, nil)
		awaitActive(h, backend)
	})

	outages := map[string]http.HandlerFunc{
		"answers 503":       func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"drops connections": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	}
	for name, outage := range outages {
		run("it carries on after an API that "+name, func(_ *testing.T, h *rig.Hands) {
			api.setOutage(h, outage)
			added := h.Create(node("shop", "added"))
			h.Delete(cart)
			exampletest.AwaitCondition(h, added, "Active=Unknown Failed", "/nodes/added")
			exampletest.AwaitCondition(h, cart, "Active=Unknown Failed", "/services/cart")
			h.Want(rig.Terminating, cart)

			api.setOutage(h, nil)
			awaitActive(h, added)
			exampletest.Await(h, rig.Gone, cart)
			api.want(h, "shop", "shop/nodes/added", "shop/nodes/cart-v1")
		})
	}

	run("remote objects that are gone already or were never made", func(t *testing.T, h *rig.Hands) {
		api.setOutage(h, outages["answers 503"])
		unmade := h.Create(node("shop", "unmade"))
		exampletest.AwaitCondition(h, unmade, "Active=Unknown Failed")
		h.WantField(unmade, "metadata.finalizers", []string{remoteFinalizer})
		for _, path := range []string{"shop/services/cart", "shop/nodes/cart-v1", "shop"} {
			api.server.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodDelete, "/meshes/"+h.NS+"."+path, nil))
		}
		api.want(h)
		h.Delete(shop)
		exampletest.AwaitCondition(h, shop, "Active=False Deleting")

		api.setOutage(h, nil)
		exampletest.Await(h, rig.Gone, cart, backend, unmade, shop)
		api.want(h)
		if !slices.Contains(api.deleted(h), "shop/nodes/unmade") {
			t.Error("the clean-up of VirtualNode unmade was never tried")
		}
	})
}

func TestANewProcessFinishesTheDeletion(t *testing.T) {
	api := startAPI(t)
	stop := exampletest.Start(t, "-api", api.URL)
	h := exampletest.ApplySample(t)
	awaitActive(h, shop, backend, cart)
	h.Hold(cart)
	h.Delete(shop)
	exampletest.Await(h, rig.Terminating, cart)
	stop()

	h.Unhold(cart)
	h.Want(rig.Intact, backend)
	exampletest.Start(t, "-api", api.URL)
	exampletest.Await(h, rig.Gone, cart, backend, shop)
	api.want(h)
}
