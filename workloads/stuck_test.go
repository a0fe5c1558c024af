package workloads_test

import (
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/waves"
	"github.com/reconcilekit/reconcilekit/workloads"
)

func TestAPodHasToBeDeletedOnlyIfThatHelpsAndNothingElseWill(t *testing.T) {
	t.Parallel()
	const (
		rolling = `updateStrategy: {type: RollingUpdate}`
		canary  = `updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 2}}`
	)
	for _, c := range []struct {
		spec, revision string
		seen           int
		want           bool
	}{
		{rolling, "broken", 2, true},
		{rolling, "current", 2, true},
		{rolling, "update", 2, false},
		{rolling, "broken", 1, false},
		{rolling + `, podManagementPolicy: Parallel`, "broken", 2, false},
		{rolling + `, ordinals: {start: 5}`, "broken", 2, false},
		{canary, "current", 2, false},
		{canary, "broken", 2, true},
		{`updateStrategy: {type: OnDelete}, podManagementPolicy: Parallel`, "broken", 2, true},
		{`updateStrategy: {type: Recreate}`, "broken", 2, false},
	} {
		db := rig.YAML(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, uid: db, generation: 2},
  spec: {replicas: 2, selector: {matchLabels: {app: db}}, %s}, status: {observedGeneration: %d, currentRevision: current, updateRevision: update}}`, c.spec, c.seen)
		unready := rig.YAML(`{apiVersion: v1, kind: Pod, metadata: {name: db-1, labels: {app: db, controller-revision-hash: %s},
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: db, controller: true}]}, status: {phase: Running}}`, c.revision)
		status, err := workloads.Explain(fake.NewClientBuilder().WithObjects(unready).Build()).Ready(t.Context(), db)
		if err != nil || strings.Contains(status.Message, "db-1 is of an earlier revision and has to be deleted, unless it becomes ready") != c.want {
			t.Errorf("%+v: got %q, %v", c, status.Message, err)
		}
	}
}

func TestAPausedDeploymentIsReadyUntilItHasSomethingToRollOut(t *testing.T) {
	f := newFixture(t)
	web := f.Create(rig.Deployment("web"))
	f.RunPods(2)
	want := func(reason, message string) {
		t.Helper()
		rig.Eventually(t, func() error {
			live := f.Get(web)
			status, err := waves.Checks(nil).Ready(t.Context(), live)
			text, _ := live.MarshalJSON() // it was decoded from JSON
			return equal([]any{strings.Contains(string(text), reason), status.Done, status.Message, err}, []any{true, message == "", message, nil})
		})
	}
	want("NewReplicaSetAvailable", "")
	f.Patch(web, `spec: {paused: true}`)
	want("DeploymentPaused", "")
	f.Patch(web, `spec: {template: {metadata: {labels: {new: template}}}}`)
	want("DeploymentPaused", "its rollout is paused: Updated: 0/2")
}
