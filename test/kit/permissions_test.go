package kit_test

import (
	"testing"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func TestANamespacedRoleIsEnoughAndAMissingRightIsNamed(t *testing.T) {
	c := kitrig.New(t, confined)
	c.Options.Apply.OwnerRefs = true
	config, secret := rig.ConfigMap("config"), rig.Secret("secret")
	c.Converge(config, secret)
	wantIdle(t, c, config, secret)
	c.Patch(config, `data: {key: edited}`)
	c.Until(c.Syncing(config, secret), field(c, config, "data.key", "value"))

	grant(c, "get, watch, create, patch, delete")
	_, err := c.Sync(config)
	rig.WantError(t, err, `cannot list resource "secrets"`)
	grant(c, "get, list, create, patch, delete")
	c.Restart()
	_, err = c.Sync(config, secret)
	rig.WantError(t, err, `cannot watch resource "secrets"`)
	c.Finish()
	c.Want(rig.Gone, config, secret)
}
