package marks_test

import (
	"encoding/json"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/marks"
	"github.com/reconcilekit/reconcilekit/applyset/internal/stub"
	"github.com/reconcilekit/reconcilekit/internal/keys"
)

func TestOnlyANamespaceThatTheSetCreatedSaysSo(t *testing.T) {
	set := &marks.Set{ID: "set"}
	for name, c := range map[string]struct {
		kind string
		live *unstructured.Unstructured
		want string
	}{
		"created":            {"Namespace", nil, "set"},
		"applied again":      {"Namespace", stub.Object("Namespace", "a", keys.CreatedBy, "set"), "set"},
		"joined":             {"Namespace", stub.Object("Namespace", "a"), ""},
		"created by another": {"Namespace", stub.Object("Namespace", "a", keys.CreatedBy, "other"), ""},
		"another kind":       {"Secret", nil, ""},
	} {
		if _, annotations := set.For(stub.Ref(c.kind, "a"), c.live); annotations[keys.CreatedBy] != c.want {
			t.Errorf("%s: got %q, want %q", name, annotations[keys.CreatedBy], c.want)
		}
	}
}

func TestProtectionOnlyMakesAMemberSafer(t *testing.T) {
	const keep = `"annotations":{"reconcilekit.io/keep":"always"}`
	for name, c := range map[string]struct {
		desired, live []string
		owned         bool
		want          string
	}{
		"nothing is asked for":     {want: `{}`},
		"a new keep marker":        {desired: []string{keys.Keep, "always"}, want: `{` + keep + `}`},
		"a keep marker is dropped": {live: []string{keys.Keep, "always"}, want: `{}`},
		"paused":                   {desired: []string{keys.Keep, "always"}, live: []string{keys.Paused, "true"}, want: `{}`},
		"collected":                {owned: true, want: `{}`},
		"no longer collected":      {desired: []string{keys.Keep, "always"}, owned: true, want: `{` + keep + `,"ownerReferences":[]}`},
	} {
		p := stub.New(t)
		live := p.Member(stub.Object("Secret", "a", c.live...))
		if c.owned {
			live.SetOwnerReferences(stub.Owners("parent"))
		}
		set := &marks.Set{ID: p.Marks.ID, Owner: p.Marks.Owner}
		set.Owner.Refer, set.Owner.If = true, func(obj client.Object) bool { return !keys.MayBeKept(obj) }
		change, due := set.Protection(stub.Ref("Secret", "a"), stub.Object("Secret", "a", c.desired...), live)
		got, err := json.Marshal(change)
		if err != nil || string(got) != c.want || due != (c.want != `{}`) {
			t.Errorf("%s: got %s, due %v, %v; want %s", name, got, due, err, c.want)
		}
	}
}
