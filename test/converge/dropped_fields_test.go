package converge_test

import (
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/clustertest"
	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

func TestADroppedAccountLeavesTheTemplateBeforeItIsPruned(t *testing.T) {
	c := kitrig.New(t)
	c.Options.Order.NoWait = true
	account := rig.YAML(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: old}}`)
	c.Converge(account, deployment("", "serviceAccountName: old,", ""))

	// Where the account stays, a change is still one request.
	c.Recorder.Reset()
	c.Converge(account, deployment("", "serviceAccountName: old,", "args: [a],"))
	if got := fmt.Sprint(c.Recorder.Requests()); got != fmt.Sprintf("[get apps.test.reconcilekit.io %s/parent (200) apply deployments.apps %[1]s/web (200)]", c.NS) {
		t.Errorf("got %s", got)
	}
	before := c.Get(rolling)
	rig.WantText(t, fmt.Sprint(preview(c, rolling).Diff), `- spec.template.spec.serviceAccountName: "old"`)

	c.Inject(func(req clustertest.Request, _ func() error) error {
		if req.Verb == "patch" && req.IsWrite() && req.Name == "web" {
			return apierrors.NewServiceUnavailable("said the test")
		}
		return nil
	})
	_, err := c.Sync(rolling)
	rig.WantError(t, err, "said the test")
	c.Want(rig.Intact, account)

	c.Inject(nil)
	c.Restart()
	c.Converge(rolling)
	wantSpec(c, rolling, map[string]string{".template.spec.serviceAccountName": "", ".template.spec.serviceAccount": "", app + ".args": ""})
	c.Want(rig.Gone, account)
	wantSame(c, before)
	wantAtRest(c, rolling)
}

func TestBothNamesOfTheAccountFollowTheDesiredObject(t *testing.T) {
	for name, tc := range map[string]struct{ from, edit, to, want string }{
		"emptied":                 {"serviceAccountName: a,", "", `serviceAccountName: "",`, ""},
		"the old name is dropped": {"serviceAccount: a,", "", "", ""},
		"the old name changes":    {"serviceAccount: a,", "", "serviceAccount: b,", "b"},
		"once edited by hand":     {"serviceAccountName: a,", "x", "", ""},
		"never ours":              {"", "x", "hostname: h,", "x"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCase(t)
			from, to := deployment("", tc.from, ""), deployment("", tc.to, "")
			c.Converge(from)
			if tc.edit != "" {
				c.Patch(from, `spec: {template: {spec: {serviceAccountName: %s}}}`, tc.edit)
				c.Converge(from)
			}
			sync(c, to)
			wantSpec(c, to, map[string]string{".template.spec.serviceAccountName": tc.want, ".template.spec.serviceAccount": tc.want})
			wantAtRest(c, to)
		})
	}
}

func TestThePullPolicyFollowsTheImageUnlessItIsSomebodysChoice(t *testing.T) {
	image := func(kind, name string) *rig.Object {
		spec := rig.YAML(`containers: [{name: app, image: %q}]`, name).Object
		if kind == "Pod" {
			return rig.Set(rig.YAML(`{apiVersion: v1, kind: Pod, metadata: {name: web}}`), "spec", spec)
		}
		return rig.Set(rolling, podSpec, spec)
	}
	c := kitrig.New(t, recreate)
	c.Options.Order.NoWait = true
	for _, step := range [][2]string{{"host:1/web", "Always"}, {"host:1/web:1", "IfNotPresent"}, {"web:latest", "Always"}, {"web@sha256:" + strings.Repeat("0", 64), "IfNotPresent"}} {
		c.Converge(image("Deployment", step[0]))
		wantSpec(c, rolling, map[string]string{app + ".imagePullPolicy": step[1]})
	}
	c.Options.Apply.IgnoreFields = map[schema.GroupKind][]string{{Group: "apps", Kind: "Deployment"}: {podSpec + ".containers[*].imagePullPolicy"}}
	c.Converge(image("Deployment", "web"))
	wantSpec(c, rolling, map[string]string{app + ".imagePullPolicy": "IfNotPresent"})

	c.Options.Apply.IgnoreFields = nil
	jsonPatch(c, rolling, `[{op: add, path: `+appPath+`/imagePullPolicy, value: Never}]`)
	c.Converge(image("Deployment", "web:2"), image("Pod", "web"))
	wantSpec(c, rolling, map[string]string{app + ".imagePullPolicy": "Never"})

	pod := c.Get(image("Pod", ""))
	c.Converge(image("Deployment", "web:2"), image("Pod", "web:2"))
	wantSame(c, pod)
}

var headless, addressed = service(`clusterIP: None, ` + httpPort), service(httpPort)

func TestToDropClusterIPNoneIsAnImmutableChange(t *testing.T) {
	c := kitrig.New(t)
	c.Converge(headless)
	before := c.Get(headless)
	for range 2 {
		wantRefused(c, before, addressed, "/web", "spec.clusterIP", "immutable", "reconcilekit.io/recreate")
	}
	c.Options.Recreate = true
	external := service(`type: ExternalName, externalName: example.com`)
	c.Converge(external)
	c.Converge(headless)
	wantSame(c, before)

	c.Converge(addressed)
	if live := c.Get(addressed); live.GetUID() == before.GetUID() || rig.Field(live, "spec.clusterIP") == "None" {
		t.Fatalf("it is still %v", live)
	}
}

func TestAnAdoptedHeadlessServiceStaysHeadless(t *testing.T) {
	for name, managers := range map[string][]string{"adopted": nil, "taken over": {"hands"}} {
		t.Run(name, func(t *testing.T) {
			c := newCase(t, recreate)
			c.Options.Apply.Adopt, c.Options.Apply.Takeover.Managers = true, managers
			before := c.Create(headless)
			// The pass is cut off between taking over the fields and the apply that gives them up.
			read := false
			c.Inject(func(req clustertest.Request, _ func() error) error {
				if req.Name != "web" {
					return nil
				}
				if read = read || req.Verb == "get"; read && req.Verb == "apply" {
					return apierrors.NewServiceUnavailable("said the test")
				}
				return nil
			})
			_, err := c.Sync(addressed)
			rig.WantError(t, err, "said the test")
			c.Inject(nil)
			c.Converge(addressed)
			c.Converge(rig.Set(addressed, "spec.selector.app", "other"))
			wantSame(c, before)
			c.WantField(before, "spec.clusterIP", "None")
		})
	}
}
