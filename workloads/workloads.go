// Package workloads does three things that Kubernetes leaves to the operator of
// a Deployment, StatefulSet or DaemonSet. Each works alone, however the workload is applied.
//
//   - [Restarter] rolls it when a ConfigMap or Secret that it uses changes.
//   - [Grower] expands a StatefulSet's volumes while its Pods go on running.
//   - [Explain] says why it is not ready.
//
// With a Kit, prefer its options RestartOnChange and GrowVolumes, which put the first two in the right order.
//
// The usual mistake is to pass the manager's client, which would start to cache
// every Secret, Pod or PersistentVolumeClaim. Use a client from client.New.
package workloads

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/fields"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// soon is the delay before another look at what is about to change by itself.
const soon = 250 * time.Millisecond

func unchanged(ref report.Ref) report.Entry { return report.Entry{Ref: ref, Action: report.Unchanged} }

func pending(ref report.Ref, message string, retry time.Duration) report.Entry {
	return report.Entry{Ref: ref, Action: report.Pending, Waiting: true, Message: message, RetryAfter: retry}
}

// overtaken is the outcome for a workload that is no longer the one that the caller has seen.
func overtaken(ref report.Ref) report.Entry {
	return pending(ref, "it has changed, and is looked at again", soon)
}

// outcome returns a failure both in the entry and as the error, since callers may check either.
func outcome(ref report.Ref, entry report.Entry, err error) (report.Entry, error) {
	if err != nil {
		entry = fail.Entry(ref, err)
	}
	return entry, entry.Err
}

// asUnstructured does not copy an object that is unstructured already.
func asUnstructured(obj client.Object, scheme *runtime.Scheme) (report.Ref, *unstructured.Unstructured, error) {
	ref, gvk, err := object.Identify(obj, scheme)
	u, ok := obj.(*unstructured.Unstructured)
	if ok || err != nil {
		return ref, u, err
	}
	u = &unstructured.Unstructured{}
	u.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	u.SetGroupVersionKind(gvk)
	return ref, u, err
}

// decode fills into from the map at a path, if there is one.
func decode(u *unstructured.Unstructured, into any, path ...string) error {
	field, _, _ := unstructured.NestedFieldNoCopy(u.Object, path...)
	content, _ := field.(map[string]any)
	return runtime.DefaultUnstructuredConverter.FromUnstructured(content, into)
}

func podTemplate(workload *unstructured.Unstructured) (*corev1.PodTemplateSpec, error) {
	template := &corev1.PodTemplateSpec{}
	return template, decode(workload, template, "spec", "template")
}

// diff has nothing to mask, as a workload is no Secret.
func diff(before, after map[string]any) []string {
	return fields.Diff(before, after, func(string) bool { return false })
}
