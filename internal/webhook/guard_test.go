package webhook_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/reconcilekit/reconcilekit/internal/object"
	"github.com/reconcilekit/reconcilekit/internal/webhook"
	"github.com/reconcilekit/reconcilekit/report"
)

func parse(format string, args ...any) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, format, args...), u); err != nil {
		panic(err)
	}
	return u
}

// with returns a copy in which top-level fields, given as YAML, are replaced.
func with(obj *unstructured.Unstructured, fields string) *unstructured.Unstructured {
	obj = obj.DeepCopy()
	maps.Copy(obj.Object, parse(`{kind: %s, %s}`, obj.GetKind(), fields).Object)
	return obj
}

func refOf(obj client.Object) report.Ref {
	ref, _, _ := object.Identify(obj, runtime.NewScheme())
	return ref
}

func workload(kind, name, podSpec string) *unstructured.Unstructured {
	return parse(`{apiVersion: apps/v1, kind: %s, metadata: {namespace: ns, name: %s},
  spec: {replicas: 1, template: {metadata: {labels: {app: %[2]s}}, spec: {%s}}}}`, kind, name, podSpec)
}

func configuration(hooks ...string) *unstructured.Unstructured {
	return parse(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: hooks},
  webhooks: [%s]}`, strings.Join(hooks, ", "))
}

// hook is served by the Service of its name. more holds further fields.
func hook(name, operation, group, resource, more string) string {
	return fmt.Sprintf(`{name: %s, clientConfig: {service: {namespace: ns, name: %[1]s}},
  rules: [{operations: [%q], apiGroups: [%q], apiVersions: ["*"], resources: [%q]}], %s}`, name, operation, group, resource, more)
}

var (
	service = parse(`{apiVersion: v1, kind: Service, metadata: {namespace: ns, name: web}, spec: {selector: {app: web}}}`)
	web     = workload("Deployment", "web", "")
	widget  = parse(`{apiVersion: example.com/v1, kind: Widget, metadata: {namespace: ns, name: widget}}`)
)

// cluster holds the live objects that a Guard can read.
type cluster []*unstructured.Unstructured

func (c *cluster) read(_ context.Context, ref report.Ref, _ string) (*unstructured.Unstructured, error) {
	for _, obj := range *c {
		if refOf(obj) == ref {
			return obj, nil
		}
	}
	return nil, nil
}

func (c *cluster) guard(desired ...client.Object) *webhook.Guard {
	return webhook.NewGuard(runtime.NewScheme(), desired, c.read)
}

func starting(obj client.Object) report.Entry {
	return report.Entry{Ref: refOf(obj), Action: report.Created, Waiting: true}
}

func TestWhichConfigurationsWaitForTheirBackend(t *testing.T) {
	const free, aPod, aReadyPod = "", "has a Pod", "has a ready Pod"
	const otherPods, allButOwn = `objectSelector: {matchLabels: {app: other}}`,
		`objectSelector: {matchExpressions: [{key: app, operator: NotIn, values: [web]}]}`
	const labelled = `namespaceSelector: {matchLabels: {inject: "yes"}}`
	namespace := parse(`{apiVersion: v1, kind: Namespace, metadata: {name: ns}}`)
	daemons := workload("DaemonSet", "web", "")
	pod := parse(`{apiVersion: v1, kind: Pod, metadata: {namespace: ns, name: web, labels: {app: web}}}`)
	for name, c := range map[string]struct {
		operation, group, resource, more string
		backend                          *unstructured.Unstructured
		// state has the fields in which the live backend differs from the desired one.
		state string
		live  cluster
		want  string
	}{
		"pods":                       {resource: "pods", want: aPod},
		"all resources":              {resource: "*", operation: "*", group: "*", want: aPod},
		"pods, and one exists":       {resource: "pods", state: `status: {replicas: 1}`},
		"pods, and none is wanted":   {resource: "pods", state: `spec: {replicas: 0}`},
		"another resource":           {resource: "secrets"},
		"another group":              {resource: "pods", group: "metrics.k8s.io"},
		"another operation":          {resource: "pods/*", operation: "DELETE"},
		"another subresource":        {resource: "pods/exec", operation: "*"},
		"it fails open":              {resource: "pods", more: `failurePolicy: Ignore`},
		"it exists already":          {resource: "pods", live: cluster{configuration()}},
		"the Service selects others": {resource: "pods", backend: workload("Deployment", "other", "")},

		"it selects other Pods":        {resource: "pods/*", more: otherPods},
		"it selects all but its own":   {resource: "pods", more: allButOwn},
		"it selects another namespace": {resource: "pods", more: `namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: other}}`},
		"the namespace lacks a label":  {resource: "pods", more: labelled, live: cluster{namespace}},
		"the namespace is not known":   {resource: "pods", more: labelled, want: aPod},

		"bindings":                       {resource: "pods/binding", state: `status: {replicas: 1}`, want: aReadyPod},
		"subresources of pods":           {resource: "pods/*", state: `status: {replicas: 1}`, want: aReadyPod},
		"all subresources":               {resource: "*/*", state: `status: {replicas: 1}`, want: aReadyPod},
		"bindings, and a Pod is ready":   {resource: "pods/*", state: `status: {replicas: 2, readyReplicas: 1}`},
		"a Binding has no labels":        {resource: "pods/*", more: allButOwn, want: aReadyPod},
		"bindings, but the node is set":  {resource: "pods/binding", backend: workload("Deployment", "web", "nodeName: a")},
		"the status that a kubelet sets": {resource: "pods/status", operation: "UPDATE", state: `status: {replicas: 1}`, want: aReadyPod},

		"a new DaemonSet":            {resource: "pods", backend: daemons, want: aPod},
		"a DaemonSet with no node":   {resource: "pods", backend: daemons, state: `status: {observedGeneration: 1}`},
		"a DaemonSet with a Pod":     {resource: "pods", backend: daemons, state: `status: {currentNumberScheduled: 1}`},
		"a DaemonSet's unready Pod":  {resource: "pods/*", backend: daemons, state: `status: {currentNumberScheduled: 1}`, want: aReadyPod},
		"a DaemonSet's ready Pod":    {resource: "pods/*", backend: daemons, state: `status: {numberReady: 1}`},
		"a Pod that exists":          {resource: "pods", backend: pod},
		"a Pod without a node":       {resource: "pods/*", backend: pod, want: aReadyPod},
		"a Pod on a node":            {resource: "pods/*", backend: pod, state: `spec: {nodeName: a}`},
		"a Pod that is still to run": {resource: "pods/*", operation: "*", backend: pod, state: `spec: {nodeName: a}`, want: aReadyPod},
		"a ready Pod": {resource: "pods/*", operation: "*", backend: pod, want: free,
			state: `status: {conditions: [{type: Ready, status: "True"}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			backend, hooks := cmp.Or(c.backend, web), configuration(hook("web", cmp.Or(c.operation, "CREATE"), c.group, c.resource, c.more))
			c.live = append(c.live, with(backend, c.state))
			g := c.live.guard(service, backend, hooks)
			g.After(report.Entries{starting(backend)})
			got := before(t, g, hooks)
			if c.want == free && got.Action != "" || c.want != free && !(got.Waiting && strings.Contains(got.Message, "ns/web "+c.want)) {
				t.Errorf("got %+v, want %q", got, c.want)
			}
		})
	}
}

func TestOnlyTheCustomResourcesThatAHeldConfigurationReviewsWaitWithIt(t *testing.T) {
	hooks := configuration(hook("web", "CREATE", "", "pods", ""), hook("web", "CREATE", "example.com", "*", ""))
	other := with(widget, `apiVersion: other.com/v1`)
	g := new(cluster).guard(service, web, hooks, widget, other)
	g.After(report.Entries{starting(web)})
	var got []bool
	for _, obj := range []client.Object{hooks, widget, other, service} {
		got = append(got, before(t, g, obj).Waiting)
	}
	if fmt.Sprint(got) != "[true true false false]" {
		t.Errorf("got %v", got)
	}
}

func TestAFailedReadFailsTheConfiguration(t *testing.T) {
	hooks, down := configuration(hook("web", "CREATE", "", "pods", "")), errors.New("down")
	g := webhook.NewGuard(runtime.NewScheme(), []client.Object{service, web, hooks},
		func(context.Context, report.Ref, string) (*unstructured.Unstructured, error) { return nil, down })
	if got := before(t, g, hooks); got.Action != report.Failed || !errors.Is(got.Err, down) {
		t.Errorf("got %+v", got)
	}
}

func TestAConfigurationAheadOfItsBackendLetsTheWalkGoOn(t *testing.T) {
	for state, want := range map[string]report.Action{`status: {}`: report.Pending, `status: {replicas: 1}`: report.Created} {
		hooks, live, writes := configuration(hook("web", "CREATE", "", "pods", "")), cluster{}, 0
		g := live.guard(hooks, service, web)
		entries := report.Entries{before(t, g, hooks), {Ref: refOf(service), Action: report.Created}, starting(web)}
		if entries[0].Action != report.Skipped || entries[0].Waiting {
			t.Fatalf("the walk got %+v", entries[0])
		}
		entries[0].Wave = "wave -1"
		live = append(live, with(web, state))
		g.After(entries)
		for range 2 {
			g.CatchUp(t.Context(), func(_ context.Context, obj client.Object) report.Entry {
				writes++
				return report.Entry{Ref: refOf(obj), Action: report.Created}
			})
		}
		entries, err := g.Explain(entries, nil)
		if err != nil || entries[0].Action != want || entries[0].Wave != "wave -1" || (writes == 1) != (want == report.Created) {
			t.Errorf("%s: got %+v and %v after %d writes", state, entries[0], err, writes)
		}
	}
}

func unanswered(name string) error {
	return apierrors.NewInternalError(fmt.Errorf("failed calling webhook %q: connection refused", name))
}

func denied(name string) error {
	return apierrors.NewBadRequest(fmt.Sprintf("admission webhook %q denied the request: no", name))
}

func TestWhichFailuresBecomeWaits(t *testing.T) {
	const target = `service: {namespace: ns, name: web}`
	hooks := configuration(hook("web", "CREATE", "example.com", "*", ""))
	api := parse(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.example.com}, spec: {%s}}`, target)
	crd := parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
  spec: {group: example.com, names: {kind: Widget}, conversion: {webhook: {clientConfig: {%s}}}}}`, target)
	conversion := errors.New("conversion webhook for example.com/v1, Kind=Widget failed: connection refused")
	first := workload("Deployment", "first", "")
	both, neither := []client.Object{first, web}, []client.Object{}
	for name, c := range map[string]struct {
		server   client.Object
		starting []client.Object
		err      error
		// want is "" if the failure stays one.
		want string
	}{
		"its backend starts":      {hooks, both, unanswered("web"), `the webhook "web" does not answer, and Deployment.apps ns/web is`},
		"another workload starts": {hooks, both[:1], unanswered("web"), "ns/first is not ready"},
		"all are ready":           {hooks, neither, unanswered("web"), ""},
		"somebody else's webhook": {hooks, both, unanswered("other"), ""},
		"a denial":                {hooks, both, denied("web"), ""},
		"an aggregated API":       {api, both, apierrors.NewServiceUnavailable("down"), "v1.example.com does not answer, and Deployment.apps ns/web is"},
		"a denial in that API":    {api, both, denied("other"), ""},
		"a conversion webhook":    {crd, both, conversion, "of widgets.example.com does not answer, and Deployment.apps ns/web is"},
		"another failure":         {crd, both, apierrors.NewServiceUnavailable("down"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			g := new(cluster).guard(service, first, web, c.server, widget)
			entries := report.Entries{{Ref: refOf(service)}, {Ref: refOf(first)}, {Ref: refOf(web)}, {Ref: refOf(c.server)},
				{Ref: refOf(widget), Action: report.Failed, Err: c.err}}
			for i, obj := range c.starting {
				entries[1+i] = starting(obj)
			}
			g.After(entries)
			entries, err := g.Explain(entries, entries.Err())
			got, waits := entries[4], c.want != ""
			if got.Waiting != waits || (err == nil) != waits || !strings.Contains(got.Message, c.want) {
				t.Errorf("got %+v and %v, want %q", got, err, c.want)
			}
		})
	}
}

func TestWhichWebhooksAreDead(t *testing.T) {
	deletes := func(name string) string { return hook(name, "DELETE", "example.com", "*", "") }
	failed := func(err error) report.Entry { return report.Entry{Ref: refOf(widget), Action: report.Failed, Err: err} }
	down := report.Entries{failed(unanswered("web"))}
	sameServer := strings.Replace(deletes("web"), "name: web", "name: twin", 1)
	for name, c := range map[string]struct {
		hooks   []string
		entries report.Entries
		want    string
	}{
		"it does not answer":             {[]string{deletes("web")}, down, "web"},
		"it is in another configuration": {[]string{deletes("other")}, down, ""},
		"it denies":                      {[]string{deletes("web")}, report.Entries{failed(denied("web"))}, ""},
		"it answers at times":            {[]string{deletes("web")}, report.Entries{down[0], {Ref: refOf(widget), Action: report.Deleted}}, ""},
		"a neighbour denies":             {[]string{deletes("web"), sameServer}, report.Entries{down[0], failed(denied("twin"))}, ""},
		"a neighbour could deny":         {[]string{deletes("web"), deletes("other")}, down, ""},
		"a neighbour on the same server": {[]string{deletes("web"), sameServer}, down, "web"},
		"a neighbour reviews creates":    {[]string{deletes("web"), hook("other", "CREATE", "*", "*", "")}, down, "web"},
		"a neighbour reviews other APIs": {[]string{deletes("web"), hook("other", "*", "apps", "*", "")}, down, "web"},
	} {
		if got := strings.Join(webhook.CallsIn(c.entries).Dead(configuration(c.hooks...)), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// before returns the zero entry for an object that the guard lets through.
func before(t *testing.T, g *webhook.Guard, obj client.Object) report.Entry {
	t.Helper()
	entry, held := g.Before(t.Context(), obj)
	if held != (entry.Action != "") {
		t.Fatalf("held is %t for %v", held, entry)
	}
	return entry
}
