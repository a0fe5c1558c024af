package main

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestTeardownFollowsStages(t *testing.T) {
	staged := func(pairs string) (objs []*rig.Object) {
		for pair := range strings.FieldsSeq(pairs) {
			name, stage, _ := strings.Cut(pair, ":")
			objs = append(objs, rig.ConfigMap(name, "stage="+stage))
		}
		return objs
	}
	// Neither the stages nor the names are in alphabetical order.
	const first = "m:db z:app a:edge"
	for name, c := range map[string]struct {
		stages, objects string
		// stallIn is the stage of a Deployment that never gets ready, so that later members keep their old form.
		stallIn, want string
	}{
		"unchanged":            {"db, app, edge", first, "", "a z m"},
		"inserted":             {"db, cache, app, edge", first + " c:cache", "", "a z c m"},
		"inserted and stalled": {"net, auth, db, app, edge", first + " n:net u:auth", "auth", "a z m u n"},
		"moved":                {"app, edge, db", first, "", "m a z"},
		"moved and stalled":    {"app, edge, db", first, "app", "m a z"},
		"renamed":              {"db, web, edge", "m:db z:web a:edge", "", "a z m"},
		"renamed and stalled":  {"db, web, edge", "m:db z:web a:edge", "db", "a z m"},
		"removed and stalled":  {"db, edge", "m:db a:edge", "db", "a z m"},
	} {
		t.Run(name, func(t *testing.T) {
			u := served(t)
			next := u.journal()
			u.declare("stages: [db, app, edge]", staged(first)...)
			if got := strings.Join(next(watch.Added, 3), " "); got != "m z a" {
				t.Fatalf("created in the order %s, want m z a", got)
			}
			objs, reason := staged(c.objects), "Ready"
			if c.stallIn != "" {
				objs, reason = append(objs, rig.Deployment("stall", "stage="+c.stallIn)), "Progressing"
			}
			u.declare("stages: ["+c.stages+"]", objs...)
			u.await(reason)

			u.Delete(shop)
			want := strings.Fields(c.want)
			if got := next(watch.Deleted, len(want)); !slices.Equal(got, want) {
				t.Fatalf("deleted in the order %v, want %v", got, want)
			}
			u.awaitState(rig.Gone, shop)
			u.Want(rig.Gone, objs...)
		})
	}
}

func TestStuckTimeout(t *testing.T) {
	u := served(t)
	low, held := rig.ConfigMap("low"), rig.ConfigMap("held", "wave=1")
	u.declare("stuckTimeoutSeconds: 3600", low, held)
	u.await("Ready")
	u.Hold(held)
	u.Delete(shop)
	u.await("Deleting", "/held", rig.HoldFinalizer)
	u.Want(rig.Intact, low)

	u.Patch(shop, `{spec: {stuckTimeoutSeconds: 2}}`)
	u.await("DeletionStuck", "/held", rig.HoldFinalizer)
	u.awaitState(rig.Gone, low)
	u.Want(rig.Terminating, shop, held)
	u.Unhold(held)
	u.awaitState(rig.Gone, shop, held)
}

func TestForegroundDeletionKeepsTheOrder(t *testing.T) {
	u := served(t)
	low, held, high := rig.ConfigMap("low"), rig.ConfigMap("held", "wave=1"), rig.ConfigMap("high", "wave=2")
	u.declare("", low, held, high)
	u.await("Ready")
	u.Hold(held)
	u.kubectl("delete", "bundle", "shop", "--cascade=foreground", "--wait=false")
	u.await("Deleting", "/held")
	rig.Eventually(t, func() error {
		if slices.Contains(u.Get(shop).GetFinalizers(), "foregroundDeletion") {
			return errors.New("the garbage collector is not done with the Bundle")
		}
		return nil
	})
	u.Want(rig.Gone, high)
	u.Want(rig.Terminating, held)
	u.Want(rig.Intact, low)
	u.Unhold(held)
	u.awaitState(rig.Gone, shop, held, low)
}

func TestOrphaningReleasesTheMembers(t *testing.T) {
	for name, c := range map[string]struct{ spec, cascade string }{
		"by kubectl": {"", "orphan"},
		"by policy":  {"deletionPolicy: Orphan", "foreground"},
	} {
		t.Run(name, func(t *testing.T) {
			u := served(t)
			objs := []*rig.Object{rig.ConfigMap("a"), rig.Service("b", "wave=1")}
			u.declare(c.spec, objs...)
			u.await("Ready")
			u.kubectl("delete", "bundle", "shop", "--cascade="+c.cascade, "--timeout=90s")
			u.Want(rig.Gone, shop)
			u.Want(rig.Intact, objs...)
			for _, obj := range objs {
				if live := u.Get(obj); live.GetLabels()[partOf] != "" || len(live.GetOwnerReferences()) > 0 {
					t.Errorf("%s is not released: %v", obj.GetName(), live.Object["metadata"])
				}
			}
		})
	}
}
