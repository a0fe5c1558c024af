package main

import (
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestLocalConfigIsReportedAsSkipped(t *testing.T) {
	s := newShell(t)
	local := rig.ConfigMap("settings", "config.kubernetes.io/local-config=true")
	s.stdin = s.text(rig.ConfigMap("a")) + s.text(local)
	rig.WantText(t, s.run(exitDone, "-"), "skipped ConfigMap settings")
	s.Want(rig.Gone, local)
}
