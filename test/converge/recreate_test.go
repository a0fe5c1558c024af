package converge_test

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func wantRefused(c *kitrig.Case, before, desired *rig.Object, parts ...string) {
	c.T.Helper()
	_, err := c.Sync(desired)
	rig.WantError(c.T, err, parts...)
	wantSame(c, before)
}

func TestAServiceIsRecreatedOnThePortsThatItHolds(t *testing.T) {
	c := newCase(t, recreate)
	// The server hands out the lowest ports last.
	balancer := func(class, ports string) *rig.Object {
		return service(`type: LoadBalancer, loadBalancerClass: example.com/%s, externalTrafficPolicy: Local, healthCheckNodePort: 30003, ports: [%s]`, class, ports)
	}
	const held = `{name: tcp, port: 53, nodePort: 30001}, {name: udp, port: 53, protocol: UDP, nodePort: 30001}`
	c.Create(rig.Set(service(`type: NodePort, ports: [{port: 80, nodePort: 30002}]`), "metadata.name", "third"))
	c.Converge(balancer("a", held))
	before := c.Get(service(""))

	wantRefused(c, before, balancer("b", held+`, {name: x, port: 80, nodePort: 30002}`), "30002", "already allocated")
	wantRefused(c, before, balancer("b", held+`, {name: x, port: 80, nodePort: 30001}`), "30001")
	wantRefused(c, before, balancer("b", held+`, {name: x, port: 80, nodePort: 30003}`), "30003")
	wantRefused(c, before, balancer("b", held+`, {name: NOT_VALID, port: 80}`), "NOT_VALID")

	c.Converge(balancer("b", held))
	wantSpec(c, before, map[string]string{".loadBalancerClass": "example.com/b", ".ports[53].nodePort": "30001", ".healthCheckNodePort": "30003"})
}

// setQuota stands in for the quota controller, and waits until admission refuses probe with that text.
func setQuota(c *kitrig.Case, hard, used string, probe *rig.Object, text string) {
	c.T.Helper()
	quota := rig.YAML(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}, spec: {hard: %s}}`, hard)
	if c.Find(quota) == nil {
		c.Create(quota)
	}
	c.PatchStatus(quota, `status: {hard: %s, used: %s}`, hard, used)
	rig.Eventually(c.T, func() error {
		err := c.Client.Create(c.T.Context(), c.Placed(probe), client.DryRunAll)
		if !apierrors.IsForbidden(err) || !strings.HasSuffix(err.Error(), text) {
			return apierrors.NewBadRequest("the quota is not in force yet")
		}
		return nil
	})
}

func TestAFullQuotaIsExcusedOnlyForAReplacementThatAsksForNoMore(t *testing.T) {
	sealed := rig.Set(rig.ConfigMap("sealed"), "immutable", true)
	balancer := func(class, more string) *rig.Object {
		return service(`type: LoadBalancer, loadBalancerClass: example.com/%s, ports: [{name: a, port: 80}, %s]`, class, more)
	}
	pod := func(arg, cpu string) *rig.Object {
		return rig.YAML(`{apiVersion: v1, kind: Pod, metadata: {name: pod}, spec: {containers: [{name: app, image: web, args: [%s], resources: {requests: {cpu: %s}}}]}}`, arg, cpu)
	}
	for resource, tc := range map[string]struct{ old, same, more *rig.Object }{
		"count/configmaps":   {sealed, rig.Set(sealed, "data.key", "new"), nil},
		"services.nodeports": {balancer("a", ""), balancer("b", ""), balancer("b", `{name: b, port: 81}`)},
		"requests.cpu":       {pod("a", "1"), pod("b", "500m"), pod("b", "1500m")},
	} {
		t.Run(resource, func(t *testing.T) {
			c := newCase(t, recreate)
			c.Converge(tc.old)
			before, one := c.Get(tc.old), "{"+resource+`: "1"}`

			setQuota(c, "{"+resource+`: "0"}`, one, tc.old, "limited: "+resource+"=0")
			wantRefused(c, before, tc.same, "exceeded quota")

			setQuota(c, one, one, tc.old, "limited: "+resource+"=1")
			if tc.more != nil {
				wantRefused(c, before, tc.more, "exceeded quota")
			}
			c.Inject(func(req clustertest.Request, _ func() error) error {
				if req.Verb == "delete" {
					c.PatchStatus(rig.YAML(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}}`), `status: {used: {%s: "0"}}`, resource)
				}
				return nil
			})
			// Admission may take a moment to learn that there is room.
			rig.Eventually(t, func() error { _, err := c.Sync(tc.same); return err })
			if live := c.Find(before); live != nil && live.GetUID() == before.GetUID() && live.GetDeletionTimestamp() == nil {
				t.Fatal("it was not recreated")
			}
		})
	}
}

func TestAnImmutableChangeIsRecognizedInAFewDryRuns(t *testing.T) {
	c := newCase(t)
	c.Converge(rolling)
	c.Recorder.Reset()
	_, err := c.Sync(rig.Set(rig.Set(rolling, "spec.selector.matchLabels.app", "new"), "spec.template.metadata.labels.app", "new"))
	rig.WantError(t, err, "spec.selector", "field is immutable", "reconcilekit.io/recreate")
	// The dry run under another name shows that no webhook would give a replacement the live selector.
	wantSent(c, "apply 422, patch? 422, patch? 422, apply? 201, create? 409")
}
