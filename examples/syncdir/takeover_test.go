package main

import (
	"strings"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestADryRunShowsWhatATakeoverRemovesAndRestarts(t *testing.T) {
	s := newShell(t)
	web, quiet := rig.Deployment("web"), rig.Deployment("quiet")
	old := s.text(rig.Set(web, "spec.template.metadata.annotations.old", "x"), rig.Set(quiet, "spec.minReadySeconds", int64(5)))
	s.kubectl("apply", "--validate=false", "-n", s.NS, "-f", s.writeText("old.yaml", old))
	s.write(web, quiet)
	out := s.run(exitDone, "-dry-run", "-adopt", "-take-over", "kubectl", "app.yaml")
	rig.WantText(t, out, "- spec.minReadySeconds: 5",
		`- spec.template.metadata.annotations.old: "x"`+"\n      ! restarts Pods: its Pod template changes in metadata.annotations.old\n")
	if strings.Count(out, "restarts Pods") != 1 {
		t.Errorf("only one Deployment restarts, but the output is:\n%s", out)
	}
	s.wantNoWrites()
}
