package workloads_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/reconcilekit/reconcilekit"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/prune"
	"github.com/reconcilekit/reconcilekit/report"
)

// taking returns a workload whose Pods take the ConfigMap of that name.
func taking(workload *rig.Object, configMap string) *rig.Object {
	return rig.Set(workload, "spec.template.spec", rig.YAML(`containers: [{name: app, image: "db:1", envFrom: [{configMapRef: {name: %s}}]}]`, configMap).Object)
}

// running is a pass, after which it plays the kubelet.
func running(c *kitrig.Case, desired ...*rig.Object) kitrig.Pass {
	return func() (result, error) {
		for _, pod := range c.All("Pod") {
			if pod.GetDeletionTimestamp() != nil {
				_ = c.Client.Delete(c.T.Context(), &pod, client.GracePeriodSeconds(0)) // it may be gone already
			} else if rig.Field(&pod, "status.phase") == "Pending" {
				_ = c.Cluster.MarkReady(c.T.Context(), &pod) // the controller may just have replaced it
			}
		}
		return c.Sync(desired...)
	}
}

var (
	twoPods    = rig.Set(rig.Set(rig.StatefulSet("db"), "spec.replicas", int64(2)), "spec.podManagementPolicy", "Parallel")
	canary     = rig.Set(twoPods, "spec.updateStrategy.rollingUpdate.partition", int64(1))
	oldConfig  = rig.ConfigMap("config-1")
	newConfig  = rig.ConfigMap("config-2")
	alsoNeeded = []*rig.Object{oldConfig, rig.Secret("old"), rig.YAML(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: old}}`)}
)

func TestWhatOldPodsMayNeedStaysUntilTheyAreGone(t *testing.T) {
	daemons := rig.YAML(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: db}, spec: {updateStrategy: {type: OnDelete},
  selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}}}}`)
	for name, workload := range map[string]*rig.Object{
		"a partition":              canary,
		"a partition, set by hand": twoPods,
		"OnDelete":                 rig.Set(twoPods, "spec.updateStrategy.type", "OnDelete"),
		"a DaemonSet":              daemons,
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t)
			if workload == daemons {
				c.Create(rig.YAML(`{apiVersion: v1, kind: Node, metadata: {name: %s}}`, c.NS))
				c.Patch(rig.YAML(`{apiVersion: v1, kind: Node, metadata: {name: %s}}`, c.NS), `spec: {taints: null}`)
			}
			unneeded := rig.Service("unneeded")
			c.Until(running(c, append(slices.Clone(alsoNeeded), unneeded, taking(workload, "config-1"))...), kitrig.Done)
			if workload == twoPods {
				c.Patch(workload, `spec: {updateStrategy: {rollingUpdate: {partition: 1}}}`)
			}
			desired := []*rig.Object{newConfig, taking(workload, "config-2")}
			for range 2 {
				res := c.Until(running(c, desired...), kitrig.Done)
				rig.WantText(t, res.Condition().Message, "kept while in use", "config-1")
				c.Want(rig.Intact, alsoNeeded...)
				c.Want(rig.Gone, unneeded)
				atRest(c, desired...)
				c.Restart()
			}

			if strings.Contains(name, "partition") {
				desired[1] = rig.Set(desired[1], "spec.updateStrategy.rollingUpdate.partition", int64(0))
			} else {
				for _, pod := range c.All("Pod") {
					c.Delete(&pod)
				}
			}
			c.Until(running(c, desired...), func(result) error { return c.Are(rig.Gone, alsoNeeded...) })
		})
	}
}

func TestPruneAloneAndAPreviewSpareWhatOldPodsMayNeed(t *testing.T) {
	c := kitrig.New(t, unwatched)
	c.Until(running(c, oldConfig, taking(canary, "config-1")), kitrig.Done)
	desired := []*rig.Object{newConfig, taking(canary, "config-2")}
	preview, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(desired...), c.Options)
	rig.Must(t, err)
	rig.Must(t, equal(entryOf(preview, oldConfig).Action, report.InUse))

	c.Options.PruneFirst = true
	c.Until(running(c, desired...), kitrig.Done)
	entries, err := prune.Run(t.Context(), c.Client, c.Get(c.Parent), kitrig.Objects(desired...), kitrig.Objects(c.Get(oldConfig)), prune.Options{})
	rig.Must(t, errors.Join(err, equal(entries[0].Action, report.InUse)))

	c.Finish()
	c.Want(rig.Gone, oldConfig)
}

func TestPodsAreLeftRunningOnlyForASuccessorThatSelectsThem(t *testing.T) {
	c := kitrig.New(t)
	db := rig.Set(rig.With(twoPods, "recreate=orphan"), "spec.template.metadata.labels.tier", "data")
	c.Until(running(c, db), kitrig.Done)
	before, pods := c.Get(db), c.PodsAndClaims()

	_, err := c.Sync(rig.Set(rig.Set(db, "spec.selector.matchLabels.app", "other"), "spec.template.metadata.labels.app", "other"))
	rig.WantError(t, err, "/db", "would not take them back")
	c.Want(rig.Intact, db)
	c.WantField(db, "metadata.uid", before.GetUID())

	c.Until(running(c, rig.Set(db, "spec.selector.matchLabels.tier", "data")), kitrig.Done)
	rig.Must(t, equal(c.PodsAndClaims(), pods))
	c.Finish()
	rig.Must(t, equal(len(c.All("Pod")), 0))
}

func TestWithNoOldPodADroppedObjectGoesThoughTheTemplateMayTakeIt(t *testing.T) {
	c := kitrig.New(t)
	db, optional := using(canary, "db:1"), rig.Secret("tls")
	c.Until(running(c, settings("a"), optional, db), kitrig.Done)
	atRest(c, settings("a"), db)
	c.Want(rig.Gone, optional)
}

func TestWhatALiveTemplateGoesOnNamingStays(t *testing.T) {
	for name, configure := range map[string]func(*reconcilekit.Options){
		"NoUpdate":                func(o *reconcilekit.Options) { o.Apply.NoUpdate = true },
		"NoUpdate and PruneFirst": func(o *reconcilekit.Options) { o.Apply.NoUpdate, o.PruneFirst = true, true },
		"an ignored field": func(o *reconcilekit.Options) {
			o.Apply.IgnoreFields = map[schema.GroupKind][]string{{Group: "apps", Kind: "StatefulSet"}: {"spec.template.spec.containers[*].envFrom"}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t)
			unneeded := rig.Secret("unneeded")
			c.Until(running(c, oldConfig, unneeded, taking(twoPods, "config-1")), kitrig.Done)
			before := c.Options
			configure(&c.Options)
			desired := []*rig.Object{newConfig, taking(twoPods, "config-2")}
			for range 2 {
				res := c.Until(running(c, desired...), kitrig.Done)
				rig.WantText(t, res.Condition().Message, "kept while in use", "config-1")
				c.Want(rig.Intact, oldConfig)
				c.Want(rig.Gone, unneeded)
				atRest(c, desired...)
				c.Restart()
			}
			if c.Options.Apply.NoUpdate {
				preview, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(desired...), c.Options)
				rig.Must(t, errors.Join(err, equal(entryOf(preview, oldConfig).Action, report.InUse)))
			}

			c.Options = before
			c.Until(running(c, desired...), func(result) error { return c.Are(rig.Gone, oldConfig) })
		})
	}
}

func TestPruneAloneSparesWhatAWorkloadThatIsNotUpdatedNames(t *testing.T) {
	c := kitrig.New(t, unwatched)
	db := rig.With(twoPods, "update=false")
	c.Until(running(c, oldConfig, taking(db, "config-1")), kitrig.Done)
	desired := kitrig.Objects(rig.In(c.NS, taking(db, "config-2")))
	entries, err := prune.Run(t.Context(), c.Client, c.Get(c.Parent), desired, kitrig.Objects(c.Get(oldConfig)), prune.Options{})
	rig.Must(t, errors.Join(err, equal(entries[0].Action, report.InUse)))
}

func TestOwnedSparesWhatTheOldPodsOfAnyRolloutMayNeed(t *testing.T) {
	c := kitrig.New(t, unwatched)
	parent, dropped := c.Get(c.Parent), rig.In(c.NS, oldConfig)
	rig.Must(t, controllerutil.SetControllerReference(parent, dropped, c.Client.Scheme()))
	c.Create(dropped)
	c.Until(running(c, taking(twoPods, "config-1")), kitrig.Done)
	next := taking(twoPods, "config-2")
	_, err := c.Sync(next)
	rig.Must(t, err)

	owned := func() report.Entry {
		kinds := []client.ObjectList{&corev1.ConfigMapList{}}
		entries, err := prune.Owned(t.Context(), c.Client, c.Get(c.Parent), kitrig.Objects(next), kinds, prune.Options{})
		rig.Must(t, errors.Join(err, equal(len(entries), 1)))
		return entries[0]
	}
	if e := owned(); e.Action != report.InUse || e.RetryAfter == 0 {
		t.Fatalf("during the rollout: %+v", e)
	}
	c.Until(running(c, next), kitrig.Done)
	rig.Must(t, equal(owned().Action, report.Deleted))
}
