package clustertest_test

import (
	"math"
	"os"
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

// Each bug is shown to the one trial that is meant for it.
func TestConformCatchesTheZoo(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		bug    bug
		design func(bug, manager.Manager) error
		check  clustertest.Check
		trial  string
		want   string
	}{
		{alwaysWritesStatus, bug.keeper, clustertest.Idle, "resync", "Pen pen: status gets a needless update, which changes nothing"},
		{stampsTheSecond, bug.keeper, clustertest.Idle, "resync", "Pen pen: status gets a needless update\n"},
		{rewritesAfterRestart, bug.keeper, clustertest.Idle, "restart", "ConfigMap pen-ant gets a needless update"},
		{countsPasses, bug.keeper, clustertest.Idle, "resync", "never becomes quiet"},

		{noWatch, bug.keeper, clustertest.Drift, "delete-ConfigMap", "ConfigMap pen-ant is missing"},
		{noRequeue, bug.poller, clustertest.Drift, "delete-ConfigMap", "ConfigMap pen-ant is missing"},
		{trustsDigest, bug.keeper, clustertest.Drift, "edit-ConfigMap", `ConfigMap pen-ant: data.food is "sugar-edited", want "sugar"`},

		{swallowsErrors, bug.keeper, clustertest.Crash, "fail-1", "ConfigMap pen-ant is missing"},
		{finalizerComesLast, bug.breeder, clustertest.Crash, "crash-and-move-on-1-a", ""},
		{finalizerGoesFirst, bug.breeder, clustertest.Crash, "crash-1", "ConfigMap bee-* exists, and should not"},
		{labelsInASecondWrite, bug.breeder, clustertest.Crash, "lose-reply-2", "ConfigMap ant-* exists 2 times, want 1"},

		{createsFromCache, bug.breeder, clustertest.StaleCache, "lag-configmaps", "ConfigMap ant-* was created"},
		{cleansUpFromCache, bug.breeder, clustertest.StaleCache, "lag-configmaps-and-move-on-a", "ConfigMap cat-* exists, and should not"},
		{trustsOldParent, bug.keeper, clustertest.StaleCache, "old-parent", "ConfigMap pen-ant was deleted"},
		{cleansUpByName, bug.breeder, clustertest.StaleCache, "old-parent-terminating", "ConfigMap ant-* was deleted"},

		{prunesFromMemory, bug.keeper, clustertest.MissedEvents, "down", "ConfigMap pen-ant exists, and should not"},
		{needsEveryGeneration, bug.keeper, clustertest.MissedEvents, "merged-b", "ConfigMap pen-ant exists, and should not"},
		{remembersByName, bug.keeper, clustertest.MissedEvents, "merged-recreate", "ConfigMap pen-ant is missing"},

		{noOwner, bug.keeper, clustertest.Leaks, "delete", "ConfigMap pen-bee is left behind"},
		{keepsFinalizer, bug.breeder, clustertest.Leaks, "delete", "Pen pen never goes"},
		{prunesStrangers, bug.keeper, clustertest.Leaks, "strangers", "ConfigMap stranger was deleted, though it is a bystander"},
		{prunesSiblings, bug.keeper, clustertest.Leaks, "sibling", "ConfigMap sibling-ant was deleted, though it is a bystander"},
		{cleansUpAllNamespaces, bug.breeder, clustertest.Leaks, "namesake", "/ant-* was deleted, though it is a bystander"},
	} {
		t.Run(string(c.bug), func(t *testing.T) {
			t.Parallel()
			op := penOperator(func(mgr manager.Manager) error { return c.design(c.bug, mgr) })
			if c.bug == finalizerComesLast {
				op.Changes, c.want = nil, "ConfigMap ant-* exists, and should not" // it shows if the deletion comes next
			}
			rehearsed, err := clustertest.Rehearse(t.Context(), cluster, op)
			if err == nil {
				err = rehearsed.Try(t.Context(), c.check, c.trial)
			}
			if err == nil {
				t.Fatalf("%s/%s found nothing", c.check, c.trial)
			}
			wantAll(t, err.Error(), string(c.check)+", after the step", c.want)
		})
	}
}

func TestConformPassesTheTwins(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]func(manager.Manager) error{"keeper": none.keeper, "poller": none.poller, "breeder": none.breeder} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			op := penOperator(setup)
			op.Samples = 1
			if soak() {
				op.Samples = math.MaxInt
			}
			clustertest.Conform(t, cluster, op)
		})
	}
}
