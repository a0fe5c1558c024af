package rig

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
)

// HoldFinalizer is the finalizer with which a test holds an object.
const HoldFinalizer = "test.reconcilekit.io/hold"

// Hands acts on the cluster as a person would, with an administrator's rights.
// An object without a namespace is taken to be in NS.
type Hands struct {
	T       testing.TB
	Cluster *clustertest.Cluster
	Client  client.Client
	NS      string
}

// NewHands returns Hands in a new namespace of Cluster.
func NewHands(t testing.TB) *Hands {
	c := Cluster()
	return &Hands{T: t, Cluster: c, Client: client.WithFieldOwner(c.Client(), "hands"), NS: c.Namespace(t)}
}

// Placed returns a copy of obj with the namespace that it has on the cluster.
func (h *Hands) Placed(obj *Object) *Object {
	obj = obj.DeepCopy()
	if namespaced, err := h.Client.IsObjectNamespaced(obj); obj.GetNamespace() == "" && (namespaced || err != nil) {
		obj.SetNamespace(h.NS)
	}
	return obj
}

// Find returns the live object, or nil.
func (h *Hands) Find(obj *Object) *Object {
	h.T.Helper()
	live := h.Placed(obj)
	err := h.Client.Get(h.T.Context(), client.ObjectKeyFromObject(live), live)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil
	}
	Must(h.T, err)
	return live
}

// Get returns the live object, which must exist.
func (h *Hands) Get(obj *Object) *Object {
	h.T.Helper()
	live := h.Find(obj)
	if live == nil {
		h.T.Fatalf("%s %s does not exist", obj.GetKind(), obj.GetName())
	}
	return live
}

// Create returns the created object.
func (h *Hands) Create(obj *Object) *Object {
	h.T.Helper()
	obj = h.Placed(obj)
	Must(h.T, h.Client.Create(h.T.Context(), obj))
	return obj
}

// Delete does not wait.
func (h *Hands) Delete(obj *Object, opts ...client.DeleteOption) {
	h.T.Helper()
	Must(h.T, h.Client.Delete(h.T.Context(), h.Placed(obj), opts...))
}

func (h *Hands) mergePatch(format string, args ...any) client.Patch {
	data, err := json.Marshal(YAML(format, args...).Object)
	Must(h.T, err)
	return client.RawPatch(types.MergePatchType, data)
}

// Patch sends a merge patch, written as YAML.
func (h *Hands) Patch(obj *Object, format string, args ...any) {
	h.T.Helper()
	Must(h.T, h.Client.Patch(h.T.Context(), h.Placed(obj), h.mergePatch(format, args...)))
}

// PatchStatus is Patch for the status subresource.
func (h *Hands) PatchStatus(obj *Object, format string, args ...any) {
	h.T.Helper()
	Must(h.T, h.Client.Status().Patch(h.T.Context(), h.Placed(obj), h.mergePatch(format, args...)))
}

// Edit reads, changes and updates.
func (h *Hands) Edit(obj *Object, change func(*Object)) {
	h.T.Helper()
	Must(h.T, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live := h.Get(obj)
		change(live)
		return h.Client.Update(h.T.Context(), live)
	}))
}

// Hold adds HoldFinalizer.
func (h *Hands) Hold(obj *Object) {
	h.T.Helper()
	h.Edit(obj, func(live *Object) { live.SetFinalizers(append(live.GetFinalizers(), HoldFinalizer)) })
}

// Unhold removes HoldFinalizer.
func (h *Hands) Unhold(obj *Object) {
	h.T.Helper()
	h.Edit(obj, func(live *Object) {
		live.SetFinalizers(slices.DeleteFunc(live.GetFinalizers(), func(f string) bool { return f == HoldFinalizer }))
	})
}

// MarkReady stands in for a kubelet.
func (h *Hands) MarkReady(obj *Object) {
	h.T.Helper()
	Must(h.T, h.Cluster.MarkReady(h.T.Context(), h.Placed(obj)))
}

// The states of an object.
const (
	Gone        = "gone"
	Terminating = "terminating"
	Intact      = "intact"
)

// Are returns an error unless all objs are in the state.
func (h *Hands) Are(state string, objs ...*Object) error {
	h.T.Helper()
	for _, obj := range objs {
		got := Gone
		if live := h.Find(obj); live != nil && live.GetDeletionTimestamp() != nil {
			got = Terminating
		} else if live != nil {
			got = Intact
		}
		if got != state {
			return fmt.Errorf("%s %s is %s, want %s", obj.GetKind(), obj.GetName(), got, state)
		}
	}
	return nil
}

// Want ends the test unless all objs are in the state now.
func (h *Hands) Want(state string, objs ...*Object) {
	h.T.Helper()
	Must(h.T, h.Are(state, objs...))
}

// WantField ends the test unless the live object has the value at the dotted path.
func (h *Hands) WantField(obj *Object, path string, want any) {
	h.T.Helper()
	if got := Field(h.Get(obj), path); fmt.Sprint(got) != fmt.Sprint(want) {
		h.T.Fatalf("%s %s has %s = %v, want %v", obj.GetKind(), obj.GetName(), path, got, want)
	}
}
