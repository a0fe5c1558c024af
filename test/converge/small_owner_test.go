package converge_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit/apply"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

// oldCodeCreates is what a CreateOrUpdate loop does.
func (s *small) oldCodeCreates(obj *rig.Object) *rig.Object {
	s.T.Helper()
	obj = s.Placed(obj)
	rig.Must(s.T, controllerutil.SetControllerReference(s.Parent, obj, s.Client.Scheme()))
	rig.Must(s.T, s.Client.Create(s.T.Context(), obj, client.FieldOwner("manager")))
	return obj
}

func (s *small) wantControlled(controlled bool, objs ...*rig.Object) {
	s.T.Helper()
	for _, obj := range objs {
		if refs := s.Get(obj).GetOwnerReferences(); metav1.IsControlledBy(s.Get(obj), s.Parent) != controlled || !controlled && refs != nil {
			s.T.Fatalf("%s has the ownerRefs %v", obj.GetName(), refs)
		}
	}
}

const helmKeep = "helm.sh/resource-policy=keep"

func TestApplyGivesTheGarbageCollectorOnlyWhatMayGo(t *testing.T) {
	s := newSmall(t)
	s.opts.OldManagers = []string{"manager"}
	going := []*rig.Object{rig.ConfigMap("plain"), rig.ConfigMap("until-teardown", "keep=prune")}
	staying := []*rig.Object{
		rig.PVC("data"), rig.Namespace(s.NS + "-more"), rig.CRD(group(s.Case)), rig.ConfigMap("helm", helmKeep),
		rig.ConfigMap("ours", "keep=teardown"), rig.ClusterRole(s.NS, "keep=always"),
	}
	for _, obj := range slices.Concat(going, staying) {
		s.want(created, obj)
		s.want(none, obj)
	}
	s.wantControlled(true, going...)
	s.wantControlled(false, staying...)
	like := s.oldCodeCreates(rig.ConfigMap("like"))
	s.WantField(going[0], "metadata.ownerReferences", rig.Field(like, "metadata.ownerReferences"))

	// A reference that is there stays as it is, on a claim too.
	s.oldCodeCreates(rig.PVC("old"))
	jsonPatch(s.Case, like, `[{op: remove, path: /metadata/ownerReferences/0/blockOwnerDeletion}]`)
	for _, obj := range []*rig.Object{rig.PVC("old"), rig.ConfigMap("like")} {
		before := rig.Field(s.Get(obj), "metadata.ownerReferences")
		s.want(updated, obj)
		s.want(none, obj)
		s.WantField(obj, "metadata.ownerReferences", before)
	}

	// A marker that somebody adds counts too, unless it is ignored.
	s.Patch(going[0], `metadata: {annotations: {helm.sh/resource-policy: keep}}`)
	s.want(updated, going[0])
	s.wantControlled(false, going[0])
	s.opts.IgnoreKeepMarkers = []string{"helm.sh/resource-policy"}
	s.want(updated, going[0])
	s.wantControlled(true, going[0])
}

func TestApplyProtectsAnObjectWhoseChangeIsRefused(t *testing.T) {
	s := newSmall(t)
	for _, policy := range []string{"always", "prune"} {
		sealed := rig.Set(rig.ConfigMap(policy), "immutable", true)
		s.oldCodeCreates(sealed)
		_, err := s.try(rig.With(rig.Set(sealed, "data.key", "other"), "keep="+policy))
		rig.WantError(t, err, "immutable")
		rig.Equal(t, "the marker", s.Get(sealed).GetAnnotations()[prune.KeepAnnotation], policy)
		s.wantControlled(policy == "prune", sealed)
		s.want(updated, rig.With(sealed, "keep="+policy)) // it is still known as the owner's
	}
}

func TestApplyTakesNothingBySurprise(t *testing.T) {
	s := newSmall(t)
	other := s.Create(rig.App("other"))
	for _, obj := range []*rig.Object{rig.ConfigMap("controlled"), rig.PVC("made")} {
		_, err := s.tryFor(other, obj)
		rig.Must(t, err)
	}
	_, err := s.Kit.Sync(t.Context(), other, rig.List(rig.ConfigMap("member")), s.Options)
	rig.Must(t, err)
	s.Create(rig.ConfigMap("stranger"))
	s.Create(rig.Set(rig.ConfigMap("kubectls"), "metadata.labels", map[string]any{keys.PartOf: "applyset-other-v1"}))
	s.want(created, rig.ConfigMap("original", "keep=always"))
	s.Create(rig.Set(rig.ConfigMap("copy"), "metadata.annotations", rig.Field(s.Get(rig.ConfigMap("original")), "metadata.annotations")))
	s.Hold(s.Create(rig.ConfigMap("leaving")))
	s.Delete(rig.ConfigMap("leaving"))

	for _, c := range []struct {
		obj       *rig.Object
		why       string
		adoptable bool
	}{
		{rig.ConfigMap("stranger"), "set Adopt", true},
		{rig.PVC("made"), "is not this owner's", false},
		{rig.ConfigMap("copy"), "set Adopt", true},
		{rig.ConfigMap("leaving"), "set Adopt", true},
		{rig.ConfigMap("controlled"), "controlled by App other", false},
		{rig.ConfigMap("member"), "in the set of App", false},
		{rig.ConfigMap("kubectls"), "in the set applyset-other-v1", false},
	} {
		for _, adopt := range []bool{false, true} {
			s.opts.Adopt = adopt
			_, err := s.try(c.obj)
			if adopt && c.adoptable {
				rig.Must(t, err)
				continue
			}
			rig.WantError(t, err, "/"+c.obj.GetName(), c.why)
			rig.Equal(t, "ErrNotOwned", errors.Is(err, apply.ErrNotOwned), true)
			wantNoWrite(s.Case)
		}
	}
	s.opts.Adopt = false
	s.want(none, rig.ConfigMap("stranger"))
}

func TestWhatOutlivesItsOwnerIsAdoptedOnlyOnceItsOwnerIsGone(t *testing.T) {
	s := newSmall(t)
	other := s.Create(rig.App("other"))
	claim, kept, member := rig.PVC("data"), rig.ConfigMap("kept", "keep=always"), rig.ConfigMap("member", "keep=always")
	handedOver := rig.ConfigMap("handed-over", "keep=always")
	for _, obj := range []*rig.Object{claim, kept, member, handedOver} {
		_, err := s.tryFor(other, obj)
		rig.Must(t, err)
	}
	s.opts.Adopt, s.Options.Apply.Adopt = true, true
	for _, obj := range []*rig.Object{claim, kept} {
		_, err := s.try(obj)
		rig.WantError(t, err, "made for App", s.NS+"/other", keys.Applied)
		wantNoWrite(s.Case)
	}
	_, err := s.Sync(member)
	rig.WantError(t, err, "made for App", s.NS+"/other", keys.Applied)

	s.Patch(handedOver, `metadata: {annotations: {%s: null}}`, keys.Applied)
	s.want(updated, handedOver)

	s.Delete(other)
	s.want(updated, claim)
	s.want(updated, kept)
	sync(s.Case, member)
	s.opts.Adopt = false
	s.want(none, claim)
}

func TestApplyLeavesAPausedOrTerminatingChildAlone(t *testing.T) {
	s := newSmall(t)
	paused, leaving := rig.ConfigMap("paused"), rig.ConfigMap("leaving")
	s.want(created, paused)
	s.want(created, leaving)
	s.Patch(paused, `metadata: {annotations: {reconcilekit.io/paused: "true"}}`)
	s.Hold(leaving)
	s.Delete(leaving)
	for _, obj := range []*rig.Object{paused, leaving} {
		s.want(none, rig.Set(obj, "data.key", "other"))
		wantNoWrite(s.Case)
	}
}

func TestApplyChangesNothingForAStaleOwner(t *testing.T) {
	s := newSmall(t)
	wantStale := func(owner, obj *rig.Object) {
		t.Helper()
		if _, err := s.tryFor(owner, obj); !errors.Is(err, report.ErrStale) {
			t.Fatalf("got %v, want a stale owner", err)
		}
		wantNoWrite(s.Case)
	}
	config := rig.ConfigMap("config")
	s.PatchStatus(s.Parent, `status: {seen: true}`)
	s.want(created, rig.Set(config, "data.key", "first"))
	_, err := s.tryFor(s.Parent, config) // only its status is newer
	rig.Must(t, err)

	s.Patch(s.Parent, `spec: {size: 2}`)
	wantStale(s.Parent, rig.Set(config, "data.key", "first"))

	// With its ownerRef back, an orphaned child would be collected.
	cached := s.Get(s.Parent)
	s.Delete(s.Parent, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	rig.Eventually(t, func() error { return s.Are(rig.Gone, s.Parent) })
	wantStale(cached, config)
	wantStale(cached, rig.PVC("data"))
	s.wantControlled(false, config)

	s.Parent = s.Create(rig.App("parent"))
	s.want(updated, config)
	s.wantControlled(true, config)
}

func TestApplyFollowsItsOwnersAPIVersion(t *testing.T) {
	s := newSmall(t)
	s.Parent = s.Create(rig.Widget("owner"))
	s.want(created, rig.ConfigMap("config"))
	s.Parent = rig.Set(s.Parent, "apiVersion", "test.reconcilekit.io/v2")
	s.want(updated, rig.ConfigMap("config"))
	rig.Equal(t, "the version", s.Get(rig.ConfigMap("config")).GetOwnerReferences()[0].APIVersion, "test.reconcilekit.io/v2")
}

func TestOldManagersFieldsGoButAPodTemplateWaitsForItsNextChange(t *testing.T) {
	s := newSmall(t)
	s.useCache()
	s.opts.OldManagers = []string{"manager"}
	web := deployment("", "", "")
	before := s.oldCodeCreates(deployment("minReadySeconds: 5,", "hostname: old,", "env: [{name: OLD}],"))
	s.want(updated, web)
	s.WantField(web, "spec.minReadySeconds", nil)
	s.WantField(web, "spec.template", rig.Field(before, "spec.template"))
	s.wantFree(web)

	generation := s.Get(web).GetGeneration()
	web = deployment("", "", "args: [new],")
	s.want(updated, web)
	wantSpec(s.Case, web, map[string]string{".template.spec.hostname": "", ".template.spec.containers[app].env": ""})
	s.WantField(web, "metadata.generation", generation+1)
	s.wantFree(web)
}

func TestMovingBetweenApplyAndTheKitRestartsNothing(t *testing.T) {
	t.Parallel()
	for _, collect := range []bool{false, true} {
		t.Run(fmt.Sprint("Collect=", collect), func(t *testing.T) {
			s := newSmall(t)
			s.Options.Collect = collect
			// It copies its parent's labels, among which the Kit puts one.
			render := func() []*rig.Object {
				web := deployment("", "", "")
				for key, value := range s.Get(s.Parent).GetLabels() {
					rig.Must(t, unstructured.SetNestedField(web.Object, value, "spec", "template", "metadata", "labels", key))
				}
				return []*rig.Object{web, rig.PVC("data"), rig.Secret("kept", "keep=always")}
			}
			var first []*rig.Object
			for _, obj := range render() {
				s.want(created, obj)
				first = append(first, s.Get(obj))
			}
			wantUndisturbed := func() {
				t.Helper()
				for _, was := range first {
					wantSame(s.Case, was)
					s.WantField(was, "spec", was.Object["spec"])
				}
			}
			for range 2 {
				sync(s.Case, render()...)
				wantUndisturbed()
				wantAtRest(s.Case, render()...)
				for _, obj := range render() {
					member := s.Get(obj)
					s.want(updated, obj)
					s.want(none, obj)
					s.WantField(obj, "metadata.labels", rig.Field(member, "metadata.labels"))
					rig.Equal(t, "the marker", s.Get(obj).GetAnnotations()[keys.Member], member.GetAnnotations()[keys.Member])
				}
				wantUndisturbed()
				s.wantControlled(true, first[0])
			}
		})
	}
}
