package main

import (
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestCollectLeavesTheMembersToTheGarbageCollector(t *testing.T) {
	u := served(t)
	member, kept := rig.ConfigMap("a"), rig.ConfigMap("b", "keep=teardown")
	u.declare("", member, kept)
	u.await("Ready")
	u.declare("deletionPolicy: Collect", member, kept)
	u.await("Ready")
	u.WantField(shop, "metadata.finalizers", nil)
	u.Delete(shop)
	u.Want(rig.Gone, shop)
	u.awaitState(rig.Gone, member)
	u.Want(rig.Intact, kept)
}
