package kit_test

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

func TestTokenSecretsFollowTheirAccounts(t *testing.T) {
	t.Parallel()
	plane, err := clustertest.Start(t.Context(), clustertest.Options{Controllers: []string{"serviceaccount-token-controller"}})
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, plane.Stop()) })
	c := kitrig.NewSerial(t, unwatched, func(c *kitrig.Case) {
		c.Hands = &rig.Hands{T: t, Cluster: plane, Client: plane.Client(), NS: "default"}
		c.REST, c.Parent = plane.Config(), rig.ConfigMap("parent")
	})
	var tokens, accounts []*rig.Object
	for i := range 20 {
		name := fmt.Sprint("account-", i)
		accounts = append(accounts, rig.YAML(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s}}`, name))
		tokens = append(tokens, rig.YAML(`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
  metadata: {name: %s, annotations: {kubernetes.io/service-account.name: %[1]s}}}`, name))
	}
	rig.Must(t, kitrig.Done(pass(t, c.Syncing(slices.Concat(tokens, accounts)...))))
	for _, token := range tokens {
		rig.Eventually(t, func() error {
			if rig.Field(c.Get(token), "data.token") == nil {
				return errors.New("the token controller has not filled it in")
			}
			return nil
		})
	}
}

func TestBindingsFollowTheirRolesWithoutThePermissionToBind(t *testing.T) {
	c := kitrig.New(t, unwatched, confined)
	c.Create(rig.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: granter},
  rules: [{apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, list, create, patch, delete]}]}`))
	binding := func(name, user string) *rig.Object {
		return rig.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]s}, subjects: [{kind: User, name: %s}]}`, name, user)
	}
	c.Create(binding("granter", c.NS))
	var desired []*rig.Object
	for i := range 4 {
		name := fmt.Sprint("reader-", i)
		desired = append(desired, binding(name, "somebody"), rig.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %s},
  rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]}`, name))
	}
	rig.Eventually(t, func() error { // until the authorizer knows of the granter
		res, err := c.Kit.Preview(t.Context(), c.Get(c.Parent), kitrig.Objects(desired...), c.Options)
		if err == nil {
			rig.WantText(t, entry(t, res, report.Created, desired[0]).Message, "not validated", "Role.rbac")
		}
		return err
	})
	rig.Must(t, kitrig.Done(pass(t, c.Syncing(desired...))))

	c.Restart() // so that only the members' metadata gives the order
	c.Finish()
	var deleted []string
	for _, r := range c.Recorder.Writes() {
		if r.Verb == "delete" {
			deleted = append(deleted, r.Resource)
		}
	}
	wantNames(t, slices.Compact(deleted), "rolebindings", "roles")
}

func TestASharedCRDThatIsServedInMidPassIsWaitedFor(t *testing.T) {
	c := kitrig.New(t, unwatched)
	group := c.NS + ".example.com"
	gadget, crd := rig.Gadget(group, "gadget"), rig.CRD(group, "ownership=shared")
	c.Converge(gadget, crd)
	c.Restart()
	var asked atomic.Bool
	c.Inject(func(req clustertest.Request, _ func() error) error {
		if req.Verb == "discover" && !asked.Swap(true) {
			return apierrors.NewNotFound(schema.GroupResource{}, "")
		}
		return nil
	})
	entry(t, pass(t, c.Syncing(gadget, crd)), report.Pending, gadget)
	c.Converge(gadget, crd)
}
