package kit_test

import (
	"errors"
	"fmt"
	"strconv"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

// small returns the members of a usual parent, each of a kind of its own.
func small(name string) []*rig.Object {
	account := rig.YAML(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %q}}`, name)
	web := rig.Set(rig.Deployment(name), "spec.template.spec.containers", rig.YAML(`containers: [{name: app, image: "web:1", ports: [{containerPort: 80}],
  env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}], resources: {limits: {cpu: 1000m}}}]`).Object["containers"])
	return []*rig.Object{rig.ConfigMap(name), rig.Secret(name), account, rig.Service(name), web}
}

// current restarts the Kit and syncs, so that its watches have shown all that was written.
func current(t *testing.T, c *kitrig.Case, desired ...*rig.Object) {
	t.Helper()
	c.Restart()
	pass(t, c.Syncing(desired...))
	c.Recorder.Reset()
}

func TestARestartCostsTheSameForAnyNumberOfParents(t *testing.T) {
	c := kitrig.New(t, noWait)
	c.Options.Apply.IgnoreFields = map[schema.GroupKind][]string{{Group: "apps", Kind: "Deployment"}: {"spec.replicas"}}
	var parents []*rig.Object
	for i := range 12 {
		parents = append(parents, c.Create(rig.App(fmt.Sprint("p", i))))
	}
	syncAll := func() {
		for _, c.Parent = range parents {
			rig.Must(t, kitrig.Done(pass(t, c.Syncing(small(c.Parent.GetName())...))))
		}
	}
	syncAll()
	c.Patch(rig.Deployment("p0"), `spec: {replicas: 7}`)
	c.Restart()
	c.Recorder.Reset()
	syncAll()
	wantTally(t, c, tally{"list": 2 * 5, "watch": 5})

	c.Patch(rig.ConfigMap("p1"), `data: {key: edited}`)
	c.Patch(rig.Secret("p2"), `stringData: {key: edited}`)
	c.Patch(rig.Service("p3"), `spec: {selector: {extra: label}}`)
	c.Delete(rig.Deployment("p4"))
	c.Restart()
	c.Recorder.Reset()
	syncAll()
	wantTally(t, c, tally{"list": 2 * 5, "watch": 5, "get parent": 4, "get": 3, "apply": 4})
	c.WantField(rig.ConfigMap("p1"), "data.key", "value")
	c.WantField(rig.Secret("p2"), "data.key", "dmFsdWU=")
	c.WantField(rig.Service("p3"), "spec.selector", "map[app:web]")
	c.Want(rig.Intact, rig.Deployment("p4"))
}

func TestAMemberThatTheWatchCannotSeeIsStillPrunedAfterARestart(t *testing.T) {
	c := kitrig.New(t)
	stays, hidden := rig.ConfigMap("stays"), rig.ConfigMap("hidden")
	c.Converge(stays, hidden)
	c.Patch(hidden, `metadata: {labels: {reconcilekit.io/managed-by: null}}`)
	c.Restart()
	pass(t, c.Syncing(stays))
	c.Want(rig.Gone, hidden)
}

func TestAMemberThatLeavesTheWatchIsNotTakenForDeleted(t *testing.T) {
	c := kitrig.New(t)
	stays, hidden := rig.ConfigMap("stays"), rig.ConfigMap("hidden")
	c.Converge(stays, hidden)
	current(t, c, stays, hidden)
	drain(c)
	c.Patch(hidden, `metadata: {labels: {reconcilekit.io/managed-by: null}}`)
	awaitWake(c)
	pass(t, c.Syncing(stays))
	c.Want(rig.Gone, hidden)
}

func TestATerminatingMemberThatTheWatchCannotSeeHoldsItsWave(t *testing.T) {
	c := kitrig.New(t)
	stays, early, hidden := rig.ConfigMap("stays"), rig.ConfigMap("early"), rig.ConfigMap("hidden", "wave=1")
	c.Converge(stays, early, hidden)
	c.Hold(hidden)
	c.Patch(hidden, `metadata: {labels: {reconcilekit.io/managed-by: null}}`)
	current(t, c, stays)
	drain(c)
	c.Patch(stays, `metadata: {labels: {a: later-event}}`)
	awaitWake(c)
	pass(t, c.Syncing(stays))
	c.Want(rig.Terminating, hidden)
	c.Want(rig.Intact, early)
}

func TestAChangeIsAppliedAtAStartThoughAnnotationsAreIgnored(t *testing.T) {
	c := kitrig.New(t)
	service := rig.Service("web", "ignore-fields=metadata.annotations")
	c.Converge(rig.Set(service, "spec.selector.tier", "front"))
	current(t, c, service)
	c.WantField(service, "spec.selector", "map[app:web]")
}

func TestASmallParentsBudgets(t *testing.T) {
	c := kitrig.New(t, noWait)
	c.Options.Prune.Propagation = metav1.DeletePropagationBackground
	first := c.Parent
	c.Converge(small("first")...) // it starts the watches
	c.Recorder.Reset()

	c.Parent = c.Create(rig.App("second"))
	desired := small("second")
	pass(t, c.Syncing(desired...))
	wantTally(t, c, tally{"patch parent": 1, "apply": 5})

	current(t, c, desired...)
	desired[0] = rig.Set(desired[0], "data.key", "changed")
	pass(t, c.Syncing(desired...))
	wantTally(t, c, tally{"get parent": 1, "apply": 1})

	current(t, c, desired...)
	rig.Must(t, kitrig.Done(pass(t, c.Syncing(desired[1:]...))))
	wantTally(t, c, tally{"get parent": 1, "delete": 1, "list": 1, "patch parent": 1})
	wantIdle(t, c, desired[1:]...)

	c.Parent = first
	current(t, c, small("first")...)
	c.Finish()
	wantTally(t, c, tally{"get parent": 1, "delete": 5, "list": 5, "patch parent": 1})
	c.Want(rig.Gone, small("first")...)
}

// A Role may be what lets a confined operator list the others, so there the record has to drop them before it goes.
func TestARoleCostsATeardownNothingUnlessTheOperatorMayNeedIt(t *testing.T) {
	for name, want := range map[string]int{"in all namespaces": 1, "confined": 3} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, noWait, func(c *kitrig.Case) {
				if name == "confined" {
					c.Config.Namespaces = []string{c.NS}
				}
			})
			c.Options.Prune.Propagation = metav1.DeletePropagationBackground
			desired := small("web")
			desired[0] = rig.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: web}}`)
			c.Converge(desired...)
			current(t, c, desired...)
			c.Finish()
			wantTally(t, c, tally{"get parent": 1, "delete": 5, "list": 5, "patch parent": want})
			c.Want(rig.Gone, desired...)
		})
	}
}

func TestMembersInManyNamespacesShareOneList(t *testing.T) {
	c := kitrig.New(t)
	var desired []*rig.Object
	for range 25 {
		desired = append(desired, rig.In(c.Cluster.Namespace(t), rig.Secret("copy")))
	}
	c.Converge(desired...)
	current(t, c, desired...)
	rig.Must(t, kitrig.Done(pass(t, c.Syncing(desired[1:]...))))
	wantTally(t, c, tally{"get parent": 1, "delete": 1, "list": 1, "patch parent": 1})

	current(t, c, desired[1:]...)
	c.Finish()
	wantTally(t, c, tally{"get parent": 1, "delete": 24, "list": 1, "patch parent": 1})
	c.Want(rig.Gone, desired...)
}

func TestEachWaveCostsOneRequest(t *testing.T) {
	c := kitrig.New(t)
	const waves = 30
	var desired []*rig.Object
	var backwards []string
	for i := range waves {
		desired = append(desired, rig.ConfigMap(fmt.Sprint("w", i), "wave="+strconv.Itoa(i)))
		backwards = append(backwards, fmt.Sprint("w", waves-1-i))
	}
	c.Converge(desired...)
	wantTally(t, c, tally{"list": 1, "watch": 1, "patch parent": 2, "apply": waves})
	current(t, c, desired...)
	c.Finish()
	wantNames(t, names(c, "delete"), backwards...)
	wantTally(t, c, tally{"get parent": 1, "delete": waves, "list": 1, "patch parent": 1})
}

func TestStatusChangesCostOneReadEachWhileAMemberIsHeld(t *testing.T) {
	c := kitrig.New(t)
	busy, held, later := rig.Widget("busy"), rig.ConfigMap("held", "wave=1"), rig.Secret("later")
	c.Converge(busy, held, later)
	c.Hold(held)
	c.Until(c.Syncing(busy), says(rig.HoldFinalizer))
	current(t, c, busy)
	const changes = 10
	for i := range changes {
		c.PatchStatus(busy, `status: {count: %d}`, i)
		c.Until(c.Syncing(busy), func(kitResult) error {
			if len(names(c, "get")) <= i {
				return errors.New("the change has not arrived")
			}
			return nil
		})
	}
	wantTally(t, c, tally{"get": changes})
	c.Want(rig.Intact, later)
}

func TestARecordThatWouldNotFitIsRefusedBeforeAnyWrite(t *testing.T) {
	c := kitrig.New(t)
	stays, dropped := rig.ConfigMap("stays"), rig.ConfigMap("dropped")
	c.Converge(stays, dropped)
	desired := []*rig.Object{stays}
	for i := range 2200 {
		desired = append(desired, rig.In(fmt.Sprintf("n%062d", i), rig.ConfigMap("copy")))
	}
	c.Recorder.Reset()
	_, err := c.Sync(desired...)
	rig.WantError(t, err, "parent", "2201 pairs", "the limit is 261120")
	wantNone(t, c.Recorder.Writes())
	c.Converge(stays)
	c.Want(rig.Gone, dropped)
	c.Finish()
}

func drain(c *kitrig.Case) {
	for c.Queue.Len() > 0 {
		req, _ := c.Queue.Get()
		c.Queue.Done(req)
	}
}

func awaitWake(c *kitrig.Case) {
	c.T.Helper()
	rig.Eventually(c.T, func() error {
		if c.Queue.Len() == 0 {
			return errors.New("the parent is not woken")
		}
		return nil
	})
}
