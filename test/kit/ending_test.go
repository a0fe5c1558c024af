package kit_test

import (
	"encoding/json"
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

// boundVolume syncs a static volume and its claim, and binds them as the volume controller would.
func boundVolume(c *kitrig.Case) (volume, claim *rig.Object) {
	volume = rig.YAML(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s},
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}}`, c.NS)
	claim = rig.Set(rig.PVC("data"), "spec.volumeName", c.NS)
	c.Options.Order.NoWait = true
	c.Converge(volume, claim)
	c.Patch(volume, `spec: {claimRef: {namespace: %s, name: data, uid: %s}}`, c.NS, c.Get(claim).GetUID())
	c.PatchStatus(volume, `status: {phase: Bound}`)
	return volume, claim
}

func TestAVolumeSharesTheFateOfItsClaim(t *testing.T) {
	t.Run("kept with it", func(t *testing.T) {
		c := kitrig.New(t, unwatched)
		volume, claim := boundVolume(c)
		rig.WantText(t, entry(t, c.Finish(), report.Kept, volume).Message, "bound to PersistentVolumeClaim "+c.NS+"/data")
		wantReleased(t, c, volume)
		wantReleased(t, c, claim)
	})
	t.Run("released if it is terminating already", func(t *testing.T) {
		c := kitrig.New(t, unwatched)
		volume, _ := boundVolume(c)
		c.Delete(volume)
		entry(t, c.Finish(), report.Kept, volume)
	})
	t.Run("neither recreated nor pruned while it is desired", func(t *testing.T) {
		c := kitrig.New(t, unwatched)
		volume, claim := boundVolume(c)
		c.Options.Recreate = true
		_, err := c.Sync(rig.Set(volume, "spec.hostPath.path", "/other"), claim)
		rig.WantError(t, err, "cannot be recreated", "bound to")
		entry(t, c.Converge(claim), report.InUse, volume)
		c.Want(rig.Intact, volume)
	})
	t.Run("deleted after it", func(t *testing.T) {
		c := kitrig.New(t, unwatched)
		volume, claim := boundVolume(c)
		c.Options.Prune.DeletePVCs = true
		c.Patch(volume, `metadata: {finalizers: null}`) // no controller here would remove it
		c.Hold(claim)
		c.Delete(c.Parent)
		entry(t, c.Until(c.Teardown, says(rig.HoldFinalizer)), report.Held, volume)
		c.Want(rig.Intact, volume)
		c.Unhold(claim)
		c.Finish()
		c.Want(rig.Gone, volume, claim)
	})
}

func TestBadOptionsStopATeardownOnlyIfTheyBearOnWhatIsDeleted(t *testing.T) {
	c := kitrig.New(t, unwatched)
	c.Options.Order.Stages = []string{"db", "app"}
	c.Converge(rig.ConfigMap("db", "stage=db"), rig.ConfigMap("app", "stage=app"))
	c.Delete(c.Parent)
	c.Options.Order.Stages = []string{"app", "db", "app", ""}
	c.Options.Apply.IgnoreFields = map[schema.GroupKind][]string{{Kind: "ConfigMap"}: {"data[unclosed"}}
	c.Options.Prune.Keep = "forever"
	_, err := c.Teardown()
	rig.WantError(t, err, `"forever"`)
	wantNames(t, names(c, "delete"))

	c.Options.Prune.Keep = ""
	c.Finish()
	wantNames(t, names(c, "delete"), "app", "db")
}

// runAndRemove completes a run-once Job, has its receipt written, and cleans it up.
func runAndRemove(c *kitrig.Case, job *rig.Object, others ...*rig.Object) {
	c.MarkReady(job)
	c.Converge(append(others, job)...)
	c.Delete(job, client.PropagationPolicy(metav1.DeletePropagationBackground))
}

func TestReplacingTheParentNeverRunsAJobAgainInSilence(t *testing.T) {
	const progress = "reconcilekit.io/progress"
	job, config := rig.Job("migrate", "migrate:1", "run-once=true"), rig.ConfigMap("config")
	replaced := func(t *testing.T) *kitrig.Case {
		c := kitrig.New(t, unwatched)
		pass(t, c.Syncing(job, config))
		runAndRemove(c, job, config)
		c.Patch(c.Parent, `metadata: {annotations: null, labels: null, finalizers: null}`)
		return c
	}
	t.Run("the running process restores the receipt", func(t *testing.T) {
		c := replaced(t)
		c.Converge(job, config)
		c.Restart()
		c.Converge(job, config)
		c.Want(rig.Gone, job)
	})
	t.Run("a new one asks", func(t *testing.T) {
		c := replaced(t)
		// It dies right after the write that brings the record back.
		c.Restart()
		c.Inject(func(req clustertest.Request, send func() error) error {
			if req.Verb == "patch" && req.Resource == "apps" {
				return errors.Join(send(), errors.New("the process died"))
			}
			return nil
		})
		_, _ = c.Sync(job, config)
		rig.WantText(t, c.Get(c.Parent).GetAnnotations()["reconcilekit.io/set"], "Job.batch")
		c.Inject(nil)
		c.Restart()
		_, err := c.Sync(job, config)
		rig.WantError(t, err, "/migrate", "may have run already", "reconcilekit.io/revision", progress)
		c.Want(rig.Gone, job)

		var stored map[string]map[string]map[string]string
		rig.Must(t, json.Unmarshal([]byte(c.Get(c.Parent).GetAnnotations()[progress]), &stored))
		delete(stored["receipts"]["batch/Job/"+c.NS+"/migrate"], "failed")
		text, err := json.Marshal(stored)
		rig.Must(t, err)
		c.Patch(c.Parent, `metadata: {annotations: {%s: %q}}`, progress, text)
		c.Converge(job, config)
		c.Want(rig.Gone, job)
	})
	t.Run("also if only the parent's condition is left", func(t *testing.T) {
		c := kitrig.New(t, unwatched)
		pass(t, c.Syncing(job))
		runAndRemove(c, job)
		_, err := finished(c, nil, job)
		rig.Must(t, err)
		c.Patch(c.Parent, `metadata: {annotations: null, labels: null, finalizers: null, managedFields: [{}]}`)
		c.Restart()
		_, err = c.Sync(job)
		rig.WantError(t, err, "may have run already")
		c.Want(rig.Gone, job)
	})
	t.Run("or only another member", func(t *testing.T) {
		c := replaced(t)
		c.Patch(c.Parent, `metadata: {managedFields: [{}]}`)
		c.Restart()
		_, err := c.Sync(job, config)
		rig.WantError(t, err, "may have run already")
		c.Want(rig.Gone, job)
	})
	t.Run("and runs it when told to", func(t *testing.T) {
		c := replaced(t)
		c.Restart()
		_, err := c.Sync(job, config)
		rig.WantError(t, err, "may have run already")
		entry(t, pass(t, c.Syncing(rig.With(job, "revision=2"), config)), report.Created, job)
	})
}

func TestWhatFluxIgnoresIsKept(t *testing.T) {
	c := kitrig.New(t, unwatched)
	config := rig.ConfigMap("config")
	c.Converge(config)
	c.Patch(config, `metadata: {annotations: {kustomize.toolkit.fluxcd.io/ssa: Ignore}}`)
	rig.WantText(t, entry(t, c.Converge(rig.ConfigMap("other")), report.Kept, config).Message, "ssa: Ignore")
	wantReleased(t, c, config)
}

func TestLocalConfigIsSkippedAndAMemberThatBecomesItIsReleased(t *testing.T) {
	const local = "config.kubernetes.io/local-config=true"
	c := kitrig.New(t)
	c.Options.Prune.DeleteNamespaces = true
	config, stored, namespace := rig.ConfigMap("config"), rig.ConfigMap("stored"), rig.Namespace(c.NS+"-own")
	tenant := rig.In(namespace.GetName(), rig.Secret("tenant"))
	c.Converge(config, stored, namespace, tenant)

	nameless := rig.With(rig.YAML(`{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}`), local)
	desired := []*rig.Object{rig.With(config, local), rig.With(namespace, local), rig.ConfigMap("new", local), nameless, stored, tenant, rig.Deployment("unready")}
	preview, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(desired...), c.Options)
	rig.Must(t, err)
	for _, res := range []kitResult{preview, pass(t, c.Syncing(desired...))} {
		entry(t, res, report.Kept, config)
		for _, obj := range desired[:4] {
			entry(t, res, report.Skipped, obj)
		}
	}
	c.Want(rig.Gone, desired[2])
	wantReleased(t, c, config)
	wantReleased(t, c, namespace)
	c.MarkReady(desired[6])
	c.Restart()
	c.Converge(desired...)
	wantIdle(t, c, desired...)

	// An earlier release applied such an object, marker and all.
	c.Patch(stored, `metadata: {annotations: {config.kubernetes.io/local-config: "true"}}`)
	c.Finish()
	c.Want(rig.Intact, config, stored, namespace)
}
