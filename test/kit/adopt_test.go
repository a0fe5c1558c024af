package kit_test

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestOnlyTheChildrenOfTheNamedManagersAreTakenOverUnasked(t *testing.T) {
	for name, tc := range map[string]struct {
		takeover applyset.Takeover
		state    string
	}{
		"Managers":    {applyset.Takeover{Managers: []string{oldManager}}, rig.Intact},
		"AllChildren": {applyset.Takeover{Managers: []string{oldManager}, AllChildren: true}, rig.Gone},
		"no Managers": {applyset.Takeover{}, rig.Gone},
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t)
			c.Options.Apply.Takeover = tc.takeover
			c.Options.Apply.Takeover.Kinds = []schema.GroupKind{{Kind: "Secret"}}
			old := oldOperator(c).Create(controlledBy(c.Parent, rig.Secret("old")))
			unported, wanted := c.Create(controlledBy(c.Parent, rig.Secret("unported"))), c.Create(controlledBy(c.Parent, rig.Secret("wanted")))
			c.Converge(rig.Secret("wanted"))
			wantSameUID(t, c, wanted)
			c.Want(rig.Gone, old)
			c.Want(tc.state, unported)
			if tc.state == rig.Intact {
				c.WantField(unported, "metadata.resourceVersion", unported.GetResourceVersion())
			}
		})
	}
}

func TestATakeoverWithCollectLeavesTheOwnerRefAsItIs(t *testing.T) {
	c := kitrig.New(t, migrating, collecting)
	child, kept := rig.ConfigMap("child"), rig.ConfigMap("kept", "keep=always")
	refs := rig.Field(oldOperator(c).Create(controlledBy(c.Parent, child)), "metadata.ownerReferences")
	rig.WantText(t, fmt.Sprint(refs), "blockOwnerDeletion:true")
	oldOperator(c).Create(controlledBy(c.Parent, kept))
	c.Converge(child, kept)
	c.WantField(child, "metadata.ownerReferences", refs)
	c.WantField(kept, "metadata.ownerReferences", nil)

	c.Options.Apply = applyset.Options{}
	c.Restart()
	c.Recorder.Reset()
	c.Converge(child, kept)
	wantTally(t, c, tally{"list": 2, "watch": 1})
	for _, value := range []string{"second", "third"} {
		c.Converge(rig.Set(child, "data.key", value), kept)
		c.WantField(child, "metadata.ownerReferences", refs)
	}
}

func TestAnIgnoredKeyStaysWhenItsWholeMapIsDropped(t *testing.T) {
	for _, path := range []string{"metadata.labels.x", "metadata.annotations.x", "spec.template.metadata.annotations.x"} {
		t.Run(path, func(t *testing.T) {
			c := kitrig.New(t, noWait)
			c.Options.Apply.IgnoreFields = map[schema.GroupKind][]string{{Group: "apps", Kind: "Deployment"}: {path}}
			web := rig.Deployment("web")
			c.Converge(rig.Set(web, path, "first"))
			c.Converge(web)
			c.WantField(web, path, "first")
			wantIdle(t, c, web)
			c.Restart()
			c.Converge(web)
			wantTally(t, c, tally{"list": 2, "watch": 1})
		})
	}
}

func TestAMemberThatLostItsAnnotationsUnseenIsAMemberAgain(t *testing.T) {
	c := kitrig.New(t)
	member, copied, claimed := rig.ConfigMap("member"), rig.ConfigMap("copied"), rig.ConfigMap("claimed")
	c.Converge(member, claimed)
	before := c.Get(member)
	c.Patch(member, `metadata: {annotations: null}`)
	c.Edit(claimed, func(live *rig.Object) {
		live.SetAnnotations(nil)
		live.SetOwnerReferences(controlledBy(before, live).GetOwnerReferences())
	})
	c.Create(rig.Set(copied, "metadata.labels", rig.Field(before, "metadata.labels")))
	c.Restart()
	res, err := c.Sync(member, copied, claimed)
	rig.WantError(t, err, "/copied: it exists outside this set", "/claimed: it exists outside this set")
	entry(t, res, report.Configured, member)
	wantSameUID(t, c, before)
	c.WantField(member, "metadata.annotations", rig.Field(before, "metadata.annotations"))
}
