package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestLifeCycle(t *testing.T) {
	s := newShell(t)
	other := rig.Cluster().Namespace(t)
	a, b, far := rig.ConfigMap("a"), rig.Service("b", "wave=1"), rig.In(other, rig.Secret("far", "wave=2"))
	s.write(far, b, a)
	wantLines(t, s.run(exitDone, "app.yaml"),
		"created ConfigMap NS/app",
		"wave 0", "  created ConfigMap NS/a",
		"wave 1", "  created Service NS/b",
		"wave 2", "  created Secret "+other+"/far",
		"done")
	s.Want(rig.Intact, parent, a, b, far)

	wantLines(t, s.run(exitDone, "app.yaml"), "done: nothing changed")
	s.wantNoWrites()
	if len(s.Requests()) == 0 {
		t.Fatal("the proxy recorded no read, so it would miss a write too")
	}

	s.Patch(a, `{data: {key: edited}}`)
	s.write(a, far)
	wantLines(t, s.run(exitDone, "app.yaml"),
		"wave 0", "  configured ConfigMap NS/a", "wave 1", "  deleted Service NS/b", "done")
	s.WantField(a, "data.key", "value")
	s.Want(rig.Gone, b)

	wantLines(t, s.run(exitDone, "-delete"),
		"wave 2", "  deleted Secret "+other+"/far", "wave 0", "  deleted ConfigMap NS/a", "deleted ConfigMap NS/app", "done")
	s.Want(rig.Gone, parent, a, far)

	if out := s.run(exitDone, "-delete"); out != "" {
		t.Fatalf("deleting a set that is gone printed %q", out)
	}
	s.wantNoWrites()
}

func TestAFirstRunSendsOneRequestForEachObject(t *testing.T) {
	s := newShell(t)
	var objs []*rig.Object
	for i := range 50 {
		objs = append(objs, rig.ConfigMap(fmt.Sprint("config-", i)))
	}
	s.write(objs...)
	s.run(exitDone, "app.yaml")
	if sent := s.Requests(); len(sent) > len(objs)+15 {
		t.Fatalf("%d requests for %d objects: %v", len(sent), len(objs), sent)
	}
}

func TestWaitsAreSaidOnce(t *testing.T) {
	s := newShell(t)
	first, db, last := rig.ConfigMap("first"), rig.Deployment("db", "wave=1"), rig.ConfigMap("last", "wave=2")
	pollsGoBy := func() {
		s.Reset()
		rig.Eventually(t, func() error {
			if n := s.count("get", "app"); n < 4 {
				return fmt.Errorf("only %d reads of the parent", n)
			}
			return nil
		})
	}
	s.write(first, db, last)
	p := s.start("app.yaml")
	p.says("waiting for")
	pollsGoBy()
	s.Want(rig.Gone, last)
	s.MarkReady(db)
	wantLines(t, p.exits(exitDone), "created ConfigMap",
		"wave 0", "  created ConfigMap",
		"wave 1", "  created Deployment", "  waiting for Deployment", "  ready Deployment",
		"wave 2", "  created ConfigMap", "done")

	s.Hold(last)
	s.write(first, db)
	p = s.start("app.yaml")
	p.says("held by " + rig.HoldFinalizer)
	pollsGoBy()
	s.Unhold(last)
	wantLines(t, p.exits(exitDone), "wave 2", "  deleted ConfigMap", "  waiting for ConfigMap", "  gone ConfigMap", "done")
}

func TestTimeoutAndNoWait(t *testing.T) {
	s := newShell(t)
	db, last := rig.Deployment("db"), rig.ConfigMap("last", "wave=1")
	s.write(db, last)
	rig.WantText(t, s.run(exitWaiting, "-timeout", "300ms", "app.yaml"), "timed out after 300ms: waiting for Deployment.apps NS/db")
	s.Want(rig.Gone, last)

	s.run(exitDone, "-no-wait", "app.yaml")
	s.Hold(last)
	rig.WantText(t, s.run(exitWaiting, "-timeout", "0", "-delete"), "waiting for ConfigMap NS/last", rig.HoldFinalizer)
	s.Want(rig.Intact, parent, db)

	s.Unhold(last)
	s.run(exitDone, "-delete")
	s.Want(rig.Gone, parent, db, last)
}

func TestDryRun(t *testing.T) {
	s := newShell(t)
	a, b, c := rig.ConfigMap("a"), rig.ConfigMap("b"), rig.Deployment("c")
	s.write(a, b)
	wantLines(t, s.run(exitDone, "app.yaml", "-dry-run"),
		"would be created ConfigMap NS/app", "wave 0", "  would be created ConfigMap NS/a", "  would be created ConfigMap NS/b", "dry run")
	s.wantNoWrites()
	s.Want(rig.Gone, parent, a, b)

	s.run(exitDone, "app.yaml")
	wantLines(t, s.run(exitDone, "-dry-run", "app.yaml"), "dry run: nothing would change")
	s.write(rig.Set(a, "data.key", "new"), c)
	rig.WantText(t, s.run(exitDone, "-dry-run", "app.yaml"),
		"configured ConfigMap NS/a", "data.key", `"new"`, "created Deployment.apps NS/c", "deleted ConfigMap NS/b", "dry run: nothing was written")
	s.wantNoWrites()

	rig.WantText(t, s.run(exitDone, "-dry-run", "-delete"), "deleted ConfigMap NS/a\n", "deleted ConfigMap NS/b", "deleted ConfigMap NS/app")
	s.wantNoWrites()
	s.Want(rig.Intact, parent, a, b)
}

func TestDeleteFlags(t *testing.T) {
	s := newShell(t)
	group := s.NS + ".example.com"
	ns, crd, pvc, gadget := rig.Namespace(s.NS+"-extra"), rig.CRD(group), rig.PVC("data"), rig.Gadget(group, "g")
	s.write(ns, crd, pvc, gadget)
	s.run(exitDone, "-no-wait", "app.yaml")
	rig.WantText(t, s.run(exitDone, "-delete"),
		"kept Namespace NS-extra: deleting Namespaces is not enabled (-delete-namespaces is off)", "(-delete-crds is off)", "(-delete-pvcs is off)")
	s.Want(rig.Intact, ns, crd, pvc)
	s.Want(rig.Gone, gadget, parent)

	// The set takes back what it kept, and each flag deletes its own kind alone.
	left := []*rig.Object{pvc, crd, ns}
	for i, flag := range []string{"-delete-pvcs", "-delete-crds", "-delete-namespaces"} {
		s.write(left[i:]...)
		s.run(exitDone, "-no-wait", "app.yaml")
		s.run(exitDone, "-delete", flag)
		s.Want(rig.Gone, left[i])
		s.Want(rig.Intact, left[i+1:]...)
	}
}

func TestAdopt(t *testing.T) {
	s := newShell(t)
	a := rig.ConfigMap("a")
	uid := s.Create(rig.Set(a, "data.key", "theirs")).GetUID()
	s.write(a)
	rig.WantText(t, s.run(exitError, "app.yaml"), "ConfigMap NS/a: it exists outside this set", "hint: -adopt")
	s.wantNoWrites()

	s.run(exitDone, "-adopt", "app.yaml")
	s.WantField(a, "data.key", "value")
	s.WantField(a, "metadata.uid", uid)

	rig.WantText(t, s.run(exitError, "-set", "rival", "-adopt", "app.yaml"), "of ConfigMap NS/app")
}

func TestTakeOverFromKubectl(t *testing.T) {
	s := newShell(t)
	a, old := rig.ConfigMap("a"), rig.ConfigMap("old")
	s.write(rig.Set(a, "data.dropped", "x"), old)
	s.kubectl("apply", "--prune", "--applyset=configmaps/app", "-f", "app.yaml")
	uid := s.Get(a).GetUID()

	s.write(a)
	rig.WantText(t, s.run(exitError, "app.yaml"), `"kubectl"`, "hint: pass -take-over")
	s.wantNoWrites()

	s.run(exitDone, "-take-over", "kubectl", "app.yaml")
	s.WantField(a, "data", "map[key:value]")
	s.WantField(a, "metadata.uid", uid)
	s.Want(rig.Gone, old)

	s.run(exitDone, "-delete")
	s.Want(rig.Gone, a)
	s.Want(rig.Intact, parent) // kubectl made it
}

func TestOneRejectedObjectDoesNotStopTheRest(t *testing.T) {
	s := newShell(t)
	good := rig.ConfigMap("good")
	s.write(good, rig.Set(rig.Deployment("bad"), "spec.replicas", int64(-1)))
	out := s.run(exitError, "app.yaml")
	rig.WantText(t, out, "created ConfigMap NS/good", "syncdir: Deployment.apps NS/bad", "spec.replicas")
	if n := strings.Count(out, "NS/bad"); n != 1 {
		t.Fatalf("the failure is named %d times", n)
	}
	if n := s.count("apply", "bad"); n != 1 {
		t.Fatalf("the invalid object was sent %d times", n)
	}
	s.run(exitDone, "-delete")
	s.Want(rig.Gone, good, parent)
}
