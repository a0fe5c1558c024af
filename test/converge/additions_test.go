package converge_test

import (
	"context"
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

// eachWay runs a test with ExactPodTemplates on the Kit, and on package apply. pass must not fail.
func eachWay(t *testing.T, test func(c *kitrig.Case, pass func(*rig.Object))) {
	t.Parallel()
	t.Run("Kit", func(t *testing.T) {
		c := newCase(t, recreate)
		c.Options.Apply.ExactPodTemplates = true
		test(c, func(obj *rig.Object) { sync(c, obj) })
	})
	t.Run("apply", func(t *testing.T) {
		s := newSmall(t)
		s.opts.ExactPodTemplates = true
		test(s.Case, func(obj *rig.Object) {
			s.T.Helper()
			_, err := s.try(obj)
			rig.Must(s.T, err)
		})
	})
}

const addCommand = `[{op: add, path: ` + appPath + `/command, value: [sleep, inf]}]`

func TestWhatOthersAddToAPodTemplateIsRemoved(t *testing.T) {
	eachWay(t, func(c *kitrig.Case, pass func(*rig.Object)) {
		web := deployment("", "", "env: [{name: A, value: a}],")
		pass(web)
		want := rig.Field(c.Get(web), "spec.template")
		wantUndone := func(edit func()) {
			c.T.Helper()
			edit()
			generation := c.Get(web).GetGeneration()
			pass(web)
			c.WantField(web, "spec.template", want)
			c.WantField(web, "metadata.generation", generation+1)
			c.Recorder.Reset()
			pass(web)
			wantSent(c, "")
		}
		for _, edit := range []string{
			addCommand,
			`[{op: add, path: ` + appPath + `/env/0, value: {name: DEBUG, value: "1"}}, {op: replace, path: ` + appPath + `/image, value: x}]`,
			`[{op: add, path: /spec/template/spec/containers/-, value: {name: shell, image: sh, volumeMounts: [{name: v, mountPath: /v}]}},
  {op: add, path: /spec/template/spec/volumes, value: [{name: v, emptyDir: {}}]}]`,
			`[{op: add, path: ` + appPath + `/livenessProbe, value: {httpGet: {port: 80}}}]`,
			`[{op: replace, path: /spec/template/spec/dnsPolicy, value: Default}, {op: add, path: /spec/template/metadata/labels/a, value: b}]`,
			`[{op: add, path: /spec/template/spec/serviceAccountName, value: admin}]`,
		} {
			c.T.Log(edit)
			wantUndone(func() { jsonPatch(c, web, edit) })
		}
		// An apply owns neither the probe itself nor its defaults.
		wantUndone(func() {
			probe := c.Placed(rig.YAML(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web},
  spec: {template: {spec: {containers: [{name: app, readinessProbe: {httpGet: {port: 80}}}]}}}}`))
			rig.Must(c.T, c.Cluster.Client().Apply(c.T.Context(), client.ApplyConfigurationFromUnstructured(probe), client.FieldOwner("theirs")))
		})

		// Along with a change, the Pods roll once.
		jsonPatch(c, web, addCommand)
		generation := c.Get(web).GetGeneration()
		pass(deployment("", "", "args: [new],"))
		wantSpec(c, web, map[string]string{".template.spec.containers[app].command": "", ".template.spec.containers[app].args[0]": "new"})
		c.WantField(web, "metadata.generation", generation+1)
	})
}

func TestWhatStaysInAnExactPodTemplate(t *testing.T) {
	eachWay(t, func(c *kitrig.Case, pass func(*rig.Object)) {
		web := rig.With(deployment("", "", ""), "ignore-fields=spec.template.spec.containers[name=app].resources")
		mutate(c, web, "deployments", func(obj *rig.Object) string {
			ops := `[{"op": "add", "path": "/spec/template/spec/hostname", "value": "always"}`
			if obj.GetUID() == "" {
				ops += `, {"op": "add", "path": "/spec/template/spec/subdomain", "value": "once"}`
			}
			return ops + "]"
		})
		pass(web)
		jsonPatch(c, web, `[{op: add, path: `+appPath+`/resources, value: {limits: {cpu: "1"}}},
  {op: replace, path: /spec/template/spec/hostname, value: theirs}, {op: add, path: /spec/minReadySeconds, value: 5},
  {op: add, path: /spec/template/metadata/annotations, value: {kubectl.kubernetes.io/restartedAt: now}}]`)
		before := c.Get(web)
		pass(web)
		c.WantField(web, "metadata.resourceVersion", before.GetResourceVersion())

		jsonPatch(c, web, `[{op: add, path: /spec/template/metadata/annotations/debug, value: "1"}]`)
		pass(web)
		c.WantField(web, "spec", before.Object["spec"])
	})
}

func TestAnAdditionThatCannotGoHoldsNothingBackAndCausesNoRecreate(t *testing.T) {
	eachWay(t, func(c *kitrig.Case, pass func(*rig.Object)) {
		web := rig.With(deployment("", "", ""), "ignore-fields=spec.template.spec.containers[name=app].volumeMounts")
		pass(web)
		jsonPatch(c, web, `[{op: add, path: /spec/template/spec/volumes, value: [{name: v, emptyDir: {}}]},
  {op: add, path: `+appPath+`/volumeMounts, value: [{name: v, mountPath: /v}]}]`)
		before := c.Get(web)
		pass(web)
		c.WantField(web, "metadata.resourceVersion", before.GetResourceVersion())
		pass(rig.Set(web, "spec.minReadySeconds", int64(5)))
		wantSame(c, before)
		c.WantField(web, "spec.minReadySeconds", 5)
		c.WantField(web, "spec.template", rig.Field(before, "spec.template"))
	})
}

func TestAnAdditionThatAdmissionInsistsOnHoldsNothingBack(t *testing.T) {
	eachWay(t, func(c *kitrig.Case, pass func(*rig.Object)) {
		web := deployment("", "", "")
		pass(web)
		c.Patch(web, `spec: {template: {spec: {hostname: required}}}`)
		mutate(c, deployment("", "hostname: required,", ""), "deployments", func(obj *rig.Object) string {
			if rig.Field(obj, "spec.template.spec.hostname") == nil {
				return "deny"
			}
			return ""
		})
		pass(rig.Set(web, "spec.minReadySeconds", int64(5)))
		wantSpec(c, web, map[string]string{".minReadySeconds": "5", ".template.spec.hostname": "required"})
	})
}

func TestRemovingAnAdditionIsARestartForBeforeChange(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Order.NoWait = true
	web := deployment("", "", "")
	c.Converge(web)
	jsonPatch(c, web, addCommand)
	edited := c.Get(web)
	c.Restart()
	c.Converge(web)
	c.WantField(web, "metadata.resourceVersion", edited.GetResourceVersion())

	// Neither what this process has cached nor the lists of a new one hide it.
	c.Options.Apply.ExactPodTemplates = true
	allowed := false
	c.Options.Apply.BeforeChange = func(_ context.Context, change report.Change) (report.Status, error) {
		return report.Status{Done: allowed, Message: change.RestartReason}, nil
	}
	for range 2 {
		entry, _ := sync(c, web).Entry(web)
		rig.Equal(t, "the wait", entry.Message, "its Pod template changes in spec.containers[0].command")
		c.WantField(web, "metadata.resourceVersion", edited.GetResourceVersion())
		c.Restart()
	}
	allowed = true
	entry, _ := sync(c, web).Entry(web)
	rig.Equal(t, "the diff", fmt.Sprint(entry.Diff), `[- spec.template.spec.containers[name="app"].command]`)
	wantSpec(c, web, map[string]string{".template.spec.containers[app].command": ""})
}

func TestAnExactPodTemplateKeepsAnOldManagersFieldsUntilItChanges(t *testing.T) {
	s := newSmall(t)
	s.opts.OldManagers, s.opts.ExactPodTemplates = []string{"manager"}, true
	web := deployment("", "", "")
	before := s.oldCodeCreates(deployment("", "hostname: old,", ""))
	s.want(updated, web)
	s.want(none, web)
	wantSent(s.Case, "")
	s.WantField(web, "spec.template", rig.Field(before, "spec.template"))

	jsonPatch(s.Case, web, addCommand)
	generation := s.Get(web).GetGeneration()
	s.want(updated, web)
	wantSpec(s.Case, web, map[string]string{".template.spec.hostname": "", ".template.spec.containers[app].command": ""})
	s.WantField(web, "metadata.generation", generation+1)
}
