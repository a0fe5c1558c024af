package search

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// tend does what the kubelets, the storage driver and the Stores' controller would, for the objects as last seen.
// It reports whether there was anything to do. The workload controllers are the real ones.
func (h *history) tend() (busy bool) {
	set := func(obj *object, format string, args ...any) {
		busy = true
		args = append([]any{obj.GetResourceVersion()}, args...)
		err := h.client.Status().Patch(h.ctx, obj.DeepCopy(), mergePatch(`{metadata: {resourceVersion: %q}, status: `+format+`}`, args...))
		if !apierrors.IsConflict(err) {
			must(client.IgnoreNotFound(err))
		}
	}
	for _, pod := range h.pods {
		ends, works := rig.Field(pod, "spec.restartPolicy") == "Never", valueOf(pod) != broken
		switch {
		case rig.Field(pod, "status.phase") != "Pending":
		case ends && works:
			set(pod, `{phase: Succeeded}`)
		case ends:
			set(pod, `{phase: Failed}`)
		case works:
			set(pod, `{phase: Running, conditions: [{type: Ready, status: "True", lastTransitionTime: "2020-01-01T00:00:00Z"}]}`)
		}
	}
	for name, t := range h.things {
		obj := t.live
		request := rig.Field(obj, "spec.resources.requests.storage")
		switch {
		case request != nil && request != rig.Field(obj, "status.capacity.storage"):
			set(obj, `{phase: Bound, capacity: {storage: %s}}`, request)
		case obj.GetKind() == "Store" && number(obj, "status.observedGeneration") != obj.GetGeneration():
			set(obj, `{observedGeneration: %d, conditions: [{type: Ready, status: "True"}]}`, obj.GetGeneration())
			h.wasReady[name+"="+valueOf(obj)] = true
		}
	}
	return busy
}

// rolledOut reports whether a workload's controller has nothing left to do.
func (h *history) rolledOut(workload *object) bool {
	replicas, pods := number(workload, "spec.replicas"), int64(0)
	for _, pod := range h.pods {
		if isPodOf(pod, workload.GetName()) {
			pods++
		}
	}
	due := replicas - number(workload, "spec.updateStrategy.rollingUpdate.partition")
	if rig.Field(workload, "spec.updateStrategy.type") == "OnDelete" {
		due = 0
	}
	return number(workload, "status.observedGeneration") == workload.GetGeneration() && pods == replicas &&
		number(workload, "status.readyReplicas") == replicas && number(workload, "status.updatedReplicas") >= due
}
