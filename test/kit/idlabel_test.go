package kit_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

const idLabel = "applyset.kubernetes.io/id"

// copying returns a Service, its Deployment and a run-once Job, with these labels in each template and selector.
func copying(labels map[string]string, names ...string) []*rig.Object {
	all := map[string]any{}
	for key, value := range labels {
		all[key] = value
	}
	job := rig.Set(rig.Job("migrate", "migrate:1", "run-once=true"), "spec.template.metadata.labels", all)
	all["app"] = "web"
	desired := []*rig.Object{job, rig.Set(rig.Service("web"), "spec.selector", all)}
	for _, name := range append(names, "web") {
		desired = append(desired, rig.Set(rig.Set(rig.Deployment(name), "spec.selector.matchLabels", all), "spec.template.metadata.labels", all))
	}
	return desired
}

func syncCopies(c *kitrig.Case, names ...string) kitrig.Pass {
	return func() (kitResult, error) { return c.Sync(copying(c.Get(c.Parent).GetLabels(), names...)...) }
}

// specs returns what must not change of the objects from copying.
func specs(c *kitrig.Case) (all []any) {
	for _, obj := range copying(nil) {
		if live := c.Find(obj); live != nil {
			all = append(all, live.GetUID(), live.Object["spec"])
		}
	}
	return all
}

func TestACopyOfTheParentsIDLabelChangesNoTemplateOrSelector(t *testing.T) {
	for name, labels := range map[string]string{"no others": `{}`, "others": `{team: a}`, "an inherited one": `{applyset.kubernetes.io/id: applyset-owner-v1}`} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, noWait)
			c.Patch(c.Parent, `metadata: {labels: %s}`, labels)
			pass(t, syncCopies(c))
			before := specs(c)
			rig.Equal(t, "the label is sent", strings.Contains(fmt.Sprint(before), idLabel), false)
			c.Recorder.Reset()
			pass(t, syncCopies(c))
			rig.Equal(t, "the specs", fmt.Sprint(specs(c)), fmt.Sprint(before))
			if name == "others" { // elsewhere the label leaves an empty map behind, which has a digest of its own
				wantNone(t, c.Recorder.Writes())
			}
			desired := copying(c.Get(c.Parent).GetLabels())
			runAndRemove(c, desired[0], desired[1:]...)
			current(t, c, desired...)
			wantIdle(t, c, desired...)
			before = specs(c)

			// Whoever assigns the parent's labels takes ours off again.
			c.Patch(c.Parent, `metadata: {labels: {%s: null}}`, idLabel)
			c.Restart()
			pass(t, syncCopies(c))
			wantNone(t, c.Recorder.Writes())
			rig.Equal(t, "the specs", fmt.Sprint(specs(c)), fmt.Sprint(before))
			pass(t, syncCopies(c, "added"))
			c.WantField(rig.Deployment("added"), "spec.template", rig.Field(c.Get(rig.Deployment("web")), "spec.template"))
		})
	}
}

// sendingIDLabel leaves the objects from copying as an earlier release did: with the label, and with no note of that.
func sendingIDLabel(t *testing.T, c *kitrig.Case, finishJob bool) {
	c.Converge(rig.ConfigMap("first"))
	c.Options.Apply.SendIDLabel = true
	pass(t, syncCopies(c))
	if finishJob {
		desired := copying(c.Get(c.Parent).GetLabels())
		runAndRemove(c, desired[0], desired[1:]...)
	}
	c.Edit(c.Parent, func(live *rig.Object) {
		if progress := live.GetAnnotations()["reconcilekit.io/progress"]; progress != "" {
			live.Object = rig.With(live, "progress="+strings.NewReplacer(`,"idLabel":true`, "", `"idLabel":true`, "").Replace(progress)).Object
		}
	})
	c.Options.Apply.SendIDLabel = false
	c.Restart()
}

func TestASetThatHasTheIDLabelGoesOnSendingIt(t *testing.T) {
	for _, finished := range []bool{false, true} {
		for name, setup := range map[string]func(*kitrig.Case){"watched": func(*kitrig.Case) {}, "unwatched": unwatched} {
			t.Run(fmt.Sprint(name, ", the Job has finished: ", finished), func(t *testing.T) {
				c := kitrig.New(t, setup, func(c *kitrig.Case) { c.Options.Order.NoWait = true })
				sendingIDLabel(t, c, finished)
				before, id := specs(c), c.Get(c.Parent).GetLabels()[idLabel]
				hasLabel := func(name string) {
					t.Helper()
					labels, _ := rig.Field(c.Get(rig.Deployment(name)), "spec.template.metadata.labels").(map[string]any)
					rig.Equal(t, "the label of "+name, fmt.Sprint(labels[idLabel]), id)
				}
				c.Recorder.Reset()
				pass(t, syncCopies(c))
				wantNames(t, names(c, "apply"))
				pass(t, syncCopies(c, "added"))
				hasLabel("added")

				c.Patch(c.Parent, `metadata: {labels: null}`)
				c.Restart()
				pass(t, syncCopies(c, "added", "meanwhile"))
				hasLabel("meanwhile")
				rig.Equal(t, "the specs", fmt.Sprint(specs(c)), fmt.Sprint(before))

				c.Patch(c.Parent, `metadata: {labels: {%s: %s}}`, idLabel, id)
				pass(t, syncCopies(c, "added", "meanwhile"))
				rig.Equal(t, "the specs", fmt.Sprint(specs(c)), fmt.Sprint(before))
			})
		}
	}
}

func TestAJobsReceiptAloneShowsThatTheSetSendsTheIDLabel(t *testing.T) {
	c := kitrig.New(t, noWait)
	sendingIDLabel(t, c, true)
	for _, obj := range copying(nil)[1:] {
		c.Delete(obj)
	}
	c.Restart()
	pass(t, syncCopies(c))
	c.Want(rig.Gone, rig.Job("migrate", ""))
	rig.WantText(t, fmt.Sprint(rig.Field(c.Get(rig.Service("web")), "spec.selector")), idLabel)
}

func TestTheIDLabelIsPutBackOnlyWithAWriteThatIsNeeded(t *testing.T) {
	for _, labels := range []string{`null`, `{applyset.kubernetes.io/id: applyset-owner-v1}`} {
		t.Run(labels, func(t *testing.T) {
			c := kitrig.New(t)
			config := rig.ConfigMap("config")
			c.Converge(config)
			id := c.Get(c.Parent).GetLabels()[idLabel]
			c.Patch(c.Parent, `metadata: {labels: %s}`, labels)
			wantIdle(t, c, config)
			c.Restart()
			c.Converge(config)
			wantNone(t, c.Recorder.Writes())
			c.Converge(config, rig.Secret("added"))
			rig.Equal(t, "the label", c.Get(c.Parent).GetLabels()[idLabel], id)
		})
	}
}

func TestOneLiveMemberDecidesThatTheSetSendsTheIDLabel(t *testing.T) {
	for _, set := range []string{"", "named"} {
		t.Run("the set "+set, func(t *testing.T) {
			c := kitrig.New(t, noWait, func(c *kitrig.Case) { c.Config.Set = set })
			c.Converge(rig.ConfigMap("first"))
			if set != "" {
				c.Patch(c.Parent, `metadata: {labels: {%s: applyset-inherited-v1}}`, idLabel)
			}
			desired := copying(c.Get(c.Parent).GetLabels())
			service, web := desired[1], desired[2]
			c.Options.Apply.SendIDLabel = true
			c.Converge(web)
			c.Options.Apply.SendIDLabel = false
			c.Restart()
			c.Recorder.Reset()
			c.Converge(service, web)
			rig.Equal(t, "applies", len(names(c, "apply")), 1)
			c.WantField(service, "spec.selector", rig.Field(service, "spec.selector"))

			delete(service.Object["spec"].(map[string]any), "selector")
			c.Converge(service, web)
			c.WantField(service, "spec.selector", nil)
		})
	}
}

func TestARunningJobCostsNoRequestWhateverBecomesOfTheIDLabel(t *testing.T) {
	for name, setup := range map[string]func(*kitrig.Case){
		"it is left out":      func(*kitrig.Case) {},
		"it is sent":          func(c *kitrig.Case) { c.Options.Apply.SendIDLabel = true },
		"the parent has none": func(c *kitrig.Case) { c.Config.Set = "named" },
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, setup)
			c.Converge(rig.ConfigMap("first"))
			sync := func() (kitResult, error) { return c.Sync(copying(c.Get(c.Parent).GetLabels())[0]) }
			pass(t, sync)
			c.Restart()
			pass(t, sync)
			c.Recorder.Reset()
			pass(t, sync)
			wantNone(t, c.Recorder.Requests())
		})
	}
}
