package takeover_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset/internal/past"
	"github.com/reconcilekit/reconcilekit/applyset/internal/stub"
	"github.com/reconcilekit/reconcilekit/applyset/internal/takeover"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
)

func planned(p *stub.Parts, opts takeover.Options, desired ...client.Object) *takeover.Takeover {
	view := p.Observed(desired...)
	k := &takeover.Takeover{
		Options: opts, Kinds: p.Kinds, Parent: p.Parent, Marks: p.Marks, Engine: p.Engine, View: view, Strays: &takeover.Strays{},
		Past: &past.Reader{API: p.API, Parent: p.Parent, Marks: p.Marks, Desired: view.Desired},
	}
	k.Plan()
	return k
}

func TestWhichExistingObjectsASetMayWriteTo(t *testing.T) {
	const outside, askToAdopt = "it exists outside this set", "; turn on adoption (Adopt) to take it in"
	for name, c := range map[string]struct {
		label, controller string
		marked, adopt     bool
		sets              []string
		refusal           string
	}{
		"a stranger":             {refusal: outside + askToAdopt},
		"an adopted one":         {adopt: true},
		"a released member":      {marked: true},
		"another's child":        {controller: "other", adopt: true, refusal: outside + ", and is controlled by ConfigMap other"},
		"in another set":         {label: "other", adopt: true, refusal: outside + ", in the set other"},
		"in a set that it takes": {label: "other", sets: []string{"other"}},
	} {
		p := stub.New(t)
		k, live := planned(p, takeover.Options{Sets: c.sets}, stub.Object("Secret", "a")), stub.Object("Secret", "a")
		k.Adopt = c.adopt
		if c.label != "" {
			live.SetLabels(map[string]string{keys.PartOf: c.label})
		}
		if c.marked {
			live.SetAnnotations(map[string]string{keys.Member: p.Marks.Marker(stub.Ref("Secret", "a"))})
		}
		if c.controller != "" {
			live.SetOwnerReferences(stub.Owners(c.controller))
		}
		got := ""
		if err := k.Claim(t.Context(), k.View.Desired.All[0], live).Refusal; err != nil {
			got = err.Error()
		}
		if got != c.refusal {
			t.Errorf("%s: got %q, want %q", name, got, c.refusal)
		}
	}
}

func TestChildrenAreTakenOnlyAtTheFirstSyncUnlessAllAreMeant(t *testing.T) {
	for name, c := range map[string]struct {
		recorded, all, taken bool
		requests             string
	}{
		"the first sync":      {taken: true, requests: "list ConfigMap, list Secret, list Secret, patch child"},
		"a later one":         {recorded: true},
		"all, at a later one": {recorded: true, all: true, taken: true, requests: "get child, list Secret, patch child"},
	} {
		p := stub.New(t)
		if c.recorded {
			p.Record("ConfigMap")
		}
		child := p.Store(stub.Object("Secret", "child"))
		child.SetOwnerReferences(stub.Owners("parent"))
		p.Store(stub.Object("Secret", "stranger")).SetOwnerReferences(stub.Owners("other"))

		k := planned(p, takeover.Options{Kinds: []schema.GroupKind{object.Secret}, AllChildren: c.all}, stub.Object("ConfigMap", "a"))
		_, err := k.Begin(t.Context())
		p.Must(err)
		pairs, err := k.Take(t.Context())
		p.Must(err)
		if marked := p.Marks.Has(stub.Ref("Secret", "child"), child); marked != c.taken || pairs.Equal(stub.Scope("Secret")) != c.taken {
			t.Errorf("%s: marked is %v, and the pairs are %v", name, marked, pairs)
		}
		if got := p.API.Requests(); got != c.requests || k.Pending() {
			t.Errorf("%s: pending is %v after the requests %q", name, k.Pending(), got)
		}
	}
}
