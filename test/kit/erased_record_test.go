package kit_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/applyset"
	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

var migration = rig.Job("migrate", "migrate:1", "run-once=true")

func TestAJobIsNotRunAgainWhenOnlyTheParentsEntryOrKeyTells(t *testing.T) {
	for name, lose := range map[string]func(*kitrig.Case){
		"a replace": replaceParent,
		"a lost progress": func(c *kitrig.Case) {
			c.Patch(c.Parent, `metadata: {annotations: {reconcilekit.io/progress: null}}`)
			c.Restart()
		},
		"a replace, and no wait": func(c *kitrig.Case) {
			replaceParent(c)
			c.Options.Order.NoWait = true
		},
		"a replace, and a render in stages": func(c *kitrig.Case) {
			replaceParent(c)
			c.Options.Incomplete = true
			_, err := c.Sync()
			rig.Must(c.T, err)
			c.Options.Incomplete = false
			c.Restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, unwatched)
			// The other member is older than the parent's record, and was never applied.
			adopted := rig.ConfigMap("adopted", "update=false")
			c.Create(adopted)
			c.Options.Apply.Adopt = true
			pass(t, c.Syncing(migration, adopted))
			runAndRemove(c, migration, adopted)
			lose(c)
			_, err := c.Kit.Sync(t.Context(), stripped(c), kitrig.Objects(migration, adopted), c.Options)
			rig.WantError(t, err, "/migrate", "may have run already")
			c.Want(rig.Gone, migration)
		})
	}
}

func TestAJobRunsAfterARollbackInWhichTheLastReceiptWasDropped(t *testing.T) {
	c := kitrig.New(t, unwatched)
	notes := rig.ConfigMap("notes")
	pass(t, c.Syncing(migration, notes))
	runAndRemove(c, migration, notes)

	// An earlier release writes the record as it knows it, and removes the progress once that is empty.
	const key = "reconcilekit.io/set"
	var record map[string]json.RawMessage
	rig.Must(t, json.Unmarshal([]byte(c.Get(c.Parent).GetAnnotations()[key]), &record))
	delete(record, "witness")
	text, err := json.Marshal(record)
	rig.Must(t, err)
	c.Patch(c.Parent, `metadata: {annotations: {reconcilekit.io/progress: null, %s: %q}}`, key, text)

	c.Restart()
	entry(t, pass(t, c.Syncing(migration, notes)), report.Created, migration)
}

func TestANewSpecRunsInAnEarlyStageThoughTheReceiptsWereLost(t *testing.T) {
	c := kitrig.New(t, unwatched)
	pass(t, c.Syncing(migration))
	replaceParent(c)
	c.Options.Incomplete = true
	next := rig.Job("migrate", "migrate:2", "run-once=true")
	rig.Eventually(t, func() error {
		if e, _ := pass(t, c.Syncing(next)).Entry(next); e.Action != report.Created && e.Action != report.Recreated {
			return fmt.Errorf("got %v", e)
		}
		return nil
	})
}

func TestAJobRunsWhereNoReceiptWasLost(t *testing.T) {
	c := kitrig.New(t, unwatched)
	web, job := rig.Deployment("web"), rig.With(migration, "wave=1")
	entry(t, pass(t, c.Syncing(web, job)), report.Held, job)
	c.Restart()
	c.MarkReady(web)
	entry(t, pass(t, c.Syncing(web, job)), report.Created, job)
	runAndRemove(c, job, web)

	// The running process has a backup.
	c.Patch(c.Parent, `metadata: {annotations: {reconcilekit.io/progress: null}}`)
	c.Converge(web, job)
	c.Want(rig.Gone, job)

	c.Until(c.Teardown, kitrig.Done)
	c.Restart()
	entry(t, pass(t, c.Syncing(job)), report.Created, job)
}

func TestAnOwnLoopIsToldThatTheRecordWasErased(t *testing.T) {
	c := kitrig.New(t, unwatched)
	erased := func() bool {
		tracker, err := applyset.NewWithClient(c.Client, c.Client, c.Name, applyset.Config{})
		rig.Must(t, err)
		set, err := tracker.Open(t.Context(), c.Get(c.Parent), kitrig.Objects(rig.Secret("other")), applyset.Options{})
		rig.Must(t, err)
		members, err := set.Members(t.Context())
		rig.Must(t, err)
		rig.Equal(t, "it knows its member", len(members) == 1, c.Find(rig.ConfigMap("member")) != nil)
		return set.Past().Erased
	}
	rig.Equal(t, "a new parent", erased(), false)
	c.Converge(rig.ConfigMap("member"))
	rig.Equal(t, "a synced one", erased(), false)
	replaceParent(c)
	rig.Equal(t, "a replaced one", erased(), true)
}

func TestALostRecordIsRebuiltOnce(t *testing.T) {
	c := kitrig.New(t)
	config := rig.ConfigMap("config")
	dropped := []*rig.Object{rig.Secret("near"), rig.In(c.Cluster.Namespace(t), rig.Widget("far")), rig.ClusterRole(c.NS)}
	c.Converge(append(dropped, config)...)
	replaceParent(c)
	c.Inject(refuse("list", "secrets"))
	_, err := c.Sync(config)
	rig.WantError(t, err, "rebuild", "Secret")
	c.Inject(nil)

	c.Recorder.Reset()
	c.Converge(config)
	c.Want(rig.Gone, dropped...)
	c.Restart()
	c.Converge(config)
	rig.Equal(t, "searches", count(c, listsOf("services")), 1)
	wantIdle(t, c, config)
}

func TestWhatCannotBeSearchedIsNamedAndHoldsNothing(t *testing.T) {
	c := kitrig.New(t, confined, func(c *kitrig.Case) {
		c.Config.Events = true
		c.Create(rig.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: events}, rules: [{apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}]}`))
		c.Create(rig.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: events},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: events}, subjects: [{kind: User, name: %s}]}`, c.NS))
	})
	config, dropped := rig.ConfigMap("config"), rig.Secret("dropped")
	c.Converge(config, dropped)
	replaceParent(c)
	c.Converge(config)
	c.Want(rig.Gone, dropped)
	awaitEvent(c, "its record was lost", "APIService", "ConfigMap in other namespaces")
}

func TestACloneStartsAsANewParent(t *testing.T) {
	c := kitrig.New(t, generating)
	render := func(name string) []*rig.Object {
		return []*rig.Object{rig.Set(migration, "metadata.name", name), rig.Secret(name, "generate=1")}
	}
	first := render("first")
	pass(t, c.Syncing(first...))
	runAndRemove(c, first[0], first[1])
	original, secret := c.Get(c.Parent), c.Get(first[1])

	c.Parent = restore(c, rig.Set(original, "metadata.name", "clone"))
	entry(t, pass(t, c.Syncing(render("clone")...)), report.Created, render("clone")[0])
	c.Finish()
	c.Want(rig.Gone, render("clone")...)

	// In another namespace the names are the same, and the receipts still do not count.
	c.Parent = restore(c, rig.In(c.Cluster.Namespace(t), original))
	res := pass(t, c.Syncing(first...))
	entry(t, res, report.Created, first[0])
	entry(t, res, report.Created, first[1])

	// This one is deleted before its first Sync, with the finalizer that it came with.
	c.Parent = restore(c, rig.Set(original, "metadata.name", "short-lived"))
	c.Unwatched = true
	c.Restart()
	c.Finish()
	c.WantField(secret, "metadata.resourceVersion", secret.GetResourceVersion())
	c.WantField(original, "metadata.resourceVersion", original.GetResourceVersion())
}

func TestAParentThatIsRestoredElsewhereAdoptsItsMembersAndRunsNoJob(t *testing.T) {
	for _, where := range []string{"namespace", "name"} {
		t.Run("under another "+where, func(t *testing.T) {
			c := kitrig.New(t, generating, unwatched)
			password := rig.Secret("password", "generate=1")
			pass(t, c.Syncing(migration, password))
			runAndRemove(c, migration, password)
			parent, secret := c.Get(c.Parent), c.Get(password)
			if where == "namespace" {
				c.NS = c.Cluster.Namespace(t)
				restore(c, rig.In(c.NS, secret))
			} else {
				c.Patch(parent, `metadata: {finalizers: null}`)
				c.Delete(parent)
				parent.SetName("renamed")
			}
			c.Parent = restore(c, rig.In(c.NS, parent))

			c.Options.Incomplete = true // the first stage has nothing that was restored
			pass(t, c.Syncing(rig.ConfigMap("first")))
			c.Options.Incomplete = false
			_, err := c.Sync(migration, password)
			rig.WantError(t, err, "/password", "outside this set")
			c.Restart()
			c.Options.Apply.Adopt = true
			c.Converge(migration, password)
			c.Want(rig.Gone, migration)
			c.WantField(password, "data", rig.Field(secret, "data"))
		})
	}
}

func TestARecordThatIsOverwrittenWithAnOlderOneIsRebuilt(t *testing.T) {
	c := kitrig.New(t)
	config, stays := rig.ConfigMap("config"), rig.Secret("stays")
	dropped := []*rig.Object{rig.Secret("dropped"), rig.Service("dropped")}
	c.Converge(config)
	older := c.Get(c.Parent).GetAnnotations()
	c.Converge(append(dropped, config, stays)...)
	c.Edit(c.Parent, func(live *rig.Object) { live.SetAnnotations(older) })
	c.Restart()
	c.Converge(config, stays)
	c.Want(rig.Gone, dropped...)
	wantIdle(t, c, config, stays)
}

func TestAReplacedParentWithoutAnEntryStillPrunesWhatWasMadeForIt(t *testing.T) {
	c := kitrig.New(t)
	// Times on the server are in whole seconds.
	time.Sleep(time.Until(c.Parent.GetCreationTimestamp().Add(time.Second)))
	stays, dropped := rig.Secret("stays"), rig.Secret("dropped")
	c.Converge(stays, dropped)
	c.Patch(c.Parent, `metadata: {managedFields: [{}]}`)
	replaceParent(c)
	c.Converge(stays)
	c.Want(rig.Gone, dropped)
}

// runAndRemove completes a run-once Job, has its receipt written, and cleans it up.
func runAndRemove(c *kitrig.Case, job *rig.Object, others ...*rig.Object) {
	c.MarkReady(job)
	// Under NoWait, a pass is done before the watch has shown that the Job has completed.
	c.Until(c.Syncing(append(others, job)...), func(res kitResult) error {
		if !strings.Contains(fmt.Sprint(c.Get(c.Parent).GetAnnotations()), job.GetName()+`":{"for"`) {
			return errors.New("the Job has no receipt yet")
		}
		return kitrig.Done(res)
	})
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
