package ownerref_test

import (
	"slices"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/ownerref"
)

func TestMain(m *testing.M) {
	rig.Main(m, "--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
}

// key is the label and the annotation of the label form. It is part of the stored format.
const key = "reconcilekit.io/owner"

// fixture is an owner in NS, and a second namespace.
type fixture struct {
	*rig.Hands
	owners ownerref.Owners
	owner  *rig.Object
	far    string
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	h := rig.NewHands(t)
	return &fixture{Hands: h, owners: ownerref.Owners{Client: h.Client}, owner: h.Create(rig.App("shop")), far: rig.Cluster().Namespace(t)}
}

// child creates obj as a child of owner.
func (f *fixture) child(owner, obj *rig.Object) *rig.Object {
	f.T.Helper()
	obj = f.Placed(obj)
	rig.Must(f.T, f.owners.Set(owner, obj))
	return f.Create(obj)
}

func (f *fixture) farConfigMap(name string) *rig.Object { return rig.In(f.far, rig.ConfigMap(name)) }

// The forms of ownership.
const (
	native  = "native"
	byLabel = "by label"
)

func (f *fixture) wantForm(want string, owner *rig.Object, children ...*rig.Object) {
	f.T.Helper()
	for _, child := range children {
		live := f.Get(child)
		hasRef, hasLabel := len(live.GetOwnerReferences()) > 0, live.GetLabels()[key] != ""
		if !f.owners.Has(owner, live) || hasRef != (want == native) || hasLabel != (want == byLabel) {
			f.T.Fatalf("%s is not owned %s: %v", child.GetName(), want, live.Object["metadata"])
		}
	}
}

func (f *fixture) wantChildren(owner *rig.Object, list client.ObjectList, want []*rig.Object, opts ...client.ListOption) {
	f.T.Helper()
	got, err := f.owners.List(f.T.Context(), f.owners.Client, owner, list, opts...)
	rig.Must(f.T, err)
	if !slices.Equal(names(got), names(want)) {
		f.T.Fatalf("got the children %q, want %q", names(got), names(want))
	}
}

func names[T client.Object](objs []T) (all []string) {
	for _, obj := range objs {
		all = append(all, client.ObjectKeyFromObject(obj).String())
	}
	return all
}

func objects(objs ...*rig.Object) []*rig.Object { return objs }
