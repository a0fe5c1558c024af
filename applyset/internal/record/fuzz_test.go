package record

import (
	"encoding/json"
	"strings"
	"testing"
)

func FuzzRecord(f *testing.F) {
	for _, scope := range []string{`{}`, `null`, `{"ConfigMap":["a","b"],"ClusterRole.rbac.authorization.k8s.io":[""]}`, `{"Pod":[]}`, `{"Pod.":["a"]}`, `{"Pod":["../a"]}`} {
		f.Add(`{"v":1,"id":"id","tool":"tool","scope":` + scope + `}`)
	}
	f.Add("")
	f.Fuzz(func(t *testing.T, text string) {
		rec, parsed, err := parse(text)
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
		if _, again, err := parse(string(written)); err != nil || !again.Equal(parsed) {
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
		read := func(kindList, namespaceList string) (Scope, error) {
			kinds, namespaces, err := parseHints(kindList, namespaceList)
			product := Scope{}
			for _, kind := range kinds {
				for _, ns := range append(namespaces, "home") {
					product.Insert(Pair{kind, ns})
				}
			}
			return product, err
		}
		parsed, err := read(kindList, namespaceList)
		if err != nil {
			return
		}
		for p := range parsed {
			if strings.ContainsAny(p.Kind.String()+p.Namespace, "/%?, ") {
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
