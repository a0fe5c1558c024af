package main

import (
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestParentOfSomebodyElseStays(t *testing.T) {
	s := newShell(t)
	s.Create(rig.Set(parent, "data", nil))
	if out := s.run(exitDone, "-delete"); out != "" {
		t.Fatalf("deleting where there is no set printed %q", out)
	}
	s.wantNoWrites()

	s.write(rig.ConfigMap("a"))
	s.run(exitDone, "app.yaml")
	s.run(exitDone, "-delete")
	s.Want(rig.Gone, rig.ConfigMap("a"))
	if live := s.Get(parent); len(live.GetFinalizers())+len(live.GetLabels())+len(live.GetAnnotations()) > 0 {
		t.Fatalf("traces of the set are left: %v", live.Object["metadata"])
	}
}

func TestParentWithDataStays(t *testing.T) {
	s := newShell(t)
	s.write(rig.ConfigMap("a"))
	s.run(exitDone, "app.yaml")
	s.Patch(parent, `{data: {note: mine}}`)
	rig.WantText(t, s.run(exitDone, "-delete"), "kept ConfigMap NS/app: it holds data")
	s.WantField(parent, "data.note", "mine")
}

func TestParentDeletedWithKubectl(t *testing.T) {
	s := newShell(t)
	a := rig.ConfigMap("a")
	s.write(a)
	s.run(exitDone, "app.yaml")
	s.kubectl("delete", "configmap", "app", "--wait=false")

	rig.WantText(t, s.run(exitError, "app.yaml"), "ConfigMap NS/app: it was deleted", "syncdir -n NS -set app -delete")
	s.wantNoWrites()
	s.run(exitDone, "-delete")
	s.Want(rig.Gone, a, parent)
}

func TestMissingNamespace(t *testing.T) {
	s := newShell(t)
	s.NS += "-new"
	ns, a := rig.Set(rig.Namespace(s.NS), "metadata.labels.team", "shop"), rig.ConfigMap("a")
	s.write(a)
	rig.WantText(t, s.run(exitError, "app.yaml"), "Namespace NS: it does not exist", "add it to the input")
	s.wantNoWrites()
	s.run(exitDone, "-delete")

	s.write(ns, rig.With(a, "wave=soon"))
	s.run(exitError, "app.yaml")
	s.wantNoWrites()

	s.write(ns, a)
	rig.WantText(t, s.run(exitDone, "-dry-run", "app.yaml"), "created Namespace NS", "dry run")
	s.wantNoWrites()

	rig.WantText(t, s.run(exitDone, "app.yaml"), "created Namespace NS")
	s.WantField(ns, "metadata.labels.team", "shop")
	s.Want(rig.Intact, a, parent)

	rig.WantText(t, s.run(exitDone, "-delete", "-delete-namespaces"), "kept Namespace NS: syncdir never deletes", "kubectl delete namespace NS")
	s.Want(rig.Gone, a, parent)
	s.Want(rig.Intact, ns)
}
