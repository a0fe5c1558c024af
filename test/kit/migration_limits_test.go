package kit_test

import (
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestARevertAfterARefusedChangeKeepsTheLeftovers(t *testing.T) {
	web := rig.Deployment("web")
	next := withContainer(web, `{name: app, image: "web:2"}`)
	for name, refused := range map[string]*rig.Object{
		"in the template": withContainer(web, `{name: app, image: "web:2", imagePullPolicy: Sometimes}`),
		"elsewhere":       rig.Set(next, "spec.minReadySeconds", int64(-1)),
		"by an outage":    next,
	} {
		for _, migrated := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", migrated ", migrated), func(t *testing.T) {
				c := kitrig.New(t, migrating)
				c.Options.Apply.Takeover.KeepPodTemplates = true
				template := rig.Field(oldOperator(c).Create(stamped(web)), "spec.template")
				if migrated {
					c.Converge(web)
				}
				written := false
				c.Inject(func(req clustertest.Request, send func() error) error {
					if !req.IsWrite() || req.Name != "web" || refused != next {
						return nil
					}
					if written {
						return apierrors.NewServiceUnavailable("refused by the test")
					}
					version := c.Get(web).GetResourceVersion()
					err := send()
					written = c.Get(web).GetResourceVersion() != version
					return err
				})
				if _, err := c.Sync(refused); err == nil {
					t.Fatal("the change was not refused")
				}
				c.Inject(nil)
				if strings.Contains(fmt.Sprint(rig.Field(c.Get(web), "spec.template")), "web:2") && refused == next {
					c.WantField(web, templateAnnotations, nil) // the one write made the whole change
					return
				}
				c.Restart()
				c.Converge(web)
				c.WantField(web, "spec.template", template)
			})
		}
	}
}

func TestLeftoversGoWithoutForcingAnotherManagersField(t *testing.T) {
	c := kitrig.New(t, migrating)
	c.Options.Apply.Takeover.KeepPodTemplates, c.Options.Apply.NoForce = true, true
	web := rig.Deployment("web")
	template := rig.Field(oldOperator(c).Create(stamped(web)), "spec.template")
	c.Patch(web, `spec: {replicas: 7}`)
	next := withContainer(web, `{name: app, image: "web:2"}`)
	_, err := c.Sync(next)
	rig.WantError(t, err, "conflict", ".spec.replicas")
	c.WantField(web, "spec.template", template)
	c.Converge(rig.Set(next, "spec.replicas", int64(7)))
	c.WantField(web, templateAnnotations, nil)
}

func TestChildrenAreSearchedForOnlyOnce(t *testing.T) {
	for name, forget := range map[string]func(*kitrig.Case){
		"kubectl replace": func(c *kitrig.Case) {
			c.Patch(c.Parent, `metadata: {annotations: null, labels: null, finalizers: null}`)
		},
		"a teardown": func(c *kitrig.Case) { c.Until(c.Teardown, kitrig.Done) },
		"a new name": func(c *kitrig.Case) { c.Options.Apply.Takeover.Tool, c.Name = c.Name, c.Name+"-renamed" },
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t)
			c.Options.Apply.Takeover.Kinds = []schema.GroupKind{{Kind: "Secret"}}
			member, old := rig.ConfigMap("member"), c.Create(controlledBy(c.Parent, rig.Secret("old")))
			c.Converge(member)
			c.Want(rig.Gone, old)
			foreign := c.Create(controlledBy(c.Parent, rig.Secret("foreign")))
			forget(c)
			c.Restart()
			c.Converge(member)
			c.Want(rig.Intact, foreign)
			c.WantField(foreign, "metadata.resourceVersion", foreign.GetResourceVersion())
		})
	}
}

func TestAnInterruptedTakeoverStillRunsItsJobs(t *testing.T) {
	c := kitrig.New(t, noWait)
	c.Options.Apply.Takeover.Kinds = []schema.GroupKind{{Kind: "ConfigMap"}}
	child, job := rig.ConfigMap("child"), rig.Job("migrate", "migrate:1", "run-once=true")
	old := c.Create(controlledBy(c.Parent, rig.ConfigMap("old")))
	c.Create(controlledBy(c.Parent, child))
	c.Inject(refuse("patch", "apps"))
	_, err := c.Sync(child, job)
	rig.WantError(t, err, "refused by the test")
	c.Inject(nil)
	c.Restart()
	c.Until(c.Syncing(child, job), state(c, rig.Intact, job))
	c.Until(c.Syncing(child), state(c, rig.Gone, old))
}

func TestTheSearchForEarlierMembersStaysInItsNamespaces(t *testing.T) {
	c := kitrig.New(t, func(c *kitrig.Case) { c.Config.Namespaces = []string{c.NS} })
	_, err := c.Sync(rig.Job("migrate", "migrate:1", "run-once=true"), rig.In("default", rig.ConfigMap(c.NS)))
	rig.WantError(t, err, "Config.Namespaces")
	for _, r := range c.Recorder.Requests() {
		if r.Namespace == "default" {
			t.Errorf("it sent %v", r)
		}
	}
}

func TestOthersItemsAreNotRemovedToGetUnderALimit(t *testing.T) {
	const list, dict = `type: array, x-kubernetes-list-type: set, items: {type: string}`, `type: object, additionalProperties: {type: string}`
	for name, tc := range map[string]struct{ schema, first, theirs, second string }{
		"maxItems":      {list + `, maxItems: 2`, `[a]`, `[a, theirs]`, `[a, b]`},
		"maxProperties": {dict + `, maxProperties: 2`, `{a: x}`, `{theirs: x}`, `{a: x, b: x}`},
		"a rule":        {dict + `, x-kubernetes-validations: [{rule: "size(self) <= 2"}]`, `{a: x}`, `{theirs: x}`, `{a: x, b: x}`},
		"a message":     {list + `, x-kubernetes-validations: [{rule: "self.size() < 3", message: "no more than 2 are allowed"}]`, `[a]`, `[a, theirs]`, `[a, b]`},
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t)
			group := c.NS + ".example.com"
			crd := rig.Set(rig.CRD(group), "spec.versions", []any{rig.YAML(`{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {all: {%s}}}}}}}`, tc.schema).Object})
			gadget := func(all string) *rig.Object {
				return rig.Set(rig.Gadget(group, "a"), "spec", rig.YAML(`{all: %s}`, all).Object)
			}
			first := gadget(tc.first)
			c.Converge(crd, first)
			awaitServed(c, first)
			c.Patch(first, `spec: {all: %s}`, tc.theirs)
			before := c.Get(first)
			_, err := c.Sync(crd, gadget(tc.second))
			rig.WantError(t, err, "theirs", `"hands"`)
			c.WantField(first, "metadata.resourceVersion", before.GetResourceVersion())
		})
	}
}

func TestAnUninstalledKindOfChildDoesNotHoldADeletedParent(t *testing.T) {
	c := kitrig.New(t)
	member, other := rig.ConfigMap("member"), c.Create(rig.App("other"))
	for _, c.Parent = range []*rig.Object{other, c.Parent} {
		c.Converge(rig.Secret(c.Parent.GetName()))
	}
	c.Converge(member)
	c.Options.Apply.Takeover = applyset.Takeover{Kinds: []schema.GroupKind{{Group: c.NS + ".example.com", Kind: "Gadget"}}, AllChildren: true}
	c.Restart()
	c.Finish()
	c.Want(rig.Gone, member)

	c.Parent = other
	_, err := c.Sync(member)
	rig.WantError(t, err, "Takeover.Kinds", "Gadget")
}

func TestATakeoverPassesOverSharedAndExternalChildren(t *testing.T) {
	for _, all := range []bool{false, true} {
		t.Run(fmt.Sprint("AllChildren ", all), func(t *testing.T) {
			c := kitrig.New(t)
			c.Options.Apply.Takeover = applyset.Takeover{Kinds: []schema.GroupKind{{Kind: "Secret"}}, AllChildren: all}
			children := []*rig.Object{c.Create(controlledBy(c.Parent, rig.Secret("shared"))), c.Create(controlledBy(c.Parent, rig.Secret("external")))}
			desired := []*rig.Object{rig.ConfigMap("member"), rig.Secret("shared", "ownership=shared"), rig.Secret("external", "ownership=external")}
			c.Converge(desired...)
			c.Restart()
			c.Recorder.Reset()
			c.Converge(desired...)
			wantNone(t, c.Recorder.Writes())
			for _, child := range children {
				c.WantField(child, "metadata.resourceVersion", child.GetResourceVersion())
			}
		})
	}
}

func TestADiffMasksASecretsAnnotations(t *testing.T) {
	c := kitrig.New(t, migrating)
	secret := rig.Secret("a")
	oldOperator(c).Create(rig.With(secret, `kapp.k14s.io/original={"stringData":{"key":"hunter2"}}`))
	const want = `- metadata.annotations["kapp.k14s.io/original"]: ***`
	wantNames(t, entry(t, previewOf(t, c, secret), report.Configured, secret).Diff, want)
	wantNames(t, entry(t, c.Converge(secret), report.Configured, secret).Diff, want)
}
