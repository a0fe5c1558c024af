package main

import (
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestOptionalKinds(t *testing.T) {
	u := served(t)
	settings, monitor := rig.ConfigMap("settings", "wave=1"), rig.Gadget("absent.example.com", "monitor")
	u.declare("", settings, monitor)
	u.await("Failed", "no such kind")
	u.declare("optionalKinds: [Gadget.absent.example.com]", settings, monitor)
	u.await("Ready", "skipped", "monitor")
	u.Want(rig.Intact, settings)
}
