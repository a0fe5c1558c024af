package kit_test

import (
	"errors"
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

// withBrokenAPI syncs a Gadget, and then hands its group to an aggregated API server that does not exist.
// The test is not parallel, since a broken API also stops the namespace controller.
func withBrokenAPI(t *testing.T) (c *kitrig.Case, gadget, api *rig.Object) {
	c = kitrig.NewSerial(t, unwatched)
	group := c.NS + ".example.com"
	c.Create(rig.CRD(group))
	gadget = rig.Gadget(group, "gadget")
	rig.Eventually(t, func() error { _, err := c.Sync(gadget); return err })

	api = rig.YAML(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.%s}}`, group)
	c.Patch(api, `{metadata: {labels: null}, spec: {insecureSkipTLSVerify: true, service: {namespace: %s, name: missing}}}`, c.NS)
	rig.Eventually(t, func() error {
		if err := c.Client.Get(t.Context(), client.ObjectKeyFromObject(c.Placed(gadget)), gadget.DeepCopy()); !apierrors.IsServiceUnavailable(err) {
			return fmt.Errorf("the API is not down yet: %w", err)
		}
		return nil
	})
	return c, gadget, api
}

func TestABrokenAPIAffectsOnlyItsOwnKinds(t *testing.T) {
	c, gadget, api := withBrokenAPI(t)
	group, config := gadget.GroupVersionKind().Group, rig.ConfigMap("config")

	bystander := kitrig.NewSerial(t)
	bystander.Converge(config)
	bystander.Finish()

	for range 2 {
		_, err := c.Sync(config)
		rig.WantError(t, err, "Gadget")
		if report.IsPermanent(err) {
			t.Errorf("%v is not worth a retry", err)
		}
		rig.WantText(t, c.Get(c.Parent).GetAnnotations()["reconcilekit.io/set"], "Gadget")
		c.Restart()
	}
	c.Patch(api, `spec: {insecureSkipTLSVerify: null, service: null}`)
	rig.Eventually(t, func() error { res, err := c.Sync(config); return errors.Join(err, kitrig.Done(res)) })
	c.Want(rig.Gone, gadget)
	c.Delete(rig.CRD(group))
	c.Delete(api) // else discovery goes on marking the group as stale
}

func TestAKindOfABrokenAPIStaysInTheRecordThoughNoCRDDefinesIt(t *testing.T) {
	c, gadget, api := withBrokenAPI(t)
	group, config := gadget.GroupVersionKind().Group, rig.ConfigMap("config")
	c.Delete(rig.CRD(group))
	rig.Eventually(t, func() error { return c.Are(rig.Gone, rig.CRD(group)) })

	c.Restart()
	_, err := c.Sync(config)
	rig.WantError(t, err, "Gadget")
	rig.WantText(t, c.Get(c.Parent).GetAnnotations()["reconcilekit.io/set"], "Gadget")
	c.Delete(api)
	rig.Eventually(t, func() error { res, err := c.Sync(config); return errors.Join(err, kitrig.Done(res)) })
}
