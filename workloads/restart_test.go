package workloads_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/workloads"
)

const baselineKey = "restart.reconcilekit.io/baseline"

func (f *fixture) restarter() workloads.Restarter {
	return workloads.Restarter{Client: f.operator, Name: "shop"}
}

// rolls syncs twice, and reports whether the first changed the Pod template. The second must write nothing.
func (f *fixture) rolls(r workloads.Restarter, workload *rig.Object) bool {
	f.T.Helper()
	before := fmt.Sprint(rig.Field(f.Get(workload), "spec.template"))
	for range 2 {
		f.recorder.Reset()
		rig.Eventually(f.T, func() error {
			entry, err := r.Sync(f.T.Context(), f.Get(workload))
			rig.Must(f.T, err)
			return equal(strings.Contains(entry.Message, "looked at again"), false)
		})
	}
	f.wantNoWrite()
	return before != fmt.Sprint(rig.Field(f.Get(workload), "spec.template"))
}

func (f *fixture) wantRoll(want bool, workload *rig.Object, after string) {
	f.T.Helper()
	if got := f.rolls(f.restarter(), workload); got != want {
		f.T.Fatalf("after %s: rolled is %t", after, got)
	}
}

func idle(spec string) *rig.Object {
	return withPod(rig.Set(rig.Deployment("web"), "spec.replicas", int64(0)), spec)
}

const usesSettings = `containers: [{name: app, image: "web:1", envFrom: [{configMapRef: {name: in}}]}]`

func TestOnlyDataInUseRestarts(t *testing.T) {
	const mount = `containers: [{name: app, image: web, volumeMounts: [{name: v, mountPath: /v}]}]`
	const items = `items: [{key: key, path: file}]`
	for name, c := range map[string]struct {
		secret, allKeys bool
		spec            string
	}{
		"envFrom a ConfigMap": {false, true, usesSettings},
		"envFrom a Secret":    {true, true, `containers: [{name: app, image: web, envFrom: [{secretRef: {name: in}}]}]`},
		"env":                 {false, false, `containers: [{name: app, image: web, env: [{name: A, valueFrom: {configMapKeyRef: {name: in, key: key}}}]}]`},
		"an init container": {true, false, `{containers: [{name: app, image: web}],
  initContainers: [{name: init, image: web, env: [{name: A, valueFrom: {secretKeyRef: {name: in, key: key}}}]}]}`},
		"a volume":            {false, true, `{` + mount + `, volumes: [{name: v, configMap: {name: in}}]}`},
		"a volume's items":    {true, false, `{` + mount + `, volumes: [{name: v, secret: {secretName: in, ` + items + `}}]}`},
		"a projected Secret":  {true, true, `{` + mount + `, volumes: [{name: v, projected: {sources: [{secret: {name: in}}]}}]}`},
		"projected items":     {false, false, `{` + mount + `, volumes: [{name: v, projected: {sources: [{configMap: {name: in, ` + items + `}}]}}]}`},
		"a mount of one file": {false, false, `{containers: [{name: app, image: web, volumeMounts: [{name: v, mountPath: /v, subPath: key}]}], volumes: [{name: v, configMap: {name: in}}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			in, data := rig.ConfigMap("in"), "data"
			if c.secret {
				in, data = rig.Secret("in"), "stringData"
			}
			f.Create(in)
			web := f.Create(idle(c.spec))
			f.wantRoll(false, web, "the first call")
			f.Patch(in, `metadata: {labels: {team: shop}}`)
			f.wantRoll(false, web, "a label")
			f.Patch(in, `%s: {other: x}`, data)
			f.wantRoll(c.allKeys, web, "another key")
			f.Patch(in, `%s: {key: changed}`, data)
			f.wantRoll(true, web, "the key in use")
			f.Delete(in)
			f.wantRoll(false, web, "its deletion")
		})
	}
}

func TestEachKindOfWorkloadButAJobRestarts(t *testing.T) {
	f := newFixture(t)
	in := f.Create(rig.ConfigMap("in"))
	daemons := rig.Set(withPod(rig.StatefulSet("web"), usesSettings), "kind", "DaemonSet")
	delete(daemons.Object["spec"].(map[string]any), "serviceName")
	all := []*rig.Object{f.Create(daemons), f.Create(withPod(rig.StatefulSet("web"), usesSettings)),
		f.Create(withPod(rig.Job("web", ""), `{restartPolicy: Never, `+usesSettings+`}`))}
	for _, workload := range all {
		f.wantRoll(false, workload, "the first call")
	}
	f.Patch(in, `data: {key: changed}`)
	for _, workload := range all {
		f.wantRoll(workload.GetKind() != "Job", workload, "a change for a "+workload.GetKind())
	}
}

func TestAnInputThatComesAndGoes(t *testing.T) {
	f := newFixture(t)
	settings, token, extra := rig.ConfigMap("in"), rig.Secret("token"), rig.ConfigMap("extra")
	web := f.Create(idle(`containers: [{name: app, image: web, envFrom: [{configMapRef: {name: in}}, {secretRef: {name: token}}, {configMapRef: {name: extra, optional: true}}]}]`))
	f.wantRoll(false, web, "the first call")
	f.Create(settings)
	f.Create(token)
	f.wantRoll(false, web, "what no Pod could start without has come")
	f.Create(extra)
	f.wantRoll(true, web, "what Pods have started without has come")
	f.Delete(settings)
	f.Delete(extra)
	f.wantRoll(false, web, "deletions")
	f.Create(settings)
	f.Create(extra)
	f.wantRoll(false, web, "the same ConfigMaps are back")

	before := f.Get(web).GetAnnotations()[baselineKey]
	f.Delete(token)
	f.Create(token)
	f.wantRoll(true, web, "the same Secret is back")
	rig.Must(t, equal(f.Get(web).GetAnnotations()[baselineKey] == before, false))

	f.Delete(token)
	f.Patch(settings, `data: {key: changed}`)
	entry, err := f.restarter().Sync(t.Context(), f.Get(web))
	rig.Must(t, err)
	rig.WantText(t, entry.String(), "pending", "ConfigMap in changed", "could not start without Secret/token")
	f.wantRoll(false, web, "a change while new Pods could not start")
}

func TestUsingOtherKeysIsNoChangeOfData(t *testing.T) {
	f := newFixture(t)
	f.Create(rig.ConfigMap("in"))
	f.apply(idle(usesSettings))
	f.wantRoll(false, idle(""), "the first call")
	f.apply(idle(`containers: [{name: app, image: web, env: [{name: A, valueFrom: {configMapKeyRef: {name: in, key: key}}}]}]`))
	f.wantRoll(false, idle(""), "a new template")
}

func TestAnInputThatReloadsIsLeftOut(t *testing.T) {
	f := newFixture(t)
	in := f.Create(rig.ConfigMap("in"))
	web := f.Create(idle(usesSettings))
	f.wantRoll(false, web, "the first call")
	for _, list := range []string{"Secret/other, ConfigMap/in", "*"} {
		f.Patch(web, `metadata: {annotations: {%s: %q}}`, workloads.RestartIgnoreAnnotation, list)
		f.Patch(in, `data: {key: %q}`, list)
		f.wantRoll(false, web, "a change that "+list+" leaves out")
	}
	f.Patch(web, `metadata: {annotations: {%s: Secret/in}}`, workloads.RestartIgnoreAnnotation)
	f.wantRoll(false, web, "it counts again")
	f.Patch(in, `data: {key: last}`)
	f.wantRoll(true, web, "a change that counts")

	f.Patch(web, `metadata: {annotations: {%s: configmap/in}}`, workloads.RestartIgnoreAnnotation)
	_, err := f.restarter().Sync(t.Context(), f.Get(web))
	rig.WantError(t, err, "Deployment.apps "+f.NS+"/web", `"configmap/in"`, "ConfigMap/NAME")
}

func TestANewTemplateCountsAsTheRestartThatWasExpected(t *testing.T) {
	f := newFixture(t)
	in, web := f.Create(rig.ConfigMap("in")), idle(usesSettings)
	f.apply(web)
	f.wantRoll(false, web, "the first call")
	f.Patch(in, `data: {key: b}`)
	why, err := f.restarter().Due(t.Context(), f.Get(web))
	rig.Must(t, err)
	rig.Must(t, equal(why, "ConfigMap in changed"))
	rig.Must(t, f.restarter().Expect(t.Context(), f.Get(web)))
	f.wantRoll(true, web, "the expected template did not come")

	f.Patch(in, `data: {key: c}`)
	rig.Must(t, f.restarter().Expect(t.Context(), f.Get(web)))
	f.apply(idle(strings.Replace(usesSettings, "web:1", "web:2", 1)))
	f.wantRoll(false, web, "the expected template came")
	f.Patch(in, `data: {key: b}`)
	f.wantRoll(true, web, "a return to the data of the last stamp")
}

func TestALaggingReaderRestartsNothing(t *testing.T) {
	f := newFixture(t)
	f.Create(rig.ConfigMap("in"))
	web := f.Create(idle(usesSettings))
	lagging := f.restarter()
	lagging.Inputs = fake.NewClientBuilder().WithObjects(f.Placed(rig.Set(rig.ConfigMap("in"), "data.key", "old"))).Build()
	for range 2 {
		rig.Must(t, equal(f.rolls(lagging, web), false))
	}
	f.wantRoll(false, web, "the reader has caught up")
}

func TestARestartCanBePutOff(t *testing.T) {
	f := newFixture(t)
	in := f.Create(rig.ConfigMap("in"))
	web := f.Create(withPod(rig.Deployment("web"), usesSettings))
	var asked []report.Change
	r := f.restarter()
	r.BeforeChange = func(_ context.Context, change report.Change) (report.Status, error) {
		asked = append(asked, change)
		return report.Status{Message: "not before Sunday"}, nil
	}
	rig.Must(t, equal([]any{f.rolls(r, web), len(asked)}, []any{false, 0}))
	f.Patch(in, `data: {key: changed}`)
	rig.Must(t, equal(f.rolls(r, web), false))
	rig.WantText(t, fmt.Sprint(asked[0].RestartReason, asked[0].Diff), "ConfigMap in changed", "+ spec.template.metadata.annotations")
	f.wantRoll(true, web, "the wait is over")
	rig.WantText(t, fmt.Sprint(f.Get(web).GetManagedFields()), "shop-restart")

	rig.Must(t, f.restarter().Reset(t.Context(), f.Get(web)))
	f.Patch(in, `data: {key: again}`)
	f.wantRoll(false, web, "a reset")
}

const mountsOneFile = `{containers: [{name: app, image: web, envFrom: [{configMapRef: {name: in}}], volumeMounts: [{name: v, mountPath: /v, subPath: key}]}],
  volumes: [{name: v, secret: {secretName: tls, items: [%s]}}]}`

func TestAVolumeIsRequiredEvenIfItsFileIsNot(t *testing.T) {
	f := newFixture(t)
	f.Create(rig.ConfigMap("in"))
	web := f.Create(idle(fmt.Sprintf(mountsOneFile, "")))
	f.wantRoll(false, web, "the first call")
	tls := f.Create(rig.Secret("tls"))
	f.wantRoll(false, web, "what no Pod could start without has come")
	f.Patch(tls, `data: {key: null}`)
	f.wantRoll(true, web, "the loss of a file that Pods can start without")
}

func TestARestartWaitsForAllThatNewPodsNeed(t *testing.T) {
	for name, c := range map[string]struct{ items, ignore string }{
		"a mount of one file":     {"", ""},
		"an item that is unseen":  {"{key: key, path: other}", ""},
		"an input that's ignored": {"{key: key, path: key}", "Secret/tls"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			in, tls := f.Create(rig.ConfigMap("in")), f.Create(rig.Secret("tls"))
			web := f.Create(rig.With(idle(fmt.Sprintf(mountsOneFile, c.items)), workloads.RestartIgnoreAnnotation+"="+c.ignore))
			f.wantRoll(false, web, "the first call")
			f.Delete(tls)
			f.Patch(in, `data: {key: changed}`)
			f.wantRoll(false, web, "a change while new Pods could not start")
			entry, err := f.restarter().Sync(t.Context(), f.Get(web))
			rig.Must(t, err)
			rig.WantText(t, entry.Message, "could not start without Secret/tls")
			rig.Must(t, equal(entry.RetryAfter > 0, name != "a mount of one file"))
			f.Create(rig.Secret("tls"))
			f.wantRoll(true, web, "they can start again")
		})
	}
}
