package waves

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// Checks are the caller's readiness checks, by kind. A check says "done" or
// "not yet"; an error means that the object has failed, or that it could not tell.
type Checks map[schema.GroupKind]func(ctx context.Context, live *unstructured.Unstructured) (report.Status, error)

// Ready judges a live object with the check for its kind. Other kinds, and all
// kinds on a nil Checks, get kstatus with these corrections:
//
//   - A Job must have completed, and a failed Job or Pod is an error.
//   - A Pod that should run for ever is not ready once it has stopped.
//   - A StatefulSet's Pods must have been ready for its minReadySeconds.
//   - A paused Deployment is ready if it has nothing left to roll out.
//   - A ReplicationController is judged as a ReplicaSet is.
//   - A CRD must be Established, and an APIService Available.
//   - An OnDelete StatefulSet or DaemonSet needs its Pods ready, of whatever template.
//   - A claim that nothing has begun to bind is ready, as it may wait for its first
//     consumer. [Checks.WithStorageClasses] finds out whether it does.
//   - A Ready condition counts, and so does the generation that it observed.
//   - So do the Gateway API's Accepted and Programmed, and a route's parents.
//   - An observedGeneration may be a string. One that is no number is passed over.
//
// A custom resource with no status is ready. For its first 10 seconds that is only
// provisional, as its controller may not have seen it yet.
func (c Checks) Ready(ctx context.Context, live *unstructured.Unstructured) (report.Status, error) {
	ref, gvk, err := object.Identify(live, nil)
	if err != nil {
		return report.Status{}, err
	}
	if live.GetDeletionTimestamp() != nil {
		return waiting("%s", object.Terminating(ref, live).Message), nil
	}
	if check := c[gvk.GroupKind()]; check != nil {
		status, err := check(ctx, live)
		return status, fail.On(ref, err)
	}
	return judge(gvk.GroupKind(), live)
}

// judge applies the built-in rules.
func judge(gk schema.GroupKind, live *unstructured.Unstructured) (report.Status, error) {
	status, err := builtIn(gk, live)
	if err != nil {
		ref := report.Ref{Group: gk.Group, Kind: gk.Kind, Namespace: live.GetNamespace(), Name: live.GetName()}
		return status, fail.Permanent(ref, "%s", object.Clip(err.Error(), maxMessage))
	}
	status.Message = object.Clip(status.Message, maxMessage)
	if fields, _ := live.Object["status"].(map[string]any); status.Done && len(fields) == 0 && !object.IsBuiltIn(gk.Group) {
		status.Provisional = firstStatus - min(max(time.Since(live.GetCreationTimestamp().Time), 0), firstStatus)
	}
	return status, nil
}

// firstStatus is how long a controller is given to write a new object's status.
const firstStatus = 10 * time.Second

// maxMessage bounds what an object's status can put in memory and in conditions.
const maxMessage = 256

var ready = report.Status{Done: true}

func waiting(format string, args ...any) report.Status {
	return report.Status{Message: fmt.Sprintf(format, args...)}
}

func builtIn(gk schema.GroupKind, live *unstructured.Unstructured) (report.Status, error) {
	switch gk {
	case object.Job:
		if c := conditionOf(live, "Failed"); c.status == "True" {
			return report.Status{}, fmt.Errorf("the Job failed: %s", c)
		}
		if conditionOf(live, "Complete").status == "True" {
			return ready, nil
		}
		if flag(live, "spec", "suspend") {
			return waiting("the Job has not completed: it is suspended"), nil
		}
		return waiting("the Job has not completed"), nil
	case object.Deployment:
		return deployment(live)
	case object.StatefulSet:
		return statefulSet(live)
	case object.DaemonSet:
		if isOnDelete(live) {
			return counted(live, count(live, "desiredNumberScheduled"), "numberAvailable"), nil
		}
	case replicationController:
		return allAvailable(live), nil
	case object.CRD:
		if c := conditionOf(live, "NamesAccepted"); c.status == "False" {
			return report.Status{}, fmt.Errorf("its names are not accepted: %s", c)
		}
		return requireCondition(live, "Established"), nil
	case object.APIService:
		return requireCondition(live, "Available"), nil
	case object.Pod:
		if text(live, "status", "phase") == "Failed" {
			cause := condition{reason: text(live, "status", "reason"), message: text(live, "status", "message")}
			return report.Status{}, fmt.Errorf("the Pod failed: %s", cause)
		}
		// The kubelet leaves a Pod so if its containers exit with 0 while their node shuts down.
		if text(live, "status", "phase") == "Succeeded" && text(live, "spec", "restartPolicy") == "Always" {
			return waiting("the Pod has stopped, and does not start again until it is deleted"), nil
		}
	case object.PVC:
		if awaitsConsumer(live) {
			return ready, nil
		}
	}
	if isGatewayAPI(gk.Group) {
		if status := gatewayAPI(live); !status.Done {
			return status, nil
		}
	}
	return generic(gk, live)
}

func generic(gk schema.GroupKind, live *unstructured.Unstructured) (report.Status, error) {
	if c := conditionOf(live, "Ready"); !object.IsBuiltIn(gk.Group) && c.isBehind(live) {
		return waiting("its Ready condition is from generation %d, not %d", c.generation, live.GetGeneration()), nil
	}
	result, err := compute(withPlainGeneration(live))
	switch {
	case err != nil:
		return report.Status{}, fmt.Errorf("its status cannot be read, so its kind needs a check of its own: %w", err)
	case result.Status == kstatus.FailedStatus:
		return report.Status{}, fmt.Errorf("it has failed: %s", result.Message)
	case result.Status != kstatus.CurrentStatus && result.Message == "":
		return waiting("it is not ready"), nil
	case result.Status != kstatus.CurrentStatus:
		return waiting("%s", result.Message), nil
	}
	if _, seen := number(live, "status", "observedGeneration"); !seen && gk.Group == "apps" && object.IsWorkload(gk) {
		return waiting("its controller has not seen it yet"), nil // kstatus passes a new workload with 0 replicas
	}
	return ready, nil
}

// compute turns a panic into an error, since kstatus does not check its type assertions.
func compute(live *unstructured.Unstructured) (result *kstatus.Result, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return kstatus.Compute(live)
}

func requireCondition(live *unstructured.Unstructured, conditionType string) report.Status {
	c := conditionOf(live, conditionType)
	switch {
	case c.status == "True":
		return ready
	case c.status == "":
		return waiting("it is not %s yet", conditionType)
	}
	return waiting("it is not %s: %s", conditionType, c)
}

type condition struct {
	status, reason, message string
	generation              int64
}

func (c condition) String() string {
	if c.message == "" || c.reason == "" {
		return c.reason + c.message
	}
	return c.reason + ": " + c.message
}

// isBehind reports whether c says that it is about an earlier generation of live.
func (c condition) isBehind(live *unstructured.Unstructured) bool {
	return c.generation > 0 && c.generation < live.GetGeneration()
}

func conditionOf(live *unstructured.Unstructured, conditionType string) condition {
	return conditionIn(items(live, "status", "conditions"), conditionType)
}

func conditionIn(all []*unstructured.Unstructured, conditionType string) condition {
	for _, c := range all {
		if text(c, "type") == conditionType {
			generation, _ := generationAt(c, "observedGeneration")
			return condition{text(c, "status"), text(c, "reason"), text(c, "message"), generation}
		}
	}
	return condition{}
}

// maxGenerationDigits tells a generation from a hash that happens to have no letter.
const maxGenerationDigits = 7

// generationAt also reads a generation that a controller writes as a string. It is false for a hash.
func generationAt(u *unstructured.Unstructured, path ...string) (int64, bool) {
	if s := text(u, path...); s != "" {
		n, err := strconv.ParseInt(s, 10, 64)
		if err != nil || len(s) > maxGenerationDigits {
			return 0, false
		}
		return n, true
	}
	return number(u, path...)
}

// withPlainGeneration returns live with an observedGeneration that is a number or absent, as kstatus needs it.
func withPlainGeneration(live *unstructured.Unstructured) *unstructured.Unstructured {
	const field = "observedGeneration"
	status, _ := live.Object["status"].(map[string]any)
	value, present := status[field]
	if _, plain := value.(int64); plain || !present {
		return live
	}
	status = maps.Clone(status)
	delete(status, field)
	if n, ok := generationAt(live, "status", field); ok {
		status[field] = n
	}
	content := maps.Clone(live.Object)
	content["status"] = status
	return &unstructured.Unstructured{Object: content}
}

// items returns the maps in the list at path.
func items(u *unstructured.Unstructured, path ...string) []*unstructured.Unstructured {
	field, _, _ := unstructured.NestedFieldNoCopy(u.Object, path...)
	list, _ := field.([]any)
	var all []*unstructured.Unstructured
	for _, item := range list {
		if m, ok := item.(map[string]any); ok {
			all = append(all, &unstructured.Unstructured{Object: m})
		}
	}
	return all
}

func flag(u *unstructured.Unstructured, path ...string) bool {
	b, _, _ := unstructured.NestedBool(u.Object, path...)
	return b
}

func text(u *unstructured.Unstructured, path ...string) string {
	s, _, _ := unstructured.NestedString(u.Object, path...)
	return s
}

func number(u *unstructured.Unstructured, path ...string) (int64, bool) {
	n, ok, _ := unstructured.NestedInt64(u.Object, path...)
	return n, ok
}
