package workloads_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/workloads"
)

func read(c *kitrig.Case, name string) error {
	return c.Kit.Inputs(c.Get(c.Parent)).Get(c.T.Context(), client.ObjectKey{Namespace: c.NS, Name: name}, &corev1.Secret{})
}

// withNoWakeUpDue is atRest with a new Kit. The one that created the members would wake the parent again a second later.
func withNoWakeUpDue(c *kitrig.Case, desired ...*rig.Object) {
	c.Converge(desired...)
	c.Restart()
	atRest(c, desired...)
}

func TestWhatTheRenderReadsWakesTheParent(t *testing.T) {
	c := kitrig.New(t)
	withNoWakeUpDue(c, settings("a"))
	rig.Must(t, equal(apierrors.IsNotFound(read(c, "tls")), true))
	c.Converge(settings("a"))
	drain(c)
	tls := c.Create(rig.Secret("tls"))
	rig.Eventually(t, func() error { return errors.Join(equal(c.Queue.Len(), 1), read(c, "tls")) })
	c.Converge(settings("a"))

	// The render stops reading it. Another parent's input shows when the watch has got past its change.
	c.Converge(settings("a"))
	other := c.Create(rig.App("other"))
	_ = c.Kit.Inputs(other).Get(t.Context(), client.ObjectKey{Namespace: c.NS, Name: "beacon"}, &corev1.Secret{})
	drain(c)
	c.Patch(tls, `stringData: {key: rotated}`)
	c.Create(rig.Secret("beacon"))
	woken, _ := c.Queue.Get()
	rig.Must(t, equal(woken.Name, "other"))
}

func TestRenderingInStagesKeepsWhatWasReadFirst(t *testing.T) {
	c := kitrig.New(t)
	tls := c.Create(rig.Secret("tls"))
	withNoWakeUpDue(c, settings("a"))
	rig.Must(t, read(c, "tls"))
	for _, c.Options.Incomplete = range []bool{true, false} {
		_, err := c.Sync(settings("a"))
		rig.Must(t, err)
	}
	c.Recorder.Reset()
	rig.Must(t, errors.Join(read(c, "tls"), equal(len(c.Recorder.Requests()), 0)))
	drain(c)
	c.Patch(tls, `stringData: {key: rotated}`)
	rig.Eventually(t, func() error { return equal(c.Queue.Len(), 1) })
}

func generating(c *kitrig.Case) {
	c.Options.Generate = func(context.Context, client.Object) (map[string][]byte, error) {
		return map[string][]byte{"password": []byte(rand.Text())}, nil
	}
}

func credentials(managed, data string) *rig.Object {
	secret := rig.With(rig.YAML(`{apiVersion: v1, kind: Secret, metadata: {name: credentials}, stringData: {%s}}`, data), "generate=1")
	if managed == "" {
		return secret
	}
	return rig.With(secret, reconcilekit.ManagedKeysAnnotation+"="+managed)
}

func TestManagedKeysFollowAndAllOthersStay(t *testing.T) {
	for name, first := range map[string]*rig.Object{
		"made with the list":    credentials("host", `host: a`),
		"made without the list": credentials("", `host: a, password: ""`),
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, generating)
			atRest(c, first)
			password := rig.Field(c.Get(first), "data.password")
			rig.Must(t, equal(len(fmt.Sprint(password)) > 20, true))
			c.Patch(first, `stringData: {theirs: x}`)
			want := func(desired *rig.Object, plain map[string]string) {
				t.Helper()
				data := map[string]any{"password": password, "theirs": "eA=="}
				for key, value := range plain {
					data[key] = base64.StdEncoding.EncodeToString([]byte(value))
				}
				c.Restart()
				atRest(c, desired)
				c.WantField(first, "data", data)
			}
			want(credentials("", `host: b, password: ""`), map[string]string{"host": "a"})
			want(credentials("host, ca.crt", `host: b, ca.crt: ca, password: "", other: x`), map[string]string{"host": "b", "ca.crt": "ca"})
			c.Patch(first, `stringData: {host: by hand}`)
			want(credentials("host, ca.crt", `host: b`), map[string]string{"host": "b"})
			want(credentials("", ``), map[string]string{"host": "b"})
		})
	}
}

func TestBadManagedKeysAreRefused(t *testing.T) {
	c := kitrig.New(t, generating)
	for want, secret := range map[string]*rig.Object{
		"it returned the key password":        credentials("password", `password: ""`),
		`"a]b", which no key of a Secret can`: credentials("a]b", ``),
		"is for a Secret with":                rig.Secret("credentials", reconcilekit.ManagedKeysAnnotation+"=key"),
	} {
		_, err := c.Sync(secret)
		rig.WantError(t, err, "Secret", "credentials", want)
		c.Want(rig.Gone, secret)
	}
}

// window says wait to each change of a StatefulSet until it is open.
type window struct {
	open  bool
	asked []report.Change
}

func (w *window) ask(_ context.Context, change report.Change) (report.Status, error) {
	if change.Live.GetKind() != "StatefulSet" {
		return report.Status{Done: true}, nil
	}
	w.asked = append(w.asked, change)
	return report.Status{Done: w.open, Message: "not before Sunday"}, nil
}

func TestAWaitHoldsAllThatFollowsButNoRepair(t *testing.T) {
	db := using(database("1Gi"), "db:1")
	for name, c := range map[string]struct {
		settings       string
		db             *rig.Object
		diff, restarts string
	}{
		"an apply":             {"a", using(db, "db:2"), `"db:1" -> "db:2"`, "its Pod template changes"},
		"a restart":            {"b", db, "restart.reconcilekit.io/stamp", "ConfigMap settings changed"},
		"an apply and restart": {"b", using(db, "db:2"), `"db:1" -> "db:2"`, "; ConfigMap settings changed"},
		"a resize":             {"a", using(database("2Gi"), "db:1"), `"1Gi" -> "2Gi"`, ""},
		"a recreate":           {"a", rig.With(rig.Set(db, "spec.serviceName", "other"), "recreate=true"), `"db" -> "other"`, "deleted and created anew"},
	} {
		t.Run(name, func(t *testing.T) {
			var w window
			k := kitrig.New(t, noWait, restarting, growing, func(k *kitrig.Case) { k.Options.Apply.BeforeChange = w.ask })
			service, dropped, later := rig.Service("db", "wave=2"), rig.ConfigMap("dropped"), rig.ConfigMap("later", "wave=2")
			k.Converge(settings("a"), db, service, dropped)
			run(k.Hands, db)
			atRest(k, settings("a"), db, service, dropped)
			rig.Must(t, equal(len(w.asked), 0))

			before, desired := k.Get(db), k.Syncing(settings(c.settings), c.db, service, later)
			k.Delete(service)
			res := k.Until(desired, func(result) error { return k.Are(rig.Intact, service) })
			rig.Must(t, says("StatefulSet.apps "+k.NS+"/db (not before Sunday)")(res))
			rig.Must(t, equal([]any{res.Done(), res.Requeue().RequeueAfter > 0}, []any{false, true}))
			k.Want(rig.Intact, dropped)
			k.Want(rig.Gone, later)
			rig.Must(t, equal([]any{k.Get(db).GetResourceVersion(), k.ClaimSizes()}, []any{before.GetResourceVersion(), "[1Gi 1Gi]"}))
			rig.WantText(t, fmt.Sprint(w.asked[0].Diff), c.diff)
			rig.WantText(t, w.asked[0].RestartReason, c.restarts)
			rig.Must(t, equal(w.asked[0].RestartReason == "", c.restarts == ""))

			w.open = true
			k.Until(desired, kitrig.Done)
			k.Want(rig.Gone, dropped)
			k.Want(rig.Intact, later)
		})
	}
}

func TestAnIdlePassIsFreeWithAllOfThemOn(t *testing.T) {
	var w window
	c := kitrig.New(t, restarting, growing, generating, func(c *kitrig.Case) { c.Options.Apply.BeforeChange = w.ask })
	reader, err := client.New(c.Recorder.Wrap(c.REST), client.Options{})
	rig.Must(t, err)
	c.Config.Checks = workloads.Explain(reader)
	c.Restart()
	c.Create(rig.Secret("tls"))
	db := using(database("1Gi"), "db:1")
	pass := func() (result, error) {
		c.Recorder.Reset()
		rig.Must(t, errors.Join(read(c, "tls"), client.IgnoreNotFound(read(c, "missing"))))
		return c.Sync(settings("a"), credentials("host", `host: db`), db)
	}
	c.Until(pass, func(result) error { return equal(len(c.All("Pod")), 2) })
	run(c.Hands, db)
	idle := func(res result) error {
		return errors.Join(kitrig.Done(res), equal(c.Recorder.Requests(), []clustertest.Request{}))
	}
	c.Until(pass, idle)
	for range 3 {
		res, err := pass()
		rig.Must(t, errors.Join(err, idle(res), equal(res.Requeue().RequeueAfter, "0s")))
	}
}
