package kit_test

import (
	"errors"
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

// servedByWeb returns a webhook, its Service and its backend. The Service is
// headless and has no endpoints, so the API server has no address to call.
func servedByWeb(c *kitrig.Case, group, resource string) (hook, service, backend *rig.Object) {
	hook = ownWebhook(c, fmt.Sprintf(`{service: {namespace: %s, name: web}}`, c.NS), group, resource)
	return hook, c.Placed(rig.Set(rig.Service("web"), "spec.clusterIP", "None")), c.Placed(rig.Deployment("web"))
}

func TestAWebhookThatReviewsBindingsWaitsUntilItsBackendIsScheduled(t *testing.T) {
	for _, resource := range []string{"pods/*", "pods/binding"} {
		t.Run(resource, func(t *testing.T) {
			c := kitrig.New(t, unwatched)
			hook, service, backend := servedByWeb(c, "", resource)
			pass(t, c.Syncing(service, backend, hook))
			c.PatchStatus(backend, `status: {observedGeneration: 1, replicas: 2}`)
			res := pass(t, c.Syncing(service, backend, hook))
			rig.WantText(t, entry(t, res, report.Pending, hook).Message, "/web has a ready Pod")
			c.Want(rig.Gone, hook)

			c.PatchStatus(backend, `status: {readyReplicas: 1}`)
			entry(t, pass(t, c.Syncing(service, backend, hook)), report.Created, hook)
		})
	}
}

func TestWavesAloneWritesAWebhookWhoseBackendIsInALaterWave(t *testing.T) {
	c := kitrig.New(t, unwatched)
	hook, service, backend := servedByWeb(c, "", "pods")
	desired := kitrig.Objects(hook, service, rig.With(backend, "wave=1"))
	res, err := applyAlone(c.Hands, nil, desired...)
	rig.Must(t, err)
	rig.WantText(t, entry(t, res, report.Pending, hook).Message, "/web has a Pod")
	c.Want(rig.Gone, hook)

	c.MarkReady(backend)
	for _, action := range []report.Action{report.Created, report.Unchanged} {
		res, err = applyAlone(c.Hands, nil, desired...)
		rig.Must(t, err)
		entry(t, res, action, hook)
		rig.Equal(t, "done", res.Entries.Done(), true)
	}
}

func TestTheWaitForAWebhookNamesTheWorkloadBehindItsService(t *testing.T) {
	c := kitrig.New(t, unwatched)
	hook, service, backend := servedByWeb(c, "test.reconcilekit.io", "widgets")
	other := rig.Set(rig.Set(rig.Deployment("other"), "spec.selector.matchLabels.app", "other"), "spec.template.metadata.labels.app", "other")
	widget := rig.Widget("widget")
	pass(t, c.Syncing(other, service, backend, hook))
	rig.Eventually(t, func() error {
		if c.Client.Create(t.Context(), c.Placed(widget), client.DryRunAll) == nil {
			return errors.New("the webhook is not in force yet")
		}
		return nil
	})
	all := c.Syncing(other, service, backend, hook, widget)
	rig.WantText(t, entry(t, pass(t, all), report.Pending, widget).Message, "/web is not ready")
	c.MarkReady(backend)
	rig.WantText(t, entry(t, pass(t, all), report.Pending, widget).Message, "/other is not ready")
}
