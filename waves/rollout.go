package waves

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file judges the workloads for which kstatus alone gives a wrong answer.

var replicationController = schema.GroupKind{Kind: "ReplicationController"}

func deployment(live *unstructured.Unstructured) (report.Status, error) {
	status, err := generic(object.Deployment, live)
	if err != nil || status.Done || !flag(live, "spec", "paused") {
		return status, err
	}
	// A pause overwrites the condition by which kstatus knows a finished rollout, so only the counts tell.
	if allAvailable(live).Done && count(live, "updatedReplicas") >= replicas(live) {
		return ready, nil
	}
	return waiting("its rollout is paused: %s", status.Message), nil
}

func statefulSet(live *unstructured.Unstructured) (status report.Status, err error) {
	if isOnDelete(live) {
		status = exactly(live, "readyReplicas")
	} else {
		status, err = generic(object.StatefulSet, live)
	}
	delay, _ := number(live, "spec", "minReadySeconds")
	if available := count(live, "availableReplicas"); status.Done && delay > 0 && available < replicas(live) {
		return waiting("Available: %d/%d", available, replicas(live)), nil
	}
	return status, err
}

func allAvailable(live *unstructured.Unstructured) report.Status {
	return exactly(live, "availableReplicas")
}

// exactly also waits for a scale-down, as a Pod that is about to go may be counted in the place of one that is not ready.
func exactly(live *unstructured.Unstructured, field string) report.Status {
	status := counted(live, replicas(live), field)
	if extra := count(live, "replicas") - replicas(live); status.Done && extra > 0 {
		return waiting("Pending termination: %d", extra)
	}
	return status
}

// counted waits until that field of an up-to-date status has reached want.
func counted(live *unstructured.Unstructured, want int64, field string) report.Status {
	if count(live, "observedGeneration") < live.GetGeneration() {
		return waiting("its controller has not seen generation %d yet", live.GetGeneration())
	}
	if have := count(live, field); have < want {
		return waiting("Ready: %d/%d", have, want)
	}
	return ready
}

func isOnDelete(live *unstructured.Unstructured) bool {
	return text(live, "spec", "updateStrategy", "type") == "OnDelete"
}

func replicas(live *unstructured.Unstructured) int64 {
	if n, set := number(live, "spec", "replicas"); set {
		return n
	}
	return 1
}

// count reads a field of the status, which leaves out a zero.
func count(live *unstructured.Unstructured, field string) int64 {
	n, _ := number(live, "status", field)
	return n
}
