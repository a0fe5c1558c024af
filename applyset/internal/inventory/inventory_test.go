package inventory_test

import (
	"errors"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/applyset/internal/inventory"
	"github.com/reconcilekit/reconcilekit/applyset/internal/observe"
	"github.com/reconcilekit/reconcilekit/applyset/internal/record"
	"github.com/reconcilekit/reconcilekit/applyset/internal/stub"
)

func of(p *stub.Parts, view *observe.View) *inventory.Inventory {
	return &inventory.Inventory{View: view, Parent: p.Parent, Marks: p.Marks, Engine: p.Engine}
}

func TestAKindLeavesTheRecordOnlyOnceAListShowsItEmpty(t *testing.T) {
	both := stub.Scope("ConfigMap", "Secret")
	for name, c := range map[string]struct {
		// since is what happens to the undesired Secret after the cluster was observed.
		since   func(*stub.API, *unstructured.Unstructured)
		dropped []string
		scope   record.Scope
		fails   bool
	}{
		"still there": {since: func(*stub.API, *unstructured.Unstructured) {}, dropped: []string{"old"}, scope: both},
		"deleted":     {since: func(api *stub.API, _ *unstructured.Unstructured) { api.Objects = api.Objects[:1] }, scope: stub.Scope("ConfigMap")},
		"released":    {since: func(_ *stub.API, old *unstructured.Unstructured) { old.SetLabels(nil) }, scope: stub.Scope("ConfigMap")},
		"stripped": {dropped: []string{"old"}, scope: both, since: func(_ *stub.API, old *unstructured.Unstructured) {
			old.SetLabels(nil)
			old.SetAnnotations(nil)
		}},
		"replaced by a stranger": {scope: stub.Scope("ConfigMap"), since: func(api *stub.API, _ *unstructured.Unstructured) {
			api.Objects[1] = stub.Object("Secret", "old")
		}},
		"not to be listed": {fails: true, scope: both, since: func(api *stub.API, _ *unstructured.Unstructured) {
			api.Fail = map[string]error{"list Secret": errors.New("down")}
		}},
	} {
		p := stub.New(t)
		p.Record("ConfigMap", "Secret")
		p.Member(stub.Object("ConfigMap", "a"))
		old := p.Member(stub.Object("Secret", "old"))
		v := of(p, p.Observed(stub.Object("ConfigMap", "a")))
		c.since(p.API, old)

		objs, err := v.Pruner(nil).Dropped(t.Context())
		var dropped []string
		for _, obj := range objs {
			dropped = append(dropped, obj.GetName())
		}
		if (err != nil) != c.fails || !slices.Equal(dropped, c.dropped) || !p.Parent.Record.Scope.Equal(c.scope) {
			t.Errorf("%s: got %v, %v and the scope %v", name, dropped, err, p.Parent.Record.Scope)
		}
	}
}

func TestOnlyWhatAnEarlierParentHasLeftIsReleased(t *testing.T) {
	p := stub.New(t)
	p.Parent.Object.SetCreationTimestamp(metav1.Unix(100, 0))
	remnant := p.Member(stub.Object("Secret", "remnant"))
	p.Member(stub.Object("Secret", "desired"))
	p.Member(stub.Object("Secret", "owned")).SetOwnerReferences(stub.Owners("parent"))
	p.Member(stub.Object("Secret", "younger")).SetCreationTimestamp(metav1.Unix(150, 0))

	p.Must(of(p, p.Observed(stub.Object("Secret", "desired"))).ReleaseRemnants(t.Context(), stub.Scope("Secret")))
	if got := p.API.Requests(); got != "list Secret, patch remnant" || len(remnant.GetLabels()) > 0 {
		t.Errorf("after the requests %q, the remnant has the labels %v", got, remnant.GetLabels())
	}
}
