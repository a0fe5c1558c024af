package marks

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/converge"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/report"
)

func FuzzMemberMarker(f *testing.F) {
	f.Add("set/apps/Deployment/ns/web/x.io/App/ns/parent", "web")
	f.Add("set/apps/Deployment/ns/web/x.io/App/ns/parent", "web-copy")
	f.Add("set/apps/Deployment/ns/a/b/x.io/App/ns/parent", "a/b")
	f.Add("////////", "system:node")
	f.Fuzz(func(t *testing.T, text, name string) {
		ref := report.Ref{Group: "apps", Kind: "Deployment", Namespace: "ns", Name: name}
		obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
			Labels: map[string]string{keys.PartOf: "set"}, Annotations: map[string]string{keys.Member: text}}}
		if m := keys.ReadMarker(obj); m != (keys.Marker{}) && m.String() != text {
			t.Fatalf("%q was read as %q", text, m)
		}
		if keys.SetOf(ref, obj) != "" && !strings.HasPrefix(text, "set/apps/Deployment/ns/"+name+"/") {
			t.Fatalf("%q passed for the marker of %s", text, ref)
		}

		set := Set{ID: "set", Owner: converge.Owner{Ref: report.Ref{Kind: "Secret", Namespace: "ns", Name: "parent"}}}
		obj.Annotations[keys.Member] = set.Marker(ref)
		if proven := keys.SetOf(ref, obj) == "set"; proven == strings.Contains(name, "/") {
			t.Fatalf("the marker of %q proves membership: %v", name, proven)
		}
	})
}
