package prune

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconcilekit/reconcilekit/internal/keys"
	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/podtemplate"
	"github.com/reconcilekit/reconcilekit/report"
)

// This file guards the Pods that go on running when their workload changes or is recreated.

// rolloutPoll is for a controller that does not watch the status of its workloads.
const rolloutPoll = 10 * time.Second

// partialRollouts returns the desired workloads with a partition or OnDelete, or that are not updated. A person may have set
// that on the live object alone, which shows if the caller has listed whole objects. With doubt, it returns all that roll.
func (w wanted) partialRollouts(live []child, doubt bool) func() []child {
	var candidates []child
	for _, all := range [][]child{w.all, live} {
		for _, c := range all {
			if object.IsWorkload(c.gvk.GroupKind()) && w.has(c.ref) {
				candidates = append(candidates, c)
			}
		}
	}
	return sync.OnceValue(func() []child {
		return slices.DeleteFunc(candidates, func(c child) bool {
			if doubt && podtemplate.Rolls(c.gvk.GroupKind()) {
				return false
			}
			content, _ := object.Content(c.obj)
			return isUpdated(c) && !podtemplate.SparesPods(c.gvk.GroupKind(), content)
		})
	})
}

func isUpdated(c child) bool { return object.Annotation(c.obj, keys.Update) != "false" }

// judgeOldPods keeps c while Pods of an earlier template may need it in order to start again, and otherwise
// returns the zero entry. It also keeps c if the live template names it and the desired one does not,
// because the current Pods are about to become such old Pods.
func (p *pass) judgeOldPods(ctx context.Context, c child) (report.Entry, error) {
	if p.Teardown || p.replacing || !podtemplate.CanNeed(c.gvk.GroupKind()) {
		return report.Entry{}, nil
	}
	for _, user := range p.partialRollouts() {
		if user.ref.Namespace != "" && user.ref.Namespace != c.ref.Namespace {
			continue
		}
		user.ref.Namespace = c.ref.Namespace
		live := p.liveWorkloads[user.ref]
		if live == nil {
			var err error
			// Read it from the server: Live may have been listed before the apply.
			live, err = p.read(ctx, user.gvk, user.ref.Namespace, user.ref.Name)
			if err != nil && !apierrors.IsNotFound(err) {
				return report.Entry{}, fmt.Errorf("finding out whether %s has old Pods: %w", user.ref, err)
			}
			p.liveWorkloads[user.ref] = live
		}
		if podtemplate.HasOldPods(user.gvk.GroupKind(), live.Object) || p.leavesPodsNeeding(user, live, c.ref) {
			return podtemplate.InUse(c.ref, user.ref), nil
		}
		if p.doubtsRollouts && podtemplate.InRollout(live.Object) {
			entry := podtemplate.InUse(c.ref, user.ref)
			entry.RetryAfter = rolloutPoll
			return entry, nil
		}
	}
	return report.Entry{}, nil
}

// leavesPodsNeeding reports whether a workload's live Pod template names the object, unless the caller has dropped it knowingly.
func (p *pass) leavesPodsNeeding(workload child, live *unstructured.Unstructured, needed report.Ref) bool {
	gk := workload.gvk.GroupKind()
	isMeant := isUpdated(workload) && podtemplate.NeedsOf(gk, p.wanted.content(workload.ref)).Has(needed)
	return podtemplate.NeedsOf(gk, live.Object).Has(needed) && !isMeant
}

// strandsPods reports whether c's Pods would be left running with no workload that selects them.
func (p *pass) strandsPods(c child) bool {
	if !object.IsWorkload(c.gvk.GroupKind()) || p.propagation(c) != metav1.DeletePropagationOrphan {
		return false
	}
	live, _ := object.Content(c.obj)
	return podtemplate.Strands(live, p.wanted.content(c.ref))
}

// content returns the desired object of that name, or nil.
func (w wanted) content(ref report.Ref) map[string]any {
	i := slices.IndexFunc(w.all, func(c child) bool { return c.ref == ref || c.ref == nameOf(ref) })
	if i < 0 {
		return nil
	}
	content, _ := object.Content(w.all[i].obj)
	return content
}
