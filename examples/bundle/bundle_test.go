package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestSample(t *testing.T) {
	u := newUser(t)
	p := launch(u.Hands, serviceAccount, "-namespace", u.NS, "-events", "-workers", "1")
	settings, db, web, service, banner := rig.ConfigMap("settings"), rig.Deployment("db"), rig.Deployment("web"), rig.Service("web"), rig.ConfigMap("banner")

	u.kubectl("apply", "-f", "sample.yaml")
	u.await("Progressing", "/db")
	rig.WantText(t, u.kubectl("get", "bundles"), "False", "Progressing", "waiting for Deployment.apps "+u.NS+"/db")
	u.Want(rig.Gone, web, service, banner)
	u.MarkReady(db)
	u.await("Progressing", "/web")
	u.Want(rig.Gone, banner)
	u.MarkReady(web)
	u.await("Ready")
	u.Want(rig.Intact, settings, db, web, service, banner)

	rig.Eventually(t, func() error {
		if u.kubectl("get", "events", "--field-selector=reason=Created,involvedObject.kind=Bundle", "-o", "name") == "" {
			return fmt.Errorf("no Event on the Bundle")
		}
		return nil
	})
	u.kubectl("delete", "-f", "sample.yaml", "--timeout=90s")
	u.Want(rig.Gone, settings, db, web, service, banner)

	rig.WantText(t, p.log(), `"worker count"=1`)
	rig.Must(t, p.cmd.Process.Signal(os.Interrupt))
	if <-p.exited; !p.cmd.ProcessState.Success() {
		t.Fatalf("after an interrupt: %v", p.cmd.ProcessState)
	}
}

func TestRepairAndPrune(t *testing.T) {
	u := served(t)
	a, b, far := rig.ConfigMap("a"), rig.ConfigMap("b"), rig.In(u.Cluster.Namespace(t), rig.ConfigMap("far"))
	u.declare("", a, b, far)
	u.await("Ready")
	u.Want(rig.Intact, a, b, far)

	version := u.Get(shop).GetResourceVersion()
	u.wantRepair(a)
	u.Delete(far)
	u.awaitState(rig.Intact, far)
	u.WantField(shop, "metadata.resourceVersion", version)

	u.declare("", a)
	u.await("Ready")
	u.Want(rig.Gone, b, far)
}

func TestEmptyListMustBeMeant(t *testing.T) {
	u := served(t)
	a := rig.ConfigMap("a")
	u.declare("", a)
	u.await("Ready")
	u.declare("")
	u.await("Failed", "empty", "spec.allowEmpty")
	u.Want(rig.Intact, a)
	u.declare("allowEmpty: true")
	u.await("Ready")
	u.Want(rig.Gone, a)
}

func TestUnquotedValuesLoseNothing(t *testing.T) {
	u := served(t)
	late := rig.YAML(`{apiVersion: v1, kind: ConfigMap, metadata: {name: late,
  labels: {version: 3, app: web}, annotations: {reconcilekit.io/wave: 2, scrape: true, note: text}}}`)
	db := rig.Deployment("db", "wave=1")
	u.declare("", late, db)
	u.await("Progressing", "/db")
	u.Want(rig.Gone, late)
	u.MarkReady(db)
	u.await("Ready")
	for path, want := range map[string]string{"labels.version": "3", "labels.app": "web", "annotations.scrape": "true", "annotations.note": "text"} {
		u.WantField(late, "metadata."+path, want)
	}
}

func TestBrokenSpecPrunesNothingAndCanBeDeleted(t *testing.T) {
	u := served(t)
	a, b := rig.ConfigMap("a"), rig.ConfigMap("b")
	u.declare("", a, b)
	u.await("Ready")
	u.declare("", a, rig.With(b, "stage=unlisted"))
	u.await("Failed", "unlisted")
	u.declare("", a, rig.Secret("forbidden"))
	u.await("Failed", "cannot list", "secrets")
	u.declare("", a, rig.YAML(`{apiVersion: v1, kind: ConfigMap}`))
	u.await("Failed", "spec.resources[1]: the object has no metadata.name")
	u.Want(rig.Intact, a, b)

	// One value that the Go type cannot hold would stop the watch for all Bundles.
	for _, spec := range []string{"deletionPolicy: orphan", "stuckTimeoutSeconds: -1", "stuckTimeoutSeconds: 3000000000"} {
		rig.WantError(t, u.Client.Create(t.Context(), u.Placed(withSpec(rig.Set(shop, "metadata.name", "other"), spec, nil))), "is invalid")
	}
	u.Delete(shop)
	u.awaitState(rig.Gone, shop, a, b)
}

func TestPause(t *testing.T) {
	u := served(t)
	a, b, c := rig.ConfigMap("a"), rig.ConfigMap("b"), rig.ConfigMap("c")
	u.declare("", a, b)
	u.await("Ready")
	u.declare("paused: true", a, b)
	u.await("Paused")
	u.Patch(a, `{data: {key: edited}}`)
	u.declare("paused: true", a, c)
	u.await("Paused")
	u.WantField(a, "data.key", "edited")
	u.Want(rig.Intact, b)
	u.Want(rig.Gone, c)

	u.declare("", a, c)
	u.await("Ready")
	u.awaitValue(a)
	u.Want(rig.Gone, b)

	u.declare("paused: true", a, c)
	u.Delete(shop)
	u.await("Paused")
	u.Want(rig.Intact, a, c)
	u.declare("", a, c)
	u.awaitState(rig.Gone, shop, a, c)
}

func TestOneNamespaceNeedsOnlyARoleBinding(t *testing.T) {
	u := newUser(t)
	elsewhere := user{rig.NewHands(t)}
	elsewhere.declare("", rig.ConfigMap("a"))
	for _, in := range []user{elsewhere, u} {
		in.kubectl("create", "rolebinding", "operator", "--clusterrole=bundle-operator", "--user="+u.NS)
	}
	launch(u.Hands, u.NS, "-namespace", u.NS)

	u.declare("", rig.ConfigMap("a"))
	u.await("Ready")
	u.wantRepair(rig.ConfigMap("a"))
	u.Delete(shop)
	u.awaitState(rig.Gone, shop, rig.ConfigMap("a"))
	elsewhere.WantField(shop, "status", nil)
}

func TestWrongUsage(t *testing.T) {
	u := newUser(t)
	for arg, want := range map[string]string{"-workers=0": "at least 1", "-leader-elect-lease-duration=1500ms": "whole seconds", "stray": "stray"} {
		p := launch(u.Hands, serviceAccount, "-namespace", u.NS, arg)
		rig.Eventually(t, func() error {
			if p.running() || p.cmd.ProcessState.ExitCode() != 2 {
				return fmt.Errorf("%s did not end it with status 2", arg)
			}
			return nil
		})
		rig.WantText(t, p.log(), want)
	}
}
