package workloads_test

import (
	"errors"
	"testing"
	"time"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/workloads"
)

var (
	afterwards = rig.ConfigMap("afterwards", "wave=1")
	firstPod   = rig.YAML(`{apiVersion: v1, kind: Pod, metadata: {name: db-0}}`)
)

func explaining(c *kitrig.Case) { c.Config.Checks = workloads.Explain(c.Client) }

func withImage(workload *rig.Object, image string) *rig.Object {
	return rig.Set(workload, "spec.template.spec.containers", []any{map[string]any{"name": "app", "image": image}})
}

// awaitPod returns the only Pod, once it has that image.
func awaitPod(c *kitrig.Case, image string) (pod *rig.Object) {
	c.T.Helper()
	rig.Eventually(c.T, func() error {
		pods := c.All("Pod")
		if len(pods) != 1 {
			return equal(len(pods), 1)
		}
		pod = &pods[0]
		return equal(rig.Field(pod, "spec.containers").([]any)[0].(map[string]any)["image"], image)
	})
	return pod
}

const cannotPull = `status: {conditions: null, containerStatuses: [{name: app, image: none, imageID: "", ready: false, restartCount: 0,
  state: {waiting: {reason: ImagePullBackOff}}}]}`

func TestAPodThatShouldRunAndHasStoppedIsNotReady(t *testing.T) {
	c := kitrig.New(t)
	pod := rig.Set(firstPod, "spec", rig.Field(rig.StatefulSet("db"), "spec.template.spec"))
	rig.Eventually(t, func() error {
		return c.Are(rig.Intact, rig.YAML(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}`))
	})
	c.Until(running(c, pod), kitrig.Done)
	c.PatchStatus(pod, `status: {phase: Succeeded, conditions: null}`)
	c.Until(c.Syncing(pod), says("the Pod has stopped"))
	res, err := c.Sync(pod, afterwards)
	rig.Must(t, errors.Join(err, equal(res.Done(), false)))
	c.Want(rig.Gone, afterwards)
}

func TestLaterWavesWaitForAStatefulSetsMinReadySeconds(t *testing.T) {
	for _, strategy := range []string{"RollingUpdate", "OnDelete"} {
		t.Run(strategy, func(t *testing.T) {
			c := kitrig.New(t)
			db := rig.Set(rig.Set(rig.StatefulSet("db"), "spec.minReadySeconds", int64(300)), "spec.updateStrategy.type", strategy)
			c.Until(c.Syncing(db, afterwards), func(result) error { return c.Are(rig.Intact, firstPod) })
			c.PatchStatus(firstPod, `status: {phase: Running, conditions: [{type: Ready, status: "True", lastTransitionTime: %q}]}`, time.Now().Format(time.RFC3339))
			c.Until(c.Syncing(db, afterwards), says("Available: 0/1"))
			c.Want(rig.Gone, afterwards)
			c.MarkReady(firstPod)
			c.Converge(db, afterwards)
		})
	}
}

func TestAPodOfAnEarlierRevisionIsNamedAndNotDeleted(t *testing.T) {
	c := kitrig.New(t, explaining)
	db := rig.StatefulSet("db")
	c.Until(running(c, withImage(db, "db:1")), kitrig.Done)
	_, err := c.Sync(withImage(db, "db:broken"))
	rig.Must(t, err)
	broken := awaitPod(c, "db:broken")
	c.PatchStatus(broken, cannotPull)
	c.Restart()
	c.Until(c.Syncing(withImage(db, "db:broken")), says("Pod db-0: ImagePullBackOff for db:broken"))
	c.Until(c.Syncing(withImage(db, "db:2")), says("Pod db-0 is of an earlier revision and has to be deleted: ImagePullBackOff for db:broken"))
	c.WantField(broken, "metadata.uid", broken.GetUID())
	c.Delete(broken)
	c.MarkReady(awaitPod(c, "db:2"))
	c.Converge(withImage(db, "db:2"))
}

func TestAnOnDeleteDaemonSetIsReadyWithItsOldPods(t *testing.T) {
	c := kitrig.New(t, explaining)
	// The label and the taint keep this Node and the DaemonSets of other tests apart.
	node := c.Create(rig.YAML(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {test: %[1]s}}, spec: {taints: [{key: test, effect: NoSchedule}]}}`, c.NS))
	daemons := rig.YAML(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: db}, spec: {updateStrategy: {type: OnDelete}, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {nodeSelector: {test: %s}, tolerations: [{operator: Exists}]}}}}`, node.GetName())
	c.Until(running(c, withImage(daemons, "db:1")), func(res result) error { return errors.Join(kitrig.Done(res), equal(len(c.All("Pod")), 1)) })
	old := awaitPod(c, "db:1")
	c.MarkReady(old)
	c.Converge(withImage(daemons, "db:2"), afterwards)
	c.WantField(daemons, "status.updatedNumberScheduled", nil)
	c.WantField(old, "metadata.uid", old.GetUID())

	c.PatchStatus(old, cannotPull)
	c.Until(c.Syncing(withImage(daemons, "db:2"), afterwards), says(old.GetName()+" is of an earlier revision and has to be deleted"))
}
