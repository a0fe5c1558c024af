package members_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/members"
	"github.com/reconcilekit/reconcilekit/applyset/internal/stub"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestEachObjectIsPlacedOrRefused(t *testing.T) {
	in := func(namespace, kind, name string) client.Object {
		obj := stub.Object(kind, name)
		obj.SetNamespace(namespace)
		return obj
	}
	for name, c := range map[string]struct {
		objs               []client.Object
		namespace, problem string
	}{
		"no namespace":      {objs: []client.Object{in("", "Secret", "a")}, namespace: "ns"},
		"its own namespace": {objs: []client.Object{in("other", "Secret", "a")}, namespace: "other"},
		"cluster-scoped":    {objs: []client.Object{in("ns", "Namespace", "a")}},
		"twice once placed": {objs: []client.Object{in("", "Secret", "a"), in("ns", "Secret", "a")}, problem: "in the desired list twice"},
		"the parent":        {objs: []client.Object{in("", "ConfigMap", "parent")}, problem: "it is the parent"},
		"a path as a name":  {objs: []client.Object{in("", "Secret", "a/b")}, problem: "no object can have that name"},
		"an unknown kind":   {objs: []client.Object{in("", "Widget", "a")}, problem: "no such kind"},
	} {
		p, given := stub.New(t), c.objs[0].GetNamespace()
		list, err := members.Read(t.Context(), c.objs, members.Options{Scheme: scheme.Scheme, Kinds: p.Kinds, Engine: p.Engine})
		if err == nil {
			err = list.All[0].Err
		}
		switch {
		case (err != nil) != (c.problem != "") || err != nil && !strings.Contains(err.Error(), c.problem):
			t.Errorf("%s: got the error %v, want %q", name, err, c.problem)
		case err == nil && list.All[0].Ref.Namespace != c.namespace:
			t.Errorf("%s: it is placed as %s", name, list.All[0].Ref)
		case c.objs[0].GetNamespace() != given:
			t.Errorf("%s: the caller's object was changed", name)
		}
	}
}

func TestAnAbsentKindIsSkippedOnlyIfItIsOptional(t *testing.T) {
	for optional, want := range map[string]report.Action{"Widget": report.Skipped, "Gadget": ""} {
		p := stub.New(t)
		list, err := members.Read(t.Context(), []client.Object{stub.Object("Widget", "a")}, members.Options{
			Scheme: scheme.Scheme, Kinds: p.Kinds, Engine: p.Engine, Absent: &p.Memory.Absent, OptionalKinds: []schema.GroupKind{{Kind: optional}},
		})
		p.Must(err)
		if entry, skipped := list.All[0].Skipped(); entry.Action != want || skipped != (want != "") {
			t.Errorf("with an optional %s: got %q, want %q", optional, entry.Action, want)
		}
		if got := list.Has(report.Ref{Kind: "Widget", Name: "a"}); got != (want != "") {
			t.Errorf("with an optional %s: its cluster-scoped name is desired: %v", optional, got)
		}
	}
}

func TestTheDigestFollowsTheMembersContentAlone(t *testing.T) {
	digest := func(objs ...client.Object) string {
		p := stub.New(t)
		sum, err := p.Desired(objs...).Digest()
		p.Must(err)
		return sum
	}
	a, b := stub.Object("ConfigMap", "a"), stub.Object("ConfigMap", "b")
	for name, c := range map[string]struct {
		objs []client.Object
		same bool
	}{
		"another order":      {[]client.Object{b, a}, true},
		"an external object": {[]client.Object{a, b, stub.Object("ConfigMap", "c", keys.Ownership, "external")}, true},
		"a changed member":   {[]client.Object{a, stub.Object("ConfigMap", "b", "k", "v")}, false},
		"a dropped member":   {[]client.Object{a}, false},
	} {
		if same := digest(c.objs...) == digest(a, b); same != c.same {
			t.Errorf("%s: the digest is the same: %v", name, same)
		}
	}
}
