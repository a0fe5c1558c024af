package kit_test

// These tests are about hard clusters and hard input.

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr/funcr"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

// It is not parallel, since a broken API also stops the namespace controller.
// breakAPI hands the group of obj to an aggregated API server that does not exist.
func breakAPI(c *kitrig.Case, obj *rig.Object) *rig.Object {
	api := rig.YAML(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.%s}}`, obj.GroupVersionKind().Group)
	c.Patch(api, `{metadata: {labels: null}, spec: {insecureSkipTLSVerify: true, service: {namespace: %s, name: missing}}}`, c.NS)
	rig.Eventually(c.T, func() error {
		if err := c.Client.Get(c.T.Context(), client.ObjectKeyFromObject(c.Placed(obj)), obj.DeepCopy()); !apierrors.IsServiceUnavailable(err) {
			return fmt.Errorf("the API is not down yet: %w", err)
		}
		return nil
	})
	return api
}

func TestABrokenAPIAffectsOnlyItsOwnKinds(t *testing.T) {
	c := kitrig.NewSerial(t, unwatched)
	group := c.NS + ".example.com"
	c.Create(rig.CRD(group))
	gadget, config := rig.Gadget(group, "gadget"), rig.ConfigMap("config")
	rig.Eventually(t, func() error { _, err := c.Sync(gadget); return err })

	api := breakAPI(c, gadget)

	bystander := kitrig.NewSerial(t)
	bystander.Converge(config)
	bystander.Finish()

	for range 2 {
		_, err := c.Sync(config)
		rig.WantError(t, err, "Gadget")
		if report.IsPermanent(err) {
			t.Errorf("%v is not worth a retry", err)
		}
		rig.WantText(t, c.Get(c.Parent).GetAnnotations()["reconcilekit.io/set"], "Gadget")
		c.Restart()
	}
	c.Patch(api, `spec: {insecureSkipTLSVerify: null, service: null}`)
	rig.Eventually(t, func() error { res, err := c.Sync(config); return errors.Join(err, kitrig.Done(res)) })
	c.Want(rig.Gone, gadget)
	c.Delete(rig.CRD(group))
	c.Delete(api) // else discovery goes on marking the group as stale
}

func TestAKindOfABrokenAPIStaysInTheRecordThoughNoCRDDefinesIt(t *testing.T) {
	c := kitrig.NewSerial(t, unwatched)
	group := c.NS + ".example.com"
	c.Create(rig.CRD(group))
	gadget, config := rig.Gadget(group, "gadget"), rig.ConfigMap("config")
	rig.Eventually(t, func() error { _, err := c.Sync(gadget); return err })
	api := breakAPI(c, gadget)
	c.Delete(rig.CRD(group))
	rig.Eventually(t, func() error { return c.Are(rig.Gone, rig.CRD(group)) })

	c.Restart()
	_, err := c.Sync(config)
	rig.WantError(t, err, "Gadget")
	rig.WantText(t, c.Get(c.Parent).GetAnnotations()["reconcilekit.io/set"], "Gadget")
	c.Delete(api)
	rig.Eventually(t, func() error { res, err := c.Sync(config); return errors.Join(err, kitrig.Done(res)) })
}

func TestANamespacedRoleIsEnoughAndAMissingRightIsNamed(t *testing.T) {
	c := kitrig.New(t, confined)
	c.Options.Apply.OwnerRefs = true
	config, secret := rig.ConfigMap("config"), rig.Secret("secret")
	c.Converge(config, secret)
	wantIdle(t, c, config, secret)
	c.Patch(config, `data: {key: edited}`)
	c.Until(c.Syncing(config, secret), field(c, config, "data.key", "value"))

	grant(c, "get, watch, create, patch, delete")
	_, err := c.Sync(config)
	rig.WantError(t, err, `cannot list resource "secrets"`)
	grant(c, "get, list, create, patch, delete")
	c.Restart()
	_, err = c.Sync(config, secret)
	rig.WantError(t, err, `cannot watch resource "secrets"`)
	c.Finish()
	c.Want(rig.Gone, config, secret)
}

func TestAnyLegalNameWorks(t *testing.T) {
	long := strings.Repeat("a.", 126)
	c := kitrig.New(t, func(c *kitrig.Case) { c.Parent = rig.App(long + "a") })
	desired := []*rig.Object{rig.ConfigMap(long + "a"), rig.ClusterRole(c.NS + ` a,b=c "é" ?#:` + long)}
	c.Converge(desired...)
	wantIdle(t, c, desired...)
	_, err := c.Kit.Sync(t.Context(), c.Create(rig.App(long+"b")), kitrig.Objects(desired...), c.Options)
	rig.WantError(t, err, "outside this set")
	c.Finish()
	c.Want(rig.Gone, desired...)
}

func TestBadInputIsAnErrorThatNamesTheObject(t *testing.T) {
	c := kitrig.New(t)
	for want, bad := range map[string]client.Object{
		"it is nil":                     (*corev1.ConfigMap)(nil),
		"no metadata.name":              &corev1.ConfigMap{},
		"apiVersion and a kind":         rig.YAML(`metadata: {name: a}`),
		"it is the parent":              rig.App("parent"),
		"no object can have":            rig.ConfigMap("../secrets/a"),
		"no namespace can have":         rig.In("a/../b", rig.ConfigMap("a")),
		"no such kind":                  rig.Set(rig.ConfigMap("a"), "apiVersion", "../v1"),
		`labels["port"] must be`:        rig.Set(rig.ConfigMap("a"), "metadata.labels.port", int64(80)),
		`annotations["enabled"] must`:   rig.Set(rig.ConfigMap("a", "wave=1"), "metadata.annotations.enabled", true),
		"reconcilekit.io/keep is":       rig.ConfigMap("a", "keep=forever"),
		"reconcilekit.io/ownership is":  rig.ConfigMap("a", "ownership=mine"),
		"is it misspelt":                rig.ConfigMap("a", "kep=always"),
		"field path":                    rig.ConfigMap("a", "ignore-fields=data[0"),
		"Options.Generate":              rig.Secret("a", "generate=1"),
		".dta: field not declared in s": rig.Set(rig.ConfigMap("a"), "dta", "x"),
	} {
		_, err := c.Kit.Sync(t.Context(), c.Get(c.Parent), []client.Object{bad}, c.Options)
		var named *report.Error
		if rig.WantError(t, err, want); !errors.As(err, &named) || !report.IsPermanent(err) && want != "no such kind" {
			t.Errorf("%v is no permanent error about an object", err)
		}
	}
	wantNames(t, names(c, "apply"))
}

func TestThousandsOfFailuresKeepTheParentSmallAndTheMessageStable(t *testing.T) {
	c := kitrig.New(t)
	c.Inject(func(req clustertest.Request, _ func() error) error {
		if req.Verb == "apply" && req.Name > "Bad_0009" {
			return apierrors.NewBadRequest("refused by the test, to spare the server")
		}
		return nil
	})
	desired := make([]*rig.Object, 5000)
	for i := range desired {
		desired[i] = rig.ConfigMap(fmt.Sprintf("Bad_%04d", i))
	}
	first, err := c.Sync(desired...)
	rig.WantError(t, err, "Bad_0000", "and 4995 more")
	second, _ := c.Sync(desired...)
	if size := len(fmt.Sprint(c.Get(c.Parent).GetAnnotations())); size > 1000 || len(err.Error()) > 4000 || len(first.Condition().Message) > 1024 {
		t.Fatalf("the parent has %d bytes, the error %d and the condition %d", size, len(err.Error()), len(first.Condition().Message))
	}
	if first.Condition() != second.Condition() {
		t.Fatalf("the condition went from %+v to %+v", first.Condition(), second.Condition())
	}
}

func TestASecretsValueIsNeverEchoed(t *testing.T) {
	const value = "hunter2-hunter2"
	c := kitrig.New(t, func(c *kitrig.Case) { c.Config.Events = true })
	admit(t, c, func(req *admissionv1.AdmissionRequest) (string, string) {
		if req.Name == "denied" || req.Operation == admissionv1.Delete {
			return "", "weak: " + value + string(req.Object.Raw) + string(req.OldObject.Raw)
		}
		return "", ""
	})
	var mu sync.Mutex
	var said strings.Builder
	say := func(parts ...any) { mu.Lock(); defer mu.Unlock(); fmt.Fprintf(&said, "%+v\n", parts) }
	ctx := log.IntoContext(context.Background(), funcr.New(func(_, line string) { say(line) }, funcr.Options{Verbosity: 4}))
	secret := func(name string) *rig.Object { return rig.Set(rig.Secret(name), "stringData.key", value) }
	c.Converge(secret("undeletable"))
	for _, desired := range []*rig.Object{secret("denied"), rig.Set(secret("mistyped"), "immutable", value), rig.Set(secret("raw"), "data.other", value),
		rig.Set(rig.Set(secret("invalid"), "type", "kubernetes.io/dockercfg"), "stringData", map[string]any{".dockercfg": value}), rig.ConfigMap("prunes")} {
		res, err := c.Kit.Sync(ctx, c.Get(c.Parent), kitrig.Objects(desired), c.Options)
		rig.WantError(t, err, "Secret "+c.NS)
		var status *apierrors.StatusError
		errors.As(err, &status)
		say(err, res.Entries, res.Condition(), status)
	}
	rig.Eventually(t, func() error {
		var events eventsv1.EventList
		rig.Must(t, c.Client.List(t.Context(), &events, client.InNamespace(c.NS)))
		say(events.Items)
		if !strings.Contains(fmt.Sprint(events.Items), "Warning") {
			return errors.New("no warning event yet")
		}
		return nil
	})
	rig.WantText(t, said.String(), `admission webhook "test.reconcilekit.io" denied`, "data[.dockercfg]", `"action"="created" "object"="ConfigMap `)
	for _, form := range []string{"hunter2", base64.StdEncoding.EncodeToString([]byte(value))} {
		if strings.Contains(said.String(), form) {
			t.Fatalf("the value was echoed:\n%s", said.String())
		}
	}
}

func TestTheParentsPendingStatusSurvivesASync(t *testing.T) {
	c := kitrig.New(t)
	parent := rig.Set(c.Get(c.Parent), "status.pending", "mine")
	_, err := c.Kit.Sync(t.Context(), parent, kitrig.Objects(rig.ConfigMap("a")), c.Options)
	rig.Must(t, err)
	rig.Must(t, c.Client.Status().Update(t.Context(), parent))
	c.WantField(c.Parent, "status.pending", "mine")
}
