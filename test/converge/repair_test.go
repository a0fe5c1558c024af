package converge_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

const (
	app      = ".template.spec.containers[app]"
	appPath  = "/spec/template/spec/containers/0"
	httpPort = `selector: {app: web}, ports: [{name: http, port: 80}]`
	editPort = `[{op: replace, path: /spec/ports/0/port, value: 81}]`
)

var (
	rolling   = deployment("", "", "")
	allAtOnce = deployment("strategy: {type: Recreate},", "", "")
)

func TestAStrategyChangesInPlace(t *testing.T) {
	for _, on := range []bool{false, true} {
		t.Run(fmt.Sprint("Recreate ", on), func(t *testing.T) {
			c := kitrig.New(t)
			c.Options.Recreate, c.Options.Order.NoWait, c.Options.Apply.NoForce = on, true, !on
			c.Converge(rolling)
			before := c.Get(rolling)
			shown := preview(c, allAtOnce)
			rig.WantText(t, fmt.Sprint(shown.Action, shown.Diff), string(report.Configured),
				`~ spec.strategy.type: "RollingUpdate" -> "Recreate"`, "- spec.strategy.rollingUpdate.maxSurge")

			c.Recorder.Reset()
			if got := sync(c, allAtOnce).Entries[0].Action; got != report.Configured {
				t.Errorf("it is reported as %s", got)
			}
			wantSent(c, "apply 422, apply 422, patch? 422, patch? 200, patch 200, patch 200, apply 200")
			wantSame(c, before)
			c.WantField(before, "spec.strategy", map[string]any{"type": "Recreate"})
			wantAtRest(c, allAtOnce)

			// What the patch has set can be dropped like any other field.
			c.Converge(rolling)
			c.WantField(before, "spec.strategy", rig.Field(before, "spec.strategy"))
		})
	}
}

func TestAnEditThatMakesTheMergeInvalidIsPutBack(t *testing.T) {
	const probe = `livenessProbe: {httpGet: {port: 80}},`
	const mounts = `volumes: [{name: a, emptyDir: {}}, {name: b, emptyDir: {}}],`
	for name, tc := range map[string]struct {
		from, to *rig.Object
		edit     string
		want     map[string]string
	}{
		"a port": {from: service(httpPort), edit: editPort, want: map[string]string{".ports[80].name": "http", ".ports[81]": ""}},
		"a port without a name": {from: service(`ports: [{port: 80}]`), edit: editPort,
			want: map[string]string{".ports[80].port": "80", ".ports[81]": ""}},
		"a port beside an added one": {from: service(httpPort),
			edit: `[{op: replace, path: /spec/ports/0/port, value: 81}, {op: add, path: /spec/ports/-, value: {name: debug, port: 99}}]`,
			want: map[string]string{".ports[80].name": "http", ".ports[81]": "", ".ports[99].name": "debug"}},
		"a probe": {from: deployment("", "", probe),
			edit: `[{op: replace, path: ` + appPath + `/livenessProbe, value: {tcpSocket: {port: 80}, periodSeconds: 77}}]`,
			want: map[string]string{app + ".livenessProbe.httpGet.port": "80", app + ".livenessProbe.tcpSocket": "", app + ".livenessProbe.periodSeconds": "77"}},
		"a probe, where the server blames our handler": {from: deployment("", "", probe),
			edit: `[{op: replace, path: ` + appPath + `/livenessProbe, value: {exec: {command: [x]}, periodSeconds: 77}}]`,
			want: map[string]string{app + ".livenessProbe.httpGet.port": "80", app + ".livenessProbe.exec": "", app + ".livenessProbe.periodSeconds": "77"}},
		"a variable, while another changes": {
			from: deployment("", "", `env: [{name: A, value: a}, {name: B, value: b}],`),
			to:   deployment("", "", `env: [{name: C, value: c}, {name: A, value: a}],`),
			edit: `[{op: replace, path: ` + appPath + `/env/0, value: {name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}},
  {op: add, path: ` + appPath + `/env/-, value: {name: THEIRS, value: x}}]`,
			want: map[string]string{app + ".env[A].value": "a", app + ".env[A].valueFrom": "", app + ".env[B]": "", app + ".env[C].value": "c", app + ".env[THEIRS].value": "x"}},
		"a sidecar that mounts a dropped volume": {from: deployment("", mounts, ""), to: deployment("", `volumes: [{name: b, emptyDir: {}}],`, ""),
			edit: `[{op: add, path: /spec/template/spec/containers/-, value: {name: side, image: side, volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /b}]}}]`,
			want: map[string]string{".template.spec.containers[side].volumeMounts[/a]": "", ".template.spec.containers[side].volumeMounts[/b].name": "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCase(t, recreate)
			if tc.to == nil {
				tc.to = tc.from
			}
			c.Converge(tc.from)
			jsonPatch(c, tc.from, tc.edit)
			c.Patch(tc.from, `metadata: {annotations: {example.com/note: hello}, finalizers: [example.com/theirs]}`)
			before := c.Get(tc.from)
			specs := map[string]bool{}
			c.Inject(func(req clustertest.Request, send func() error) error {
				err := send()
				if req.IsWrite() && req.Name == "web" && err == nil {
					specs[fmt.Sprint(c.Get(before).Object["spec"])] = true
				}
				return err
			})
			c.Recorder.Reset()
			sync(c, tc.to)
			rig.WantText(t, sent(c), "apply 422")
			if delete(specs, fmt.Sprint(before.Object["spec"])); len(specs) != 1 {
				t.Errorf("the spec went through %d states, want 1: %v", len(specs), specs)
			}
			wantSame(c, before)
			wantSpec(c, before, tc.want)
			c.WantField(before, "spec.clusterIP", rig.Field(before, "spec.clusterIP"))
			c.WantField(before, "metadata.finalizers", before.GetFinalizers())
			rig.WantText(t, fmt.Sprint(c.Get(before).GetAnnotations()), "example.com/note:hello")
			wantAtRest(c, tc.to)
		})
	}
}

func TestACustomResourceIsRepairedByItsOwnRules(t *testing.T) {
	c := newCase(t, recreate)
	c.Create(crd(c, version("v1", true, `properties: {tags: {type: object, additionalProperties: {type: string}},
  tuning: {type: object, properties: {level: {type: integer, default: 1}}}, disk: {type: string}, bucket: {type: string}, note: {type: string}, zone: {type: string}},
  x-kubernetes-validations: [{rule: "!(has(self.disk) && has(self.bucket))"}, {rule: "!has(oldSelf.zone) || has(self.zone)"}]`)))
	first := gadget(c, "v1", `{tags: {a: b}, disk: d}`)
	awaitValid(c, first)
	c.Converge(first)
	before := c.Get(first)

	emptied := gadget(c, "v1", `{tags: {}, disk: d, tuning: {}}`)
	sync(c, emptied)
	wantSpec(c, before, map[string]string{".tags": "{}", ".tuning.level": "1"})
	wantAtRest(c, emptied)

	// The rule names only spec, and to remove all that others have put there breaks the second rule.
	c.Patch(before, `spec: {disk: null, bucket: b, note: theirs, zone: z}`)
	sync(c, emptied)
	wantSpec(c, before, map[string]string{".disk": "d", ".bucket": "", ".note": "theirs", ".zone": "z"})
	wantSame(c, before)
	wantAtRest(c, emptied)
}

func TestAConversionWebhookIsDroppedAlongWithItsInjectedBundle(t *testing.T) {
	c := newCase(t, recreate)
	config, _ := serve(t, convert)
	plain := rig.CRD(group(c))
	hooked := withConversion(plain, map[string]any{"url": config["url"]})
	instance := rig.Gadget(group(c), "gadget")
	c.Converge(hooked, instance)
	c.Patch(plain, `spec: {conversion: {webhook: {clientConfig: {caBundle: %q}}}}`, config["caBundle"])
	before := c.Get(instance)
	c.Converge(plain, instance)
	c.WantField(plain, "spec.conversion", map[string]any{"strategy": "None"})
	wantSame(c, before)
	wantAtRest(c, plain, instance)
}

func TestWithoutForceAnotherManagersFieldIsNamedAndStays(t *testing.T) {
	c := newCase(t, recreate)
	c.Options.Apply.NoForce = true
	web := service(httpPort)
	c.Converge(web)
	jsonPatch(c, web, editPort)
	before := c.Get(web)
	_, err := c.Sync(web)
	rig.WantError(t, err, "/web", ".spec.ports[port=81", `"hands"`)
	if !report.IsPermanent(err) {
		t.Errorf("%v is not permanent", err)
	}
	c.WantField(web, "metadata.resourceVersion", before.GetResourceVersion())
}

func TestARepairLeavesIgnoredFields(t *testing.T) {
	c := newCase(t, recreate)
	ignore := func(paths ...string) {
		c.Options.Apply.IgnoreFields = map[schema.GroupKind][]string{{Group: "apps", Kind: "Deployment"}: paths}
	}
	c.Converge(rig.Set(rolling, "spec.replicas", int64(2)))
	c.Patch(rolling, `spec: {replicas: 5}`)
	before, next := c.Get(rolling), rig.Set(allAtOnce, "spec.replicas", int64(2))

	ignore("spec.strategy.rollingUpdate")
	_, err := c.Sync(next)
	rig.WantError(t, err, "/web", ".spec.strategy.rollingUpdate, which is ignored")
	c.WantField(before, "metadata.resourceVersion", before.GetResourceVersion())

	ignore("spec.replicas")
	sync(c, next)
	wantSpec(c, before, map[string]string{".replicas": "5", ".strategy.type": "Recreate"})
}

func TestOthersDataIsNotRemovedToMakeRoom(t *testing.T) {
	c := newCase(t, recreate)
	config, large := rig.ConfigMap("config"), strings.Repeat("x", 600_000)
	c.Converge(config)
	c.Edit(config, func(live *rig.Object) { live.Object = rig.Set(live, "data.theirs", large).Object })
	before := c.Get(config)
	_, err := c.Sync(rig.Set(config, "data.key", large))
	rig.WantError(t, err, "/config", ".data.theirs", `"hands"`)
	c.WantField(config, "metadata.resourceVersion", before.GetResourceVersion())
}

func TestARepairIsPinnedToTheObjectThatWasJudged(t *testing.T) {
	c := newCase(t)
	c.Converge(rolling)
	var successor *rig.Object
	c.Inject(func(req clustertest.Request, _ func() error) error {
		if req.Verb == "patch" && req.IsWrite() && req.Name == "web" && successor == nil {
			c.Delete(rolling)
			successor = c.Create(rolling)
		}
		return nil
	})
	_, err := c.Sync(allAtOnce)
	rig.WantError(t, err, "/web", "adoption")
	c.WantField(rolling, "metadata.resourceVersion", successor.GetResourceVersion())
}

func TestADryRunThatFailsOrIsDeniedDeletesNothing(t *testing.T) {
	deployments := schema.GroupResource{Group: "apps", Resource: "deployments"}
	for name, answer := range map[string]error{
		"unavailable": apierrors.NewServiceUnavailable("said the test"),
		"forbidden":   apierrors.NewForbidden(deployments, "web", errors.New("said the test")),
	} {
		for nth := 1; nth <= 2; nth++ {
			t.Run(fmt.Sprint(name, " from dry run ", nth), func(t *testing.T) {
				c := newCase(t, recreate)
				c.Converge(rolling)
				before, count := c.Get(rolling), 0
				c.Inject(func(req clustertest.Request, _ func() error) error {
					if req.Verb == "patch" && req.DryRun {
						if count++; count >= nth {
							return answer
						}
					}
					return nil
				})
				_, err := c.Sync(allAtOnce)
				rig.WantError(t, err, "/web", "said the test")
				if report.IsPermanent(err) {
					t.Errorf("%v is permanent", err)
				}
				wantSame(c, before)
			})
		}
	}
}

func TestWhatAWebhookSetAtCreationIsNotUndoneByARepair(t *testing.T) {
	c := newCase(t, recreate)
	config, _ := serve(t, func(map[string]any) map[string]any {
		return map[string]any{"allowed": true, "patchType": "JSONPatch", "patch": base64.StdEncoding.EncodeToString([]byte(
			`[{"op": "replace", "path": "` + appPath + `/env/0", "value": {"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}}]`))}
	})
	hook := webhook(c, "MutatingWebhookConfiguration", config)
	jsonPatch(c, c.Create(hook), fmt.Sprintf(`[{op: add, path: /webhooks/0/namespaceSelector, value: {matchLabels: {kubernetes.io/metadata.name: %s}}},
  {op: add, path: /webhooks/0/rules, value: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE]}]}]`, c.NS))
	web := deployment("", "", `env: [{name: A, value: a}],`)
	rig.Eventually(t, func() error {
		probe := c.Placed(web)
		if err := c.Client.Create(t.Context(), probe, client.DryRunAll); err != nil || !strings.Contains(fmt.Sprint(probe), "secretKeyRef") {
			return errors.Join(err, errors.New("the webhook is not called yet"))
		}
		return nil
	})
	c.Converge(web)
	before := c.Get(web)
	c.Restart()
	c.Converge(web)
	c.WantField(web, "metadata.resourceVersion", before.GetResourceVersion())
}

// webhook matches no request.
func webhook(c *kitrig.Case, kind string, clientConfig map[string]any) *rig.Object {
	hook := rig.YAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: %s, metadata: {name: %s},
  webhooks: [{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 30}]}`, kind, c.NS)
	hook.Object["webhooks"].([]any)[0].(map[string]any)["clientConfig"] = clientConfig
	return hook
}
