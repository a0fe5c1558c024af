package workloads_test

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/report"
	"github.com/reconcilekit/reconcilekit/waves"
	"github.com/reconcilekit/reconcilekit/workloads"
)

func (f *fixture) wantExplained(workload *rig.Object, message string) {
	f.T.Helper()
	rig.Eventually(f.T, func() error {
		status, err := workloads.Explain(f.operator).Ready(f.T.Context(), f.Get(workload))
		rig.Must(f.T, err)
		return equal([]any{status.Done, status.Message, status.RetryAfter > 0}, []any{false, message, true})
	})
}

func pod(name string) *rig.Object {
	return rig.YAML(`{apiVersion: v1, kind: Pod, metadata: {name: %s}}`, name)
}

func (f *fixture) awaitPods(n int) {
	f.T.Helper()
	rig.Eventually(f.T, func() error { return equal(len(f.All("Pod")), n) })
}

func TestEachStateOfOneTroubleGivesTheSameWords(t *testing.T) {
	container := func(state string) string {
		return `containerStatuses: [{name: db, image: "db:0", imageID: "", ready: false, ` + state + `}]`
	}
	const crashed = `lastState: {terminated: {exitCode: 137, reason: OOMKilled}}`
	for message, states := range map[string][]string{
		"ImagePullBackOff for db:1": {
			container(`restartCount: 0, state: {waiting: {reason: ErrImagePull, message: not found}}`),
			container(`restartCount: 0, state: {waiting: {reason: ImagePullBackOff, message: backing off}}`)},
		"container db is crash-looping with exit code 137 (OOMKilled)": {
			container(`restartCount: 1, state: {waiting: {reason: CrashLoopBackOff, message: back-off 10s}}, ` + crashed),
			container(`restartCount: 2, state: {running: {}}, ` + crashed),
			container(`restartCount: 2, state: {terminated: {exitCode: 137, reason: OOMKilled}}`)},
		`container db cannot start: secret "token" not found`: {
			container(`restartCount: 0, state: {waiting: {reason: CreateContainerConfigError, message: secret "token" not found}}`)},
		"unschedulable: 0/3 nodes are available: 3 Insufficient cpu": {
			`conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "0/3 nodes are available: 3 Insufficient cpu."}]`,
			`conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "0/3 nodes are available: 3 Insufficient cpu. preemption: 0/3 nodes are available"}]`},
		"PersistentVolumeClaim data-db-0 is not bound": {
			`conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: "0/3 nodes are available: pod has unbound immediate PersistentVolumeClaims."}]`},
	} {
		t.Run(message, func(t *testing.T) {
			f := newFixture(t)
			db := f.Create(rig.Database("db", "1Gi"))
			f.awaitPods(2)
			for _, state := range states {
				f.PatchStatus(pod("db-1"), `status: {%s}`, state)
				f.PatchStatus(pod("db-0"), `status: {%s}`, state)
				f.wantExplained(db, "Pod db-0: "+message)
			}
		})
	}
}

func TestAMissingVolumeIsNamedAndANeighboursPodIsNot(t *testing.T) {
	f := newFixture(t)
	const spec = `{containers: [{name: app, image: web, volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /b}]}],
  volumes: [{name: a, configMap: {name: extra, optional: true}}, {name: b, secret: {secretName: tls}}, {name: c, configMap: {name: unmounted}}]}`
	f.Create(withPod(rig.Set(rig.Deployment("a"), "spec.replicas", int64(1)), `{containers: [{name: app, image: web, volumeMounts: [{name: a, mountPath: /a}]}], volumes: [{name: a, configMap: {name: theirs}}]}`))
	web := f.Create(withPod(rig.Set(rig.Deployment("web"), "spec.replicas", int64(1)), spec))
	f.awaitPods(2)
	f.wantExplained(web, "Pod "+f.All("Pod")[1].GetName()+": Secret tls does not exist")
}

func TestAQuotaIsNamed(t *testing.T) {
	f := newFixture(t)
	quota := f.Create(rig.YAML(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: small}, spec: {hard: {pods: "0"}}}`))
	f.PatchStatus(quota, `status: {hard: {pods: "0"}, used: {pods: "0"}}`)
	for _, workload := range []*rig.Object{f.Create(rig.Deployment("web")), f.Create(rig.Database("db", "1Gi"))} {
		f.wantExplained(workload, "a Pod cannot be created: exceeded quota: small")
	}
}

func TestAFailureIsExplainedToo(t *testing.T) {
	f := newFixture(t)
	job := f.Create(rig.Job("migrate", "db:1"))
	run := rig.Set(pod("run"), "spec", rig.Field(job, "spec.template.spec"))
	run.SetLabels(job.GetLabels())
	run = f.Create(rig.Set(run, "metadata.ownerReferences", []any{rig.YAML(`{apiVersion: batch/v1, kind: Job, name: migrate, uid: %q, controller: true}`, job.GetUID()).Object}))
	f.PatchStatus(run, `status: {phase: Failed, containerStatuses: [{name: app, image: "db:1", imageID: "", ready: false, restartCount: 0, state: {terminated: {exitCode: 3}}}]}`)
	job = rig.Set(job, "status", rig.YAML(`conditions: [{type: Failed, status: "True", reason: BackoffLimitExceeded}]`).Object)
	_, err := workloads.Explain(f.operator).Ready(t.Context(), job)
	rig.WantError(t, err, "BackoffLimitExceeded; Pod run: container app ended with exit code 3")
	rig.Must(t, equal(report.IsPermanent(err), true))
}

func TestExplainingIsFreeOnceReadyAndOptionalBefore(t *testing.T) {
	f := newFixture(t)
	db := f.Create(rig.Database("db", "1Gi"))
	f.awaitPods(2)
	cfg := f.Cluster.Config()
	cfg.Impersonate.UserName = "nobody"
	nobody, err := client.New(cfg, client.Options{Mapper: f.Client.RESTMapper()})
	rig.Must(t, err)
	live := f.Get(db)
	got, err := workloads.Explain(nobody).Ready(t.Context(), live)
	rig.Must(t, err)
	want, _ := waves.Checks(nil).Ready(t.Context(), live)
	rig.Must(t, equal(got, want))

	f.RunPods(2)
	rig.Eventually(t, func() error {
		f.recorder.Reset()
		status, err := workloads.Explain(f.operator).Ready(t.Context(), f.Get(db))
		return equal([]any{status, err}, []any{report.Status{Done: true}, nil})
	})
	rig.Must(t, equal(len(f.recorder.Requests()), 0))
}
