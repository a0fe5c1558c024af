package kit_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

func generating(c *kitrig.Case) {
	c.Options.Generate = func(context.Context, client.Object) (map[string][]byte, error) {
		return map[string][]byte{"password": []byte(rand.Text())}, nil
	}
}

func TestAKeepMarkerArrivesWhateverHoldsTheApply(t *testing.T) {
	secret := rig.Secret("secret", "wave=1")
	for name, hold := range map[string]func(c *kitrig.Case, kept *rig.Object) []*rig.Object{
		"an unready wave": func(_ *kitrig.Case, kept *rig.Object) []*rig.Object {
			return []*rig.Object{rig.Deployment("hangs"), kept}
		},
		"a failed wave": func(_ *kitrig.Case, kept *rig.Object) []*rig.Object {
			return []*rig.Object{rig.ConfigMap("In_valid"), kept}
		},
		"a refused change": func(_ *kitrig.Case, kept *rig.Object) []*rig.Object {
			return []*rig.Object{rig.Set(kept, "type", "example.com/other")}
		},
		"a misspelt annotation": func(_ *kitrig.Case, kept *rig.Object) []*rig.Object { return []*rig.Object{rig.With(kept, "wvae=2")} },
		"a refused order": func(_ *kitrig.Case, kept *rig.Object) []*rig.Object {
			return []*rig.Object{rig.ConfigMap("other", "wave=x"), kept}
		},
		"a refused annotation": func(_ *kitrig.Case, kept *rig.Object) []*rig.Object {
			return []*rig.Object{rig.ConfigMap("other", "recreate=yes"), kept}
		},
		"a duplicate": func(_ *kitrig.Case, kept *rig.Object) []*rig.Object { return []*rig.Object{kept, kept} },
		"BeforeChange": func(c *kitrig.Case, kept *rig.Object) []*rig.Object {
			c.Options.Apply.BeforeChange = func(context.Context, report.Change) (report.Status, error) { return report.Status{}, nil }
			return []*rig.Object{kept}
		},
	} {
		for _, mode := range []string{"finalizer", "Collect", "OwnerRefs"} {
			t.Run(name+"/"+mode, func(t *testing.T) {
				c := kitrig.New(t)
				c.Options.Collect, c.Options.Apply.OwnerRefs = mode == "Collect", mode == "OwnerRefs"
				c.Converge(secret)
				marker := map[string]string{"finalizer": "keep=always", "Collect": "keep=teardown", "OwnerRefs": "helm.sh/resource-policy=keep"}[mode]
				res, _ := c.Sync(hold(c, rig.With(rig.Set(secret, "stringData.key", "new"), marker))...)
				rig.Equal(t, "done", res.Done(), false)
				c.WantField(secret, "data.key", "dmFsdWU=")
				c.WantField(secret, "metadata.ownerReferences", nil)
				if mode != "Collect" {
					c.Restart()
					c.Finish()
					wantReleased(t, c, secret)
				}
			})
		}
	}
}

func TestProtectionCostsNothingOnceItIsThereAndGoesWithTheWish(t *testing.T) {
	c := kitrig.New(t, collecting)
	hangs, secret := rig.Deployment("hangs"), rig.Secret("secret", "wave=1")
	c.Converge(secret, rig.ConfigMap("dropped"))
	waiting := c.Syncing(hangs, rig.With(secret, "keep=always"))
	pass(t, waiting)
	c.Restart()
	pass(t, waiting)
	c.Recorder.Reset()
	pass(t, waiting)
	wantNone(t, c.Recorder.Requests())

	c.Converge(secret)
	rig.Equal(t, "the marker", c.Get(secret).GetAnnotations()[prune.KeepAnnotation], "")
	rig.Must(t, owned(c, true, secret)(kitResult{}))
}

func TestProtectionTakesNoneAwayAndLeavesAPausedMemberAlone(t *testing.T) {
	c := kitrig.New(t, unwatched)
	crossed, paused, byHand := rig.Secret("crossed", "wave=1"), rig.Secret("paused", "wave=1"), rig.Secret("by-hand", "wave=1")
	c.Converge(rig.With(crossed, "keep=teardown"), paused, byHand)
	c.Patch(byHand, `metadata: {annotations: {reconcilekit.io/paused: "true"}}`)
	c.Recorder.Reset()
	pass(t, c.Syncing(rig.Deployment("hangs"), rig.With(crossed, "keep=prune"), rig.With(paused, "keep=always", "paused=true"), rig.With(byHand, "keep=always")))
	wantNames(t, names(c, "patch"), "crossed")
	rig.Equal(t, "the marker", c.Get(crossed).GetAnnotations()[prune.KeepAnnotation], "always")
}

func TestAFailedProtectionHoldsThePruneAndNoApply(t *testing.T) {
	for _, pruneFirst := range []bool{false, true} {
		t.Run(fmt.Sprint("PruneFirst ", pruneFirst), func(t *testing.T) {
			c := kitrig.New(t, unwatched)
			c.Options.PruneFirst = pruneFirst
			secret, dropped, cure := rig.Secret("secret"), rig.ConfigMap("dropped"), rig.ConfigMap("cure")
			c.Converge(secret, dropped)
			c.Inject(refuse("patch", "secrets"))
			res, err := c.Sync(rig.With(secret, "keep=always"), cure)
			rig.WantError(t, err, "/secret", "protecting it")
			entry(t, res, report.Held, dropped)
			c.Want(rig.Intact, dropped, cure)
			c.Inject(nil)
			c.Converge(rig.With(secret, "keep=always"), cure)
			c.Want(rig.Gone, dropped)
		})
	}
}

func TestTheFirstApplyOfAnOwnLoopProtectsAllMembers(t *testing.T) {
	c := kitrig.New(t, unwatched)
	first, later := rig.ConfigMap("first"), rig.Secret("later")
	c.Converge(first, later)
	tracker, err := applyset.NewWithClient(c.Client, c.Client, c.Name, applyset.Config{})
	rig.Must(t, err)
	set, err := tracker.Open(t.Context(), c.Get(c.Parent), kitrig.Objects(first, rig.With(later, "keep=always")), applyset.Options{})
	rig.Must(t, err)
	_, err = set.Apply(t.Context(), kitrig.Objects(first))
	rig.Must(t, err)
	rig.Equal(t, "the marker", c.Get(later).GetAnnotations()[prune.KeepAnnotation], "always")
}

func TestOrphanTakesTheOwnerRefFromAMemberWhoseChangeIsDenied(t *testing.T) {
	c := kitrig.New(t, collecting)
	admit(t, c, func(req *admissionv1.AdmissionRequest) (string, string) {
		if strings.Contains(string(req.Object.Raw), `"key":"denied"`) {
			return "", "not this value"
		}
		return "", ""
	})
	member, dropped, sentinel := rig.ConfigMap("member"), rig.ConfigMap("dropped"), c.Create(controlledBy(c.Parent, rig.ConfigMap("sentinel")))
	c.Converge(member, dropped)
	c.Options.Prune.Orphan = true
	_, err := c.Sync(rig.Set(member, "data.key", "denied"))
	rig.WantError(t, err, "not this value")
	rig.Must(t, owned(c, false, member, dropped)(kitResult{}))
	collect(t, c, sentinel)
	c.Want(rig.Intact, member, dropped)
}

func TestAnOwnerRefFollowsTheParentsAPIVersion(t *testing.T) {
	// A Widget has two versions, so here one is the parent.
	c := kitrig.New(t, collecting, unwatched, func(c *kitrig.Case) { c.Parent = rig.Widget("parent") })
	frozen, held, dropped := rig.ConfigMap("frozen", "update=false"), rig.ConfigMap("held", "wave=1"), rig.ConfigMap("dropped")
	c.Converge(frozen, held, dropped)
	const next = "test.reconcilekit.io/v2"
	c.Parent = rig.Set(c.Parent, "apiVersion", next)
	c.Restart()
	pass(t, c.Syncing(frozen, rig.Deployment("hangs"), rig.Set(held, "data.key", "new")))
	for _, member := range []*rig.Object{frozen, held, dropped} {
		rig.Equal(t, member.GetName(), c.Get(member).GetOwnerReferences()[0].APIVersion, next)
	}
	collect(t, c, frozen, held, dropped)
}

// succeed replaces a collected parent by a new one of its name.
func succeed(t *testing.T, c *kitrig.Case, policy metav1.DeletionPropagation) {
	c.Delete(c.Parent, client.PropagationPolicy(policy))
	rig.Eventually(t, func() error { return c.Are(rig.Gone, c.Parent) })
	c.Parent = c.Create(rig.App(c.Parent.GetName()))
}

func TestWhatACollectedParentLeavesIsNotPrunedByItsSuccessor(t *testing.T) {
	for name, setup := range map[string]func(*kitrig.Case){"watched": func(*kitrig.Case) {}, "unwatched": unwatched} {
		for _, policy := range []metav1.DeletionPropagation{"Background", "Orphan"} {
			t.Run(fmt.Sprint(name, "/", policy), func(t *testing.T) {
				c := kitrig.New(t, collecting, noWait, setup)
				marker := map[metav1.DeletionPropagation]string{"Background": "keep=teardown", "Orphan": "keep=never"}[policy]
				config, secret, wanted := rig.ConfigMap("left", marker), rig.Secret("left", marker), rig.ConfigMap("wanted", marker)
				claim, service := rig.PVC("left"), rig.Service("left", marker)
				c.Converge(config, secret, wanted, claim, service)
				before := c.Get(wanted)
				succeed(t, c, policy)
				c.Restart()
				c.Options.Collect, c.Options.Prune.DeletePVCs = false, true

				c.Converge(wanted)
				wantSameUID(t, c, before)
				// The other kinds come into the record later, or only with a search.
				c.Converge(wanted, rig.Secret("own"), rig.PVC("own"))
				replaceParent(c)
				c.Converge(wanted)
				c.Want(rig.Gone, rig.Secret("own"))
				c.Finish()
				c.Want(rig.Intact, config, secret, claim, service)
			})
		}
	}
}

func TestAdoptTakesWhatAParentThatIsGoneHasLeft(t *testing.T) {
	c := kitrig.New(t, collecting, noWait, unwatched)
	first, claim, named := c.Parent, rig.PVC("data"), rig.PVC("named")
	c.Config.Set = "other"
	c.Restart()
	c.Converge(named)
	c.Config.Set = ""
	c.Restart()
	c.Converge(claim)
	before := c.Get(claim)

	c.Parent, c.Options.Apply.Adopt = c.Create(rig.App("heir")), true
	_, err := c.Sync(claim)
	rig.WantError(t, err, "/data", "in the set", "/parent")

	c.Delete(first)
	c.Options.Apply.Adopt = false
	_, err = c.Sync(claim)
	rig.WantError(t, err, "/data", "in the set")

	c.Options.Apply.Adopt = true
	c.Converge(claim)
	wantSameUID(t, c, before)
	id, err := c.Kit.ID(c.Parent)
	rig.Must(t, err)
	rig.Equal(t, "its set", c.Get(claim).GetLabels()[partOf], id)

	// This Kit would not give the parent that set's ID, so it cannot tell where its parent is.
	_, err = c.Sync(claim, named)
	rig.WantError(t, err, "/named", "in the set")
}

func TestAGeneratedSecretStaysAsLongAsTheVolumesDo(t *testing.T) {
	password, db := rig.Secret("password", "generate=1"), rig.Database("db", "1Gi")
	for name, tc := range map[string]struct {
		desired []*rig.Object
		stays   bool
	}{
		"a claim template":      {[]*rig.Object{password, db}, true},
		"a kept claim":          {[]*rig.Object{password, rig.PVC("data")}, true},
		"claims that go":        {[]*rig.Object{password, rig.Set(db, "spec.persistentVolumeClaimRetentionPolicy.whenDeleted", "Delete")}, false},
		"no claim":              {[]*rig.Object{password, rig.StatefulSet("db")}, false},
		"a Secret that is told": {[]*rig.Object{rig.With(password, "keep=never"), db}, false},
	} {
		for _, end := range []string{"teardown", "Collect", "prune", "prune, then teardown"} {
			t.Run(name+"/"+end, func(t *testing.T) {
				c := kitrig.New(t, generating, noWait)
				c.Options.Collect = end == "Collect"
				c.Converge(tc.desired...)
				wantIdle(t, c, tc.desired...)
				before := c.Get(password)
				switch c.Restart(); end {
				case "prune":
					c.Converge(rig.ConfigMap("other"))
				case "Collect":
					rig.Must(t, owned(c, !tc.stays, password)(kitResult{}))
					succeed(t, c, metav1.DeletePropagationForeground)
				case "prune, then teardown":
					c.Converge(tc.desired[0])
					c.Converge(tc.desired[0])
					fallthrough
				default:
					c.Finish()
					c.Parent = c.Create(rig.App("parent"))
				}
				if !tc.stays {
					rig.Eventually(t, func() error { return c.Are(rig.Gone, password) })
					return
				}
				c.Converge(tc.desired...)
				wantSameUID(t, c, before)
				c.WantField(password, "data", rig.Field(before, "data"))
			})
		}
	}
}

func TestAGeneratedSecretStaysWithVolumesThatNoSyncHasNoted(t *testing.T) {
	password := rig.Secret("password", "generate=1")
	for _, volumes := range []*rig.Object{rig.Database("db", "1Gi"), rig.PVC("data")} {
		for _, end := range []string{"teardown", "prune", "prune, then teardown"} {
			t.Run(volumes.GetKind()+"/"+end, func(t *testing.T) {
				c := kitrig.New(t, generating, noWait, unwatched)
				c.Converge(password, volumes)
				// This leaves what a release without the mark stores.
				c.Edit(password, func(live *rig.Object) {
					unstructured.RemoveNestedField(live.Object, "metadata", "annotations", "generate.reconcilekit.io/keep")
				})
				c.Edit(c.Parent, func(live *rig.Object) {
					all := live.GetAnnotations()
					all["reconcilekit.io/progress"] = strings.Replace(all["reconcilekit.io/progress"], `,"volumes":"true"`, "", 1)
					rig.Equal(t, "a note of the volumes", strings.Contains(all["reconcilekit.io/progress"], "volumes"), false)
					live.SetAnnotations(all)
				})
				c.Restart()

				switch end {
				case "prune":
					c.Converge(rig.ConfigMap("other"))
				case "prune, then teardown":
					c.Converge(password)
					c.Finish()
				default:
					preview, err := c.Kit.PreviewTeardown(t.Context(), c.Get(c.Parent), c.Options)
					rig.Must(t, err)
					at := slices.IndexFunc(preview.Entries, func(e report.Entry) bool { return e.Ref.Name == "password" })
					rig.Equal(t, "the preview", preview.Entries[at].Action, report.Kept)
					c.Finish()
				}
				c.Want(rig.Intact, password)
			})
		}
	}
}

func TestAGeneratedSecretIsMarkedBeforeItsTurnAndKeepsNoNamespace(t *testing.T) {
	c := kitrig.New(t, generating)
	c.Options.Prune.DeleteNamespaces = true
	home := rig.Namespace(c.NS + "-own")
	near, far := rig.Secret("near", "generate=1", "wave=1"), rig.In(home.GetName(), rig.Secret("far", "generate=1"))
	c.Converge(home, near, far)
	digest := c.Get(far).GetAnnotations()["reconcilekit.io/applied"]
	pass(t, c.Syncing(home, rig.Set(near, "metadata.labels.new", "label"), far, rig.Database("hangs", "1Gi")))
	rig.Equal(t, "the digest", c.Get(far).GetAnnotations()["reconcilekit.io/applied"], digest)
	c.Finish()
	c.Want(rig.Intact, near)
	c.Want(rig.Gone, home)
}

func TestRenderingInStagesLeavesTheMarkOfAGeneratedSecret(t *testing.T) {
	c := kitrig.New(t, generating, noWait, collecting)
	password := rig.Secret("password", "generate=1")
	reconcile := func() {
		c.Options.Incomplete = true
		pass(t, c.Syncing(password))
		c.Options.Incomplete = false
		pass(t, c.Syncing(password, rig.Database("db", "1Gi")))
	}
	reconcile()
	c.Recorder.Reset()
	reconcile()
	wantNone(t, c.Recorder.Writes())
	rig.Must(t, owned(c, false, password)(kitResult{}))
}

func TestKappsOrphanStrategyKeeps(t *testing.T) {
	c := kitrig.New(t, unwatched)
	config := rig.ConfigMap("config")
	c.Converge(config)
	c.Patch(config, `metadata: {annotations: {kapp.k14s.io/delete-strategy: orphan}}`)
	rig.WantText(t, entry(t, c.Converge(rig.ConfigMap("other")), report.Kept, config).Message, "delete-strategy: orphan")
	wantReleased(t, c, config)
}

func TestTheMarkOfAGeneratedSecretGoesOnlyOnceTheClaimsWould(t *testing.T) {
	password, db := rig.Secret("password", "generate=1"), rig.Database("db", "1Gi")
	passing := rig.Set(db, "spec.persistentVolumeClaimRetentionPolicy.whenDeleted", "Delete")
	for name, tc := range map[string]struct {
		then  func(*kitrig.Case)
		state string
	}{
		"the new policy is applied": {func(c *kitrig.Case) { c.Converge(password, passing); c.Converge(password, passing) }, rig.Gone},
		"the new policy is refused": {func(c *kitrig.Case) {
			for range 2 {
				_, err := c.Sync(password, rig.Set(passing, "spec.serviceName", "other"))
				rig.WantError(c.T, err, "/db")
			}
		}, rig.Intact},
		"the first stage of a replaced parent has no claims": {func(c *kitrig.Case) {
			replaceParent(c)
			c.Options.Incomplete = true
			_, err := c.Sync(rig.Set(password, "metadata.labels.new", "label"))
			rig.Must(c.T, err)
			// A teardown would find the claims again, but under Collect there is none.
			rig.Equal(c.T, "the mark", c.Get(password).GetAnnotations()["generate.reconcilekit.io/keep"], "true")
		}, rig.Intact},
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, generating, noWait)
			c.Converge(password, db)
			tc.then(c)
			c.Finish()
			c.Want(tc.state, password)
		})
	}
}

func TestATakeoverPrunesNothingThatAnEarlierParentHasLeft(t *testing.T) {
	for _, later := range []bool{false, true} {
		t.Run(fmt.Sprint("AllChildren ", later), func(t *testing.T) {
			c := kitrig.New(t, collecting, unwatched)
			left, config := rig.Secret("left"), rig.ConfigMap("config")
			c.Converge(left)
			// In the same second it would count as a member of the successor, whose takeover then prunes nothing.
			time.Sleep(time.Until(c.Get(left).GetCreationTimestamp().Add(time.Second)))
			succeed(t, c, metav1.DeletePropagationOrphan)
			if later {
				c.Converge(config)
			}
			c.Options.Apply.Takeover = applyset.Takeover{Kinds: []schema.GroupKind{{Kind: "Secret"}}, AllChildren: later}
			child := c.Create(controlledBy(c.Parent, rig.Secret("child")))
			c.Converge(config)
			c.Want(rig.Gone, child)
			wantReleased(t, c, left)
		})
	}
}

func TestAMemberThatIsNotUpdatedGetsItsOwnerRefInAnyTurn(t *testing.T) {
	c := kitrig.New(t, unwatched)
	frozen := rig.ConfigMap("frozen", "update=false", "wave=1")
	c.Converge(frozen)
	c.Options.Collect = true
	pass(t, c.Syncing(rig.Deployment("hangs"), frozen))
	rig.Must(t, owned(c, true, frozen)(kitResult{}))
}
