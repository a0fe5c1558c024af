package applyset

import (
	"encoding/json"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/report"
)

func FuzzRecord(f *testing.F) {
	for _, scope := range []string{`{}`, `null`, `{"ConfigMap":["a","b"],"ClusterRole.rbac.authorization.k8s.io":[""]}`, `{"Pod":[]}`, `{"Pod.":["a"]}`, `{"Pod":["../a"]}`} {
		f.Add(`{"v":1,"id":"id","tool":"tool","scope":` + scope + `}`)
	}
	f.Add("")
	f.Fuzz(func(t *testing.T, text string) {
		rec, parsed, err := parseRecord(text)
		if err != nil {
			if parsed != nil {
				t.Fatalf("%q gave a scope beside the error %v", text, err)
			}
			return
		}
		// A kind that is named must not be read as having no members.
		encoded := encodeScope(parsed)
		if len(encoded) != len(rec.Scope) {
			t.Fatalf("%q gave %v", text, parsed)
		}
		rec.Scope = encoded
		written, err := json.Marshal(rec)
		if err != nil {
			t.Fatal(err)
		}
		if _, again, err := parseRecord(string(written)); err != nil || !again.Equal(parsed) {
			t.Fatalf("%q gave %v, and as %s then %v, %v", text, parsed, written, again, err)
		}
		if _, _, err := parseHints(hints(parsed, "")); err != nil {
			t.Fatalf("%q gave KEP lists that do not parse: %v", text, err)
		}
	})
}

func FuzzKEPLists(f *testing.F) {
	f.Add("", "")
	f.Add("ConfigMap,Deployment.apps", "a,b")
	f.Add("deployments.apps,,Secret", "b,a,a")
	f.Add("Deployment.apps/v1, Secret", "A")
	f.Fuzz(func(t *testing.T, kindList, namespaceList string) {
		read := func(kindList, namespaceList string) (scope, error) {
			kinds, namespaces, err := parseHints(kindList, namespaceList)
			product := scope{}
			for _, kind := range kinds {
				for _, ns := range append(namespaces, "home") {
					product.Insert(pair{kind, ns})
				}
			}
			return product, err
		}
		parsed, err := read(kindList, namespaceList)
		if err != nil {
			return
		}
		for p := range parsed {
			if strings.ContainsAny(p.kind.String()+p.namespace, "/%?, ") {
				t.Fatalf("%q would go into a URL", p)
			}
		}
		if again, err := read(hints(parsed, "home")); err != nil || !again.Equal(parsed) {
			t.Fatalf("got %v, and written out again %v, %v", parsed, again, err)
		}
		if again, err := decodeScope(encodeScope(parsed)); err != nil || !again.Equal(parsed) {
			t.Fatalf("got %v, and through the record %v, %v", parsed, again, err)
		}
	})
}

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

		set := &Set{id: "set", ref: report.Ref{Kind: "Secret", Namespace: "ns", Name: "parent"}}
		obj.Annotations[keys.Member] = set.marker(ref)
		if proven := keys.SetOf(ref, obj) == "set"; proven == strings.Contains(name, "/") {
			t.Fatalf("the marker of %q proves membership: %v", name, proven)
		}
	})
}
