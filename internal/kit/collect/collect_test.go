package collect

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/reconcilekit/reconcilekit/internal/keep"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

func member(namespace string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "a"}}
}

func kept(obj client.Object) client.Object { return object.Annotated(obj, keys.Keep, "teardown") }

func TestWhatTheGarbageCollectorCannotTakeIsRefusedUnlessItIsKept(t *testing.T) {
	inNS, namespace := report.Ref{Namespace: "ns"}, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	for name, c := range map[string]struct {
		collector Collector
		obj       client.Object
		want      string
	}{
		"beside the parent":       {Collector{Ref: inNS}, member("ns"), "<nil>"},
		"elsewhere":               {Collector{Ref: inNS}, member("other"), "outside the parent's namespace"},
		"elsewhere, and kept":     {Collector{Ref: inNS}, kept(member("other")), "<nil>"},
		"elsewhere, and orphaned": {Collector{Ref: inNS, Orphan: true}, member("other"), "<nil>"},
		"a cluster-scoped parent": {Collector{}, member("other"), "<nil>"},
		"remote":                  {Collector{Remote: true}, member("ns"), "another cluster"},
		"a Namespace that stays":  {Collector{}, namespace, "<nil>"},
		"a Namespace that goes":   {Collector{Keep: keep.Rules{DeleteNamespaces: true}}, namespace, "even while it is in use"},
	} {
		c.collector.Scheme = scheme.Scheme
		if err := c.collector.Check([]client.Object{c.obj}); !strings.Contains(fmt.Sprint(err), c.want) || err != nil && !report.IsPermanent(err) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
}

type listed []client.Object

func (l listed) Members(context.Context) ([]client.Object, error) { return l, nil }

func TestTheFinalizerGoesOnlyWhenEveryOwnerRefIsRight(t *testing.T) {
	const waits = "[pending ConfigMap ns/a: the parent keeps its finalizer until this member's ownerRefs are right]"
	const unchanged = "[unchanged ConfigMap ns/a]"
	owned := member("ns")
	owned.OwnerReferences = []metav1.OwnerReference{{UID: "1"}}
	for name, c := range map[string]struct {
		live           client.Object
		resizing, held bool
		want           string
	}{
		"owned":          {live: owned, want: unchanged},
		"kept":           {live: kept(member("ns")), want: unchanged},
		"not owned":      {live: member("ns"), held: true, want: waits},
		"kept but owned": {live: kept(owned), held: true, want: waits},
		"in a resize":    {live: owned, resizing: true, held: true, want: unchanged},
	} {
		parent := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "parent", UID: "1", Finalizers: []string{keys.Finalizer("")}}}
		if c.resizing {
			parent.Annotations = map[string]string{keys.Resize(""): "x"}
		}
		collector := Collector{Parents: fake.NewClientBuilder().WithObjects(parent).Build(), Scheme: scheme.Scheme, Parent: parent}
		entries := report.Entries{{Ref: object.RefOf(object.ConfigMap, owned), Action: report.Unchanged}}
		entries, err := collector.HandOver(t.Context(), listed{c.live}, entries)
		if err != nil || fmt.Sprint(entries) != c.want {
			t.Errorf("%s: got %v, %v", name, entries, err)
		}
		parent.DeletionTimestamp = &metav1.Time{}
		if collector.TearsDown() == c.held {
			t.Errorf("%s: the parent has the finalizers %v", name, parent.Finalizers)
		}
	}
}
