package reconcilekit

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/fail"
	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/report"
)

// CopyableMetadata returns the labels and annotations of parent that are fit to copy to
// its children and their Pod templates. The maps are new, and never nil.
//
// It leaves out the keys by which a tool tracks, orders or keeps one object: this library's,
// KEP-3659's, and those of kubectl, Helm, Argo CD, Flux and the like. app.kubernetes.io/managed-by
// and app.kubernetes.io/instance are among them, so set your own.
func CopyableMetadata(parent client.Object) (labels, annotations map[string]string) {
	if object.IsNil(parent) {
		return copyable(nil), copyable(nil)
	}
	return copyable(parent.GetLabels()), copyable(parent.GetAnnotations())
}

func copyable(all map[string]string) map[string]string {
	fit := map[string]string{}
	for key, value := range all {
		if keys.Copyable(key) {
			fit[key] = value
		}
	}
	return fit
}

// copies points out a key that stops a desired object and that the parent has too. It changes no outcome.
type copies struct {
	scheme  *runtime.Scheme
	parent  client.Object
	desired []client.Object
}

func (c copies) explain(res *Result) {
	if res.err == nil && !res.has(report.Paused) || !c.parentHasAny() {
		return
	}
	byName := map[report.Ref][]client.Object{}
	for _, obj := range c.desired {
		if ref, _, err := object.Identify(obj, c.scheme); err == nil {
			ref.Namespace = "" // which Sync may have filled in
			byName[ref] = append(byName[ref], obj)
		}
	}
	hint := func(ref report.Ref, message string) string {
		ref.Namespace = ""
		for _, obj := range byName[ref] {
			if hint := keys.CopyHint(message, obj, c.parent); hint != "" {
				return hint
			}
		}
		return ""
	}
	for i := range res.Entries {
		if e := &res.Entries[i]; e.Action == report.Paused {
			e.Message = sentence(e.Message, hint(e.Ref, e.Message))
		}
	}
	for _, failure := range fail.Named(res.err) {
		if res.copied = hint(failure.Ref, failure.Error()); res.copied != "" {
			res.err = fmt.Errorf("%w; %s", res.err, res.copied)
			return
		}
	}
}

func (c copies) parentHasAny() bool {
	return !object.IsNil(c.parent) && slices.ContainsFunc([]map[string]string{c.parent.GetLabels(), c.parent.GetAnnotations()},
		func(all map[string]string) bool { return len(copyable(all)) < len(all) })
}
