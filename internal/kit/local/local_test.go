package local

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

func configMap(namespace, name string) client.Object {
	return object.Named(report.Ref{Kind: "ConfigMap", Namespace: namespace, Name: name}, "v1")
}

func marked(obj client.Object, value string) client.Object {
	return object.Annotated(obj, keys.LocalConfig, value)
}

func TestLocalObjectsAreTakenOutOfTheListAndSkipped(t *testing.T) {
	desired := []client.Object{marked(configMap("ns", "a"), "True"), marked(configMap("ns", "b"), "false"), nil, configMap("ns", "c")}
	given := slices.Clone(desired)
	locals, others := Take(scheme.Scheme, "ns", desired)
	if !slices.Equal(others, given[1:]) || !slices.Equal(desired, given) {
		t.Errorf("got %v, and the list has become %v", others, desired)
	}
	if got := fmt.Sprint(locals.Skipped()); !locals.Any() || got != "[skipped ConfigMap ns/a: it is marked config.kubernetes.io/local-config]" {
		t.Errorf("got %s", got)
	}
}

func TestAMemberThatHasBecomeLocalIsMarkedInACopy(t *testing.T) {
	for _, c := range []struct {
		local, member string
		want          bool
	}{{"ns", "ns", true}, {"", "ns", true}, {"ns", "", true}, {"", "other", false}, {"other", "ns", false}} {
		locals, _ := Take(scheme.Scheme, "ns", []client.Object{marked(configMap(c.local, "a"), "true")})
		members := []client.Object{configMap(c.member, "a"), configMap(c.member, "b")}
		got := locals.Mark(members)
		if object.HasAnnotation(got[0], keys.LocalConfig) != c.want || got[1] != members[1] || members[0].GetAnnotations() != nil {
			t.Errorf("namespaces %+v: got %v from %v", c, got, members)
		}
	}
}

// unlistable panics if it is listed.
type unlistable struct{ Set }

func (unlistable) Undesired() []report.Ref {
	return []report.Ref{{Kind: "ConfigMap", Namespace: "ns", Name: "dropped"}}
}

func TestALocalObjectThatIsNoMemberCostsNoList(t *testing.T) {
	locals, _ := Take(scheme.Scheme, "ns", []client.Object{marked(configMap("ns", "a"), "true")})
	if got := locals.Release(t.Context(), unlistable{}, nil, waves.Options{}); got != nil {
		t.Fatalf("got %v", got)
	}
}
