package clustertest_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconcilekit/reconcilekit/clustertest"
)

func soak() bool { return os.Getenv("RECONCILEKIT_SOAK") != "" }

func penOperator(setup func(manager.Manager) error) clustertest.Operator {
	return clustertest.Operator{
		Setup:  setup,
		Parent: &Pen{ObjectMeta: metav1.ObjectMeta{Name: "pen"}, Spec: PenSpec{Animals: []string{"ant", "bee"}, Food: "sugar"}},
		Changes: []clustertest.Change{
			{Name: "feed", Patch: `spec: {food: honey}`},
			{Name: "swap", Patch: `spec: {animals: [bee, cat]}`},
		},
	}
}

// barnOperator changes each field of a Barn's spec that its controller uses. Given names, it has only those changes.
func barnOperator(setup func(manager.Manager) error, only ...string) clustertest.Operator {
	return keeping(only, clustertest.Operator{
		Setup: setup,
		Parent: &Barn{ObjectMeta: metav1.ObjectMeta{Name: "barn"}, Spec: BarnSpec{
			Image: "db:1", Replicas: 1, Config: "slow", Storage: "1Gi", Domain: "a.example", Backup: &BarnBackup{Schedule: "@daily"},
		}},
		Changes: []clustertest.Change{
			{Name: "configure", Patch: `spec: {config: fast}`},
			{Name: "options", Patch: `spec: {domain: b.example, serviceLabels: {team: a}, budget: true, backup: null}`},
			{Name: "upgrade", Patch: `spec: {image: "db:2", replicas: 2}`},
			{Name: "resize", Patch: `spec: {storage: 2Gi}`},
		},
	})
}

// blindBarnOperator has a life cycle that a model wrote from the CRD and docs/testing.md alone, without knowing of any bug.
func blindBarnOperator(setup func(manager.Manager) error) clustertest.Operator {
	return clustertest.Operator{
		Setup: setup,
		Parent: &Barn{ObjectMeta: metav1.ObjectMeta{Name: "barn"}, Spec: BarnSpec{
			Image: "barn:1", Replicas: 2, Config: "feed=hay", Storage: "1Gi", Domain: "a.example.com",
			ServiceLabels: map[string]string{"team": "red", "tier": "gold"}, Budget: true, Backup: &BarnBackup{Schedule: "0 1 * * *"}, Edition: 1,
		}},
		Changes: []clustertest.Change{
			{Name: "reconfigure", Patch: `spec: {config: "feed=oats"}`},
			{Name: "edit", Patch: `spec: {image: "barn:2", replicas: 3, domain: b.example.com,
  serviceLabels: {team: blue, tier: null, zone: east}, backup: {schedule: "0 2 * * *"}}`},
			{Name: "grow", Patch: `spec: {storage: 2Gi, edition: 2}`},
			{Name: "scale-down", Patch: `spec: {replicas: 1}`},
			{Name: "turn-off", Patch: `spec: {budget: false, backup: null, domain: null, serviceLabels: null, config: null}`},
		},
	}
}

func createOnly(setup func(manager.Manager) error) clustertest.Operator {
	op := penOperator(setup)
	op.Changes = nil
	return op
}

func keeping(names []string, op clustertest.Operator) clustertest.Operator {
	if len(names) > 0 {
		op.Changes = slices.DeleteFunc(op.Changes, func(c clustertest.Change) bool { return !slices.Contains(names, c.Name) })
	}
	return op
}

// Each bug is shown to the one trial that is meant for it. The short form plays only the changes that it needs.
func TestConformCatchesTheZoo(t *testing.T) {
	t.Parallel()
	const failure, note = false, true
	for _, c := range []struct {
		bug    bug
		design func(bug, manager.Manager) error
		needs  string
		check  clustertest.Check
		trial  string
		isNote bool
		want   string
	}{
		{alwaysWritesStatus, bug.keeper, "", clustertest.Idle, "resync", note, "Pen pen: status gets a needless update, which changes nothing"},
		{stampsTheSecond, bug.keeper, "", clustertest.Idle, "resync", note, "Pen pen: status gets a needless update (a note)"},
		{rewritesAfterRestart, bug.keeper, "", clustertest.Idle, "restart", note, "ConfigMap pen-ant gets a needless update"},
		{countsPasses, bug.keeper, "", clustertest.Idle, "resync", failure, "never becomes quiet"},

		{noWatch, bug.keeper, "", clustertest.Drift, "delete-ConfigMap", failure, "ConfigMap pen-ant is missing"},
		{noRequeue, bug.poller, "", clustertest.Drift, "delete-ConfigMap", failure, "ConfigMap pen-ant is missing"},
		{trustsDigest, bug.keeper, "", clustertest.Drift, "edit-ConfigMap", failure, `ConfigMap pen-ant: data.food is "sugar-edited", want "sugar"`},

		{swallowsErrors, bug.keeper, "", clustertest.Crash, "fail-1", failure, "ConfigMap pen-ant is missing"},
		{finalizerComesLast, bug.breeder, "", clustertest.Crash, "crash-and-move-on-1-a", failure, "ConfigMap ant-* exists, and should not"},
		{finalizerGoesFirst, bug.breeder, "", clustertest.Crash, "crash-1", failure, "ConfigMap bee-* exists, and should not"},
		{labelsInASecondWrite, bug.breeder, "", clustertest.Crash, "lose-reply-2", failure, "ConfigMap ant-* exists 2 times, want 1"},

		{createsFromCache, bug.breeder, "", clustertest.StaleCache, "lag-configmaps", note, "ConfigMap ant-* was created"},
		{cleansUpFromCache, bug.breeder, "", clustertest.StaleCache, "lag-configmaps-and-move-on-a", failure, "-* exists, and should not"},
		{trustsOldParent, bug.keeper, "swap", clustertest.StaleCache, "old-parent", note, "ConfigMap pen-ant was deleted"},
		{cleansUpByName, bug.breeder, "", clustertest.StaleCache, "old-parent-terminating", note, "ConfigMap ant-* was deleted"},

		{prunesFromMemory, bug.keeper, "swap", clustertest.MissedEvents, "down", failure, "ConfigMap pen-ant exists, and should not"},
		{needsEveryGeneration, bug.keeper, "feed swap", clustertest.MissedEvents, "merged-b", failure, "ConfigMap pen-ant exists, and should not"},
		{remembersByName, bug.keeper, "", clustertest.MissedEvents, "merged-recreate", failure, "ConfigMap pen-ant is missing"},

		{noOwner, bug.keeper, "", clustertest.Leaks, "delete", failure, "ConfigMap pen-bee is left behind"},
		{keepsFinalizer, bug.breeder, "", clustertest.Leaks, "delete", failure, "Pen pen never goes"},
		{prunesStrangers, bug.keeper, "", clustertest.Leaks, "strangers", failure, "ConfigMap stranger was deleted, though it is a bystander"},
		{prunesSiblings, bug.keeper, "swap", clustertest.Leaks, "sibling", failure, "ConfigMap sibling-ant was deleted, though it is a bystander"},
		{cleansUpAllNamespaces, bug.breeder, "", clustertest.Leaks, "namesake", failure, "/ant-* was deleted, though it is a bystander"},
	} {
		t.Run(string(c.bug), func(t *testing.T) {
			t.Parallel()
			op := penOperator(func(mgr manager.Manager) error { return c.design(c.bug, mgr) })
			// That one shows only if the deletion comes next.
			if !soak() || c.bug == finalizerComesLast {
				op = keeping(strings.Split(c.needs, " "), op)
			}
			notes, err := tryForNotes(t, op, c.check, c.trial)
			if c.isNote {
				must(t, err)
				wantAll(t, notes, c.want)
				return
			}
			wantFailure(t, err, string(c.check)+", after the step", c.want)
		})
	}
}

func tryForNotes(t *testing.T, op clustertest.Operator, check clustertest.Check, trial string) (string, error) {
	rehearsed, err := clustertest.Rehearse(t.Context(), cluster, op)
	if err != nil {
		return "", err
	}
	return rehearsed.TryForNotes(t.Context(), check, trial)
}

// All these bugs share one life cycle. The short form plays only the change that each needs.
func TestConformCatchesPublishedBugs(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		bug   bug
		needs string
		check clustertest.Check
		trial string
		want  []string
	}{
		{setsDomainOnce, "options", clustertest.Updates, "changes", []string{`Service barn: metadata.annotations.domain is "a.example", want "b.example"`}},
		{keepsBackupJob, "options", clustertest.Updates, "changes", []string{"CronJob barn exists, and should not"}},

		{keepsServiceLabel, "options", clustertest.Reverts, "change-1", []string{`"take back options"`, `Service barn: metadata.labels.team is "a", want unset`}},
		{keepsBudget, "options", clustertest.Reverts, "change-1", []string{"PodDisruptionBudget barn exists, and should not"}},

		{needsBackup, "options", clustertest.Errors, "panic", []string{"Reconcile barn panics: runtime error: invalid memory address", "(*farmer).backup", "zoo_barn_test.go:"}},
		{updatesTemplate, "resize", clustertest.Errors, "endless", []string{`Reconcile barn keeps failing: StatefulSet.apps "barn" is invalid`, "The controller's last errors:"}},

		{restartsOnWrite, "configure", clustertest.Crash, "crash-1", []string{"Pod barn-0 was not restarted, and runs with the earlier data of ConfigMap barn"}},
		{growsClaimsLast, "resize", clustertest.Crash, "crash-1", []string{`PersistentVolumeClaim data-barn-0: spec.resources.requests.storage is "1Gi", want "2Gi"`}},
		{cascadesToClaims, "resize", clustertest.Updates, "changes", []string{"PersistentVolumeClaim data-barn-0 was deleted, and its data is lost",
			"-- the garbage collector deletes PersistentVolumeClaim data-barn-0, whose owner StatefulSet barn was deleted"}},

		{scalesFromCache, "upgrade", clustertest.StaleCache, "earlier-version", []string{"PersistentVolumeClaim data-barn-1 was deleted, and its data is lost"}},
		{resizesFromCache, "resize", clustertest.StaleCache, "earlier-version", []string{"PersistentVolumeClaim data-barn-0 was deleted, and its data is lost"}},
	} {
		t.Run(string(c.bug), func(t *testing.T) {
			t.Parallel()
			op, trial := barnOperator(farmer{bug: c.bug, only: c.needs}.setup, c.needs), c.trial
			if soak() {
				op, trial = barnOperator(farmer{bug: c.bug}.setup), strings.Replace(trial, "change-1", "change-2", 1)
			}
			wantFailure(t, try(t, op, c.check, trial), append(c.want, string(c.check)+", after the step")...)
		})
	}
}

func TestALifeCycleWrittenBlindCatchesThePublishedBugs(t *testing.T) {
	if !soak() {
		t.Skip("it plays a long life cycle for each bug; set RECONCILEKIT_SOAK")
	}
	t.Parallel()
	for b, c := range map[bug]struct {
		check       clustertest.Check
		trial, want string
	}{
		setsDomainOnce:    {clustertest.Updates, "changes", `metadata.annotations.domain is "a.example.com", want "b.example.com"`},
		keepsBackupJob:    {clustertest.Updates, "changes", "CronJob barn exists, and should not"},
		keepsServiceLabel: {clustertest.Updates, "changes", `metadata.labels.tier is "gold", want unset`},
		keepsBudget:       {clustertest.Updates, "changes", "PodDisruptionBudget barn exists, and should not"},
		needsBackup:       {clustertest.Errors, "panic", "Reconcile barn panics"},
		updatesTemplate:   {clustertest.Errors, "endless", "Reconcile barn keeps failing"},
		restartsOnWrite:   {clustertest.Crash, "crash-1", "was not restarted"},
		growsClaimsLast:   {clustertest.Crash, "crash-1", `spec.resources.requests.storage is "1Gi", want "2Gi"`},
		cascadesToClaims:  {clustertest.Updates, "changes", "was deleted, and its data is lost"},
		scalesFromCache:   {clustertest.StaleCache, "earlier-version", "was deleted, and its data is lost"},
		resizesFromCache:  {clustertest.StaleCache, "earlier-version", "was deleted, and its data is lost"},
	} {
		t.Run(string(b), func(t *testing.T) {
			t.Parallel()
			wantFailure(t, try(t, blindBarnOperator(farmer{bug: b}.setup), c.check, c.trial), c.want)
		})
	}
}

// correctControllers has the zoo's twins, which must not even get a note, and controllers in the ordinary styles.
func correctControllers() map[string]clustertest.Operator {
	strict := func(op clustertest.Operator) clustertest.Operator {
		op.Strict = true
		return op
	}
	sampled := func(op clustertest.Operator) clustertest.Operator {
		op.Samples = 2 // a Barn has many kinds of child
		return op
	}
	return map[string]clustertest.Operator{
		"keeper":       strict(penOperator(none.keeper)),
		"poller":       strict(penOperator(none.poller)),
		"breeder":      strict(penOperator(none.breeder)),
		"tutorial":     penOperator(tutorial),
		"applier":      penOperator(applier),
		"clockwatcher": penOperator(clockwatcher),
		"migrator":     penOperator(migrator),
		"restarter":    penOperator(restarter),
		"farmer":       sampled(barnOperator(farmer{}.setup, "upgrade", "resize")),
		"farmerByHand": sampled(barnOperator(farmer{byHand: true}.setup, "configure", "resize")),
	}
}

// The short form creates and deletes the parent of one twin. The long form tests them all, three times in a row.
func TestConformPassesTheTwins(t *testing.T) {
	t.Parallel()
	if !soak() {
		op := correctControllers()["breeder"]
		op.Changes, op.Samples = nil, 1
		clustertest.Conform(t, cluster, op)
		return
	}
	for name, op := range correctControllers() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for round := range 3 {
				t.Run(fmt.Sprint("round-", round+1), func(t *testing.T) { clustertest.Conform(t, cluster, op) })
			}
		})
	}
}

// Each controller meets the trials that its style is most likely to upset.
func TestConformPassesTheOrdinaryStyles(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name         string
		op           clustertest.Operator
		trials, said string
	}{
		{"tutorial", createOnly(tutorial), "StaleCache/old-parent", "Deployment pen was deleted (a note)"},
		{"applier", createOnly(applier), "Idle/restart", "ConfigMap pen-ant gets a needless apply, which changes nothing"},
		{"clockwatcher", createOnly(clockwatcher), "Idle/resync", "Pen pen: status gets a needless update (a note)"},
		{"migrator", keeping([]string{"feed"}, penOperator(migrator)), "Updates/changes MissedEvents/merged-a", ""},
		{"farmer", barnOperator(farmer{only: "resize"}.setup, "resize"), "Reverts/change-1", "the parent's status has Ready=False (SmallerStorage)"},
		{"farmerByHand", barnOperator(farmer{byHand: true, only: "resize"}.setup, "resize"), "Updates/changes Leaks/delete", "terminal error: spec.storage is fixed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			rehearsed, err := clustertest.Rehearse(t.Context(), cluster, c.op)
			must(t, err)
			var all string
			for _, name := range strings.Fields(c.trials) {
				check, trial, _ := strings.Cut(name, "/")
				said, err := rehearsed.TryForNotes(t.Context(), clustertest.Check(check), trial)
				must(t, err)
				all += said
			}
			wantAll(t, all, c.said)
		})
	}
}

func TestConformWithTheRealStatefulSetController(t *testing.T) {
	if !soak() {
		t.Skip("it needs a control plane of its own; set RECONCILEKIT_SOAK")
	}
	t.Parallel()
	plane, err := clustertest.Start(t.Context(), clustertest.Options{CRDs: []string{"testdata"}, Controllers: []string{"statefulset-controller"}})
	must(t, err)
	t.Cleanup(func() { must(t, plane.Stop()) })
	addPens(plane.Client().Scheme())
	op := barnOperator(farmer{}.setup, "upgrade")
	op.Samples = 1
	clustertest.Conform(t, plane, op)

	rehearsed, err := clustertest.Rehearse(t.Context(), plane, barnOperator(farmer{bug: restartsOnWrite}.setup, "configure"))
	must(t, err)
	wantFailure(t, rehearsed.Try(t.Context(), clustertest.Crash, "crash-1"), "Pod barn-0 was not restarted")
}
