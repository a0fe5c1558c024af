package waves_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/waves"
)

// The column kubectl has what "kubectl rollout status" of v1.37 says by its source, or "" where it has no answer.
// We are never ready before it is, and later only for a stated reason.
func TestEachWorkloadAndStrategyAgainstKubectl(t *testing.T) {
	const (
		rolling   = `updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 0}}`
		bare      = `updateStrategy: {type: RollingUpdate}`
		canary    = `updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}`
		onDelete  = `updateStrategy: {type: OnDelete}`
		recreate  = `updateStrategy: {type: Recreate}`
		slow      = `, minReadySeconds: 300`
		same      = `, currentReplicas: 2, currentRevision: b, updateRevision: b`
		differing = `, currentRevision: a, updateRevision: b`
	)
	pods := func(all, updated, ready, available int) string {
		return fmt.Sprintf(`replicas: %d, fullyLabeledReplicas: %[1]d, updatedReplicas: %d, readyReplicas: %d, availableReplicas: %d`, all, updated, ready, available)
	}
	daemons := func(updated, ready, available int) string {
		return fmt.Sprintf(`desiredNumberScheduled: 2, currentNumberScheduled: 2, updatedNumberScheduled: %d, numberReady: %d, numberAvailable: %d`, updated, ready, available)
	}
	progress := func(status, reason string) string {
		return fmt.Sprintf(`, conditions: [{type: Available, status: "True"}, {type: Progressing, status: %q, reason: %s}]`, status, reason)
	}
	finished, going, paused := progress("True", "NewReplicaSetAvailable"), progress("True", "ReplicaSetUpdated"), progress("Unknown", "DeploymentPaused")
	type row struct{ kind, spec, status, kubectl, want, because string }
	rows := []row{
		{"StatefulSet", rolling, pods(2, 2, 2, 2) + same, "ready", "ready", ""},
		{"StatefulSet", rolling, pods(2, 1, 2, 2) + differing, "waiting", "waiting", ""},
		{"StatefulSet", rolling, pods(2, 2, 1, 1) + differing, "waiting", "waiting", ""},
		{"StatefulSet", rolling, pods(3, 2, 2, 2) + same, "ready", "waiting", "a scale-down is not over"},
		{"StatefulSet", rolling + slow, pods(2, 2, 2, 1) + same, "ready", "waiting: Available: 1/2", "minReadySeconds"},
		{"StatefulSet", rolling + slow, pods(2, 2, 2, 2) + same, "ready", "ready", ""},
		{"StatefulSet", bare, pods(2, 2, 2, 2) + same, "ready", "ready", ""},
		{"StatefulSet", bare, pods(2, 1, 2, 2) + differing, "waiting", "waiting", ""},
		{"StatefulSet", bare + slow, pods(2, 2, 2, 1) + same, "ready", "waiting", "minReadySeconds"},
		{"StatefulSet", canary, pods(2, 1, 2, 2) + differing, "ready", "ready", ""},
		{"StatefulSet", canary, pods(2, 0, 2, 2) + differing, "waiting", "waiting", ""},
		{"StatefulSet", canary + slow, pods(2, 1, 2, 1) + differing, "ready", "waiting", "minReadySeconds"},
		{"StatefulSet", onDelete, pods(2, 0, 2, 2) + differing, "", "ready", ""},
		{"StatefulSet", onDelete, pods(2, 2, 1, 1) + differing, "", "waiting", ""},
		{"StatefulSet", onDelete, pods(3, 3, 2, 2) + same, "", "waiting: Pending termination: 1", ""},
		{"StatefulSet", onDelete + slow, pods(2, 2, 2, 1) + same, "", "waiting", ""},
		{"StatefulSet", recreate, pods(2, 0, 2, 2) + differing, "", "waiting", ""},
		{"StatefulSet", recreate, pods(2, 2, 2, 2) + same, "", "ready", ""},
		{"DaemonSet", bare, daemons(2, 2, 2), "ready", "ready", ""},
		{"DaemonSet", bare, daemons(1, 2, 2), "waiting", "waiting", ""},
		{"DaemonSet", bare + slow, daemons(2, 2, 1), "waiting", "waiting", ""},
		{"DaemonSet", bare, `desiredNumberScheduled: 0`, "ready", "ready", ""},
		{"DaemonSet", onDelete, daemons(0, 2, 2), "", "ready", ""},
		{"DaemonSet", onDelete + slow, daemons(2, 2, 1), "", "waiting", ""},
		{"Pod", `restartPolicy: Always`, `phase: Succeeded`, "", "waiting: the Pod has stopped", ""},
		{"Pod", `restartPolicy: OnFailure`, `phase: Succeeded`, "", "ready", ""},
		{"Pod", `restartPolicy: Never`, `phase: Succeeded`, "", "ready", ""},
		{"Pod", `restartPolicy: Always`, `phase: Running, conditions: [{type: Ready, status: "True"}]`, "", "ready", ""},
		{"Job", `parallelism: 1`, `active: 1`, "", "waiting", ""},
		{"Job", `parallelism: 1`, `conditions: [{type: Complete, status: "True"}]`, "", "ready", ""},
	}
	for _, strategy := range []string{"RollingUpdate", "Recreate"} {
		spec := `progressDeadlineSeconds: 600, strategy: {type: ` + strategy + `}`
		rows = append(rows, []row{
			{"Deployment", spec, pods(2, 2, 2, 2) + finished, "ready", "ready", ""},
			{"Deployment", spec, pods(0, 0, 0, 0) + going, "waiting", "waiting", ""},
			{"Deployment", spec, pods(3, 2, 3, 3) + going, "waiting", "waiting", ""},
			{"Deployment", spec + slow, pods(2, 2, 2, 1) + going, "waiting", "waiting", ""},
			{"Deployment", spec, pods(2, 1, 1, 1) + progress("False", "ProgressDeadlineExceeded"), "failed", "failed", ""},
			{"Deployment", spec + `, paused: true`, pods(2, 2, 2, 2) + paused, "ready", "ready", ""},
			{"Deployment", spec + `, paused: true`, pods(2, 0, 2, 2) + paused, "waiting", "waiting: its rollout is paused", ""},
			{"Deployment", spec + `, paused: true`, pods(2, 2, 2, 1) + paused, "waiting", "waiting", ""},
			{"Deployment", spec + `, paused: true`, pods(3, 2, 3, 3) + paused, "waiting", "waiting", ""},
		}...)
	}
	for _, kind := range []string{"ReplicaSet", "ReplicationController"} {
		rows = append(rows, []row{
			{kind, `minReadySeconds: 300`, pods(2, 0, 2, 2), "", "ready", ""},
			{kind, `minReadySeconds: 300`, pods(2, 0, 2, 1), "", "waiting", ""},
			{kind, `minReadySeconds: 300`, pods(3, 0, 3, 3), "", "waiting", ""},
		}...)
	}
	for _, r := range rows {
		obj := live(r.kind, fmt.Sprintf(`spec: {replicas: 2, %s}, status: {observedGeneration: 2, %s}`, r.spec, r.status))
		got := verdict(waves.Checks(nil).Ready(t.Context(), obj))
		differs := r.kubectl != "" && !strings.HasPrefix(got, r.kubectl)
		if !strings.HasPrefix(got, r.want) || differs != (r.because != "") || differs && got == "ready" {
			t.Errorf("%+v: got %q", r, got)
		}
		behind := verdict(waves.Checks(nil).Ready(t.Context(), rig.Set(obj, "metadata.generation", int64(3))))
		if r.kind != "Job" && !strings.HasPrefix(behind, "waiting") {
			t.Errorf("%+v: got %q for a status that is behind", r, behind)
		}
	}
}
