package waves_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
)

var apiVersions = map[string]string{"Job": "batch/v1", "CronJob": "batch/v1", "Pod": "v1", "PersistentVolumeClaim": "v1", "ConfigMap": "v1", "Service": "v1",
	"Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "ReplicaSet": "apps/v1", "ReplicationController": "v1", "PodDisruptionBudget": "policy/v1",
	"CustomResourceDefinition": "apiextensions.k8s.io/v1", "APIService": "apiregistration.k8s.io/v1", "Widget": "x.io/v1",
	"Gateway": "gateway.networking.k8s.io/v1", "HTTPRoute": "gateway.networking.k8s.io/v1"}

// live returns an object at generation 2, with the fields given as YAML.
func live(kind, fields string) *rig.Object {
	return rig.YAML(`{apiVersion: %s, kind: %s, metadata: {name: it, generation: 2}, %s}`, apiVersions[kind], kind, fields)
}

func verdict(status report.Status, err error) string {
	switch {
	case err != nil:
		return "failed: " + err.Error()
	case status.Done:
		return "ready"
	}
	return "waiting: " + status.Message
}

func TestReady(t *testing.T) {
	const (
		onDelete  = `spec: {updateStrategy: {type: OnDelete}}, `
		oldParent = `status: {parents: [{parentRef: {name: edge}, conditions: [{type: Accepted, status: "False", observedGeneration: 1}]}]}`
		unbound   = `spec: {storageClassName: local}, status: {phase: Pending}`
		rolled    = `spec: {replicas: 1}, status: {replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}], `
	)
	condition := func(kind, fields string) *rig.Object { return live(kind, "status: {conditions: [{"+fields+"}]}") }
	for name, c := range map[string]struct {
		obj  *rig.Object
		want string
	}{
		"a ConfigMap":     {live("ConfigMap", ""), "ready"},
		"terminating":     {terminating(live("ConfigMap", ""), 0), "waiting: terminating since"},
		"a running Job":   {live("Job", `status: {startTime: "2020-01-01T00:00:00Z", active: 1}`), "waiting: the Job has not completed"},
		"a complete Job":  {condition("Job", `type: Complete, status: "True"`), "ready"},
		"a failed Job":    {condition("Job", `type: Failed, status: "True", reason: Backoff, message: gave up`), "failed: Job.batch it: the Job failed: Backoff: gave up"},
		"a failed Pod":    {live("Pod", `status: {phase: Failed, reason: Evicted}`), "failed: Pod it: the Pod failed: Evicted"},
		"a finished Pod":  {live("Pod", `status: {phase: Succeeded}`), "ready"},
		"a new CRD":       {live("CustomResourceDefinition", ""), "waiting: it is not Established yet"},
		"a served CRD":    {condition("CustomResourceDefinition", `type: Established, status: "True"`), "ready"},
		"a clashing CRD":  {condition("CustomResourceDefinition", `type: NamesAccepted, status: "False", reason: KindConflict`), "failed: CustomResourceDefinition.apiextensions.k8s.io it: its names are not accepted: KindConflict"},
		"a new API":       {live("APIService", ""), "waiting: it is not Available yet"},
		"an API down":     {condition("APIService", `type: Available, status: "False", reason: MissingEndpoints`), "waiting: it is not Available: MissingEndpoints"},
		"an API up":       {condition("APIService", `type: Available, status: "True"`), "ready"},
		"OnDelete, new":   {live("StatefulSet", onDelete+`status: {observedGeneration: 1, readyReplicas: 1}`), "waiting: its controller has not seen generation 2"},
		"OnDelete, down":  {live("StatefulSet", onDelete+`status: {observedGeneration: 2}`), "waiting: Ready: 0/1"},
		"OnDelete, up":    {live("StatefulSet", onDelete+`status: {observedGeneration: 2, readyReplicas: 1}`), "ready"},
		"no consumer yet": {live("PersistentVolumeClaim", unbound), "ready"},
		"a consumer":      {rig.With(live("PersistentVolumeClaim", unbound), "volume.kubernetes.io/selected-node=n"), "waiting: "},
		"provisioning":    {rig.With(live("PersistentVolumeClaim", unbound), "volume.kubernetes.io/storage-provisioner=p"), "waiting: "},
		"a named volume":  {rig.Set(live("PersistentVolumeClaim", unbound), "spec.volumeName", "v"), "waiting: "},
		"no class":        {live("PersistentVolumeClaim", `status: {phase: Pending}`), "waiting: "},
		"a bound claim":   {live("PersistentVolumeClaim", `status: {phase: Bound}`), "ready"},
		"rolled out":      {live("Deployment", rolled+`observedGeneration: 2}`), "ready"},
		"an old rollout":  {live("Deployment", rolled+`observedGeneration: 1}`), "waiting: "},
		"an unseen zero":  {live("StatefulSet", `spec: {replicas: 0}`), "waiting: its controller has not seen it yet"},
		"a late rollout":  {condition("Deployment", `type: Progressing, status: "False", reason: ProgressDeadlineExceeded`), "failed: Deployment.apps it: it has failed"},
		"no status":       {live("Widget", ""), "ready"},
		"an old status":   {live("Widget", `status: {observedGeneration: 1}`), "waiting: "},
		"Ready":           {condition("Widget", `type: Ready, status: "True", observedGeneration: 2`), "ready"},
		"not Ready":       {condition("Widget", `type: Ready, status: "False", message: warming up`), "waiting: warming up"},
		"Ready unknown":   {condition("Widget", `type: Ready, status: Unknown`), "waiting: it is not ready"},
		"Ready before":    {condition("Widget", `type: Ready, status: "True", observedGeneration: 1`), "waiting: its Ready condition is from generation 1, not 2"},
		"Stalled":         {condition("Widget", `type: Stalled, status: "True", message: no quota`), "failed: Widget.x.io it: it has failed: no quota"},
		"an odd status":   {live("Widget", `status: {conditions: abc}`), "failed: Widget.x.io it: its status cannot be read"},
		"a hash":          {live("Widget", `status: {observedGeneration: abc}`), "ready"},
		"a hash, unready": {live("Widget", `status: {observedGeneration: abc, conditions: [{type: Ready, status: "False"}]}`), "waiting: "},
		"Ready as text":   {condition("Widget", `type: Ready, status: "True", observedGeneration: "1"`), "waiting: its Ready condition is from generation 1"},
		"a new Gateway":   {condition("Gateway", `type: Accepted, status: Unknown, reason: Pending`), "waiting: it is not Accepted: Pending"},
		"an old Gateway":  {condition("Gateway", `type: Programmed, status: "True", observedGeneration: 1`), "waiting: its Programmed condition is from generation 1"},
		"an old route":    {live("HTTPRoute", `spec: {parentRefs: [{name: edge}]}, `+oldParent), "waiting: edge has not seen generation 2"},
		"a moved route":   {live("HTTPRoute", `spec: {parentRefs: [{name: other}]}, `+oldParent), "ready"},
		"nil":             {nil, "failed: "},
	} {
		status, err := waves.Checks(nil).Ready(t.Context(), c.obj)
		if got := verdict(status, err); !strings.HasPrefix(got, c.want) || err != nil && !report.IsPermanent(err) {
			t.Errorf("%s: got %q (permanent: %v), want %q", name, got, report.IsPermanent(err), c.want)
		}
	}
}

func TestReadyClipsWhatAStatusSays(t *testing.T) {
	for _, condition := range []string{`type: Ready, status: "False"`, `type: Stalled, status: "True"`} {
		got := verdict(waves.Checks(nil).Ready(t.Context(), live("Widget", fmt.Sprintf(`status: {conditions: [{%s, message: %s}]}`, condition, strings.Repeat("é", 5000)))))
		if len(got) > 400 || !strings.HasSuffix(got, "é...") {
			t.Errorf("got %d bytes: %.500s", len(got), got)
		}
	}
}

func TestReadyPrefersTheCallersCheck(t *testing.T) {
	job := live("Job", `status: {conditions: [{type: Failed, status: "True"}]}`)
	want, failure := report.Status{Message: "later", RetryAfter: time.Minute}, error(nil)
	checks := waves.Checks{job.GroupVersionKind().GroupKind(): func(context.Context, *rig.Object) (report.Status, error) { return want, failure }}
	got, err := checks.Ready(t.Context(), job)
	rig.Must(t, err)
	rig.Equal(t, "status", got, want)
	rig.Equal(t, "another kind", verdict(checks.Ready(t.Context(), live("ConfigMap", ""))), "ready")

	failure = errBoom
	_, err = checks.Ready(t.Context(), job)
	rig.WantError(t, err, "Job.batch it: boom")
	rig.Equal(t, "the cause, worth a retry", errors.Is(err, errBoom) && !report.IsPermanent(err), true)

	want, failure = report.Status{Done: true}, nil
	rig.WantText(t, verdict(checks.Ready(t.Context(), terminating(job, 0))), "waiting: terminating")
}

func TestReadySurvivesOddShapes(t *testing.T) {
	for kind := range apiVersions {
		for _, place := range []string{`status: %s`, `spec: %s`, `spec: {replicas: %[1]s, type: %[1]s, updateStrategy: %[1]s}`,
			`status: {conditions: %s}`, `status: {conditions: [%s]}`, `status: {observedGeneration: %s}`, `status: {phase: %[1]s, readyReplicas: %[1]s}`,
			`status: {conditions: [{type: %s}]}`, `status: {conditions: [{type: Ready, status: %[1]s, message: %[1]s, observedGeneration: %[1]s}]}`,
			`status: {phase: Running, containerStatuses: [%s]}`, `status: {phase: Running, containerStatuses: [{name: %[1]s, state: %[1]s}]}`} {
			for _, value := range []string{`null`, `text`, `-1`, `1.5`, `true`, `[]`, `{}`, `[[null]]`, `{a: {}}`} {
				fields := fmt.Sprintf(place, value)
				func() {
					defer func() {
						if r := recover(); r != nil {
							t.Errorf("%s with %s: panic: %v", kind, fields, r)
						}
					}()
					if status, err := waves.Checks(nil).Ready(t.Context(), live(kind, fields)); status.Done == (err != nil || status.Message != "") {
						t.Errorf("%s with %s: got %+v and %v, want ready or a reason", kind, fields, status, err)
					}
				}()
			}
		}
	}
}
