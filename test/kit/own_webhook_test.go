package kit_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
	"github.com/reconcilekit/reconcilekit/report"
)

// ownWebhook fails closed, and reviews only the case's namespace.
func ownWebhook(c *kitrig.Case, clientConfig, group, resource string) *rig.Object {
	return rig.YAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s}, webhooks: [{
  name: own.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: %s,
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
  rules: [{apiGroups: [%[3]q], apiVersions: ["*"], resources: [%[4]q], operations: [CREATE], scope: Namespaced}]}]}`, c.NS, clientConfig, group, resource)
}

func TestAnObjectWaitsForTheSetsOwnWebhook(t *testing.T) {
	for name, setup := range map[string]func(*kitrig.Case){"waiting": unwatched, "NoWait": noWait} {
		t.Run(name, func(t *testing.T) {
			c := kitrig.New(t, setup)
			var up atomic.Bool
			server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				var msg admissionv1.AdmissionReview
				if err := json.NewDecoder(r.Body).Decode(&msg); err != nil || !up.Load() {
					http.Error(w, "not up", http.StatusServiceUnavailable)
					return
				}
				msg.Response = &admissionv1.AdmissionResponse{UID: msg.Request.UID, Allowed: true}
				_ = json.NewEncoder(w).Encode(msg) // the API server reports a broken reply
			}))
			t.Cleanup(server.Close)
			ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
			backend, widget := rig.Deployment("web"), rig.Widget("widget")
			hook := ownWebhook(c, fmt.Sprintf(`{url: %q, caBundle: %q}`, server.URL, ca), "test.reconcilekit.io", "widgets")
			pass(t, c.Syncing(backend, hook))
			rig.Eventually(t, func() error {
				if c.Client.Create(t.Context(), c.Placed(widget), client.DryRunAll) == nil {
					return errors.New("the webhook is not in force yet")
				}
				return nil
			})

			res := pass(t, c.Syncing(backend, hook, widget))
			rig.WantText(t, entry(t, res, report.Pending, widget).Message, `webhook "own.example.com"`, "/web is not ready")
			if res.Condition().Reason != "Progressing" || res.Requeue().RequeueAfter == 0 {
				t.Fatalf("got %+v and %+v", res.Condition(), res.Requeue())
			}
			c.MarkReady(backend)
			_, err := c.Fails(c.Syncing(backend, hook, widget)) // nothing is starting any more, so it is broken
			rig.WantError(t, err, "widget", "failed calling webhook")
			up.Store(true)
			c.Converge(backend, hook, widget)
		})
	}
}

func TestAWebhookThatWouldRefuseItsOwnPodsIsCreatedAfterThem(t *testing.T) {
	// The Service is headless and has no endpoints, so the API server has no address to call.
	service, backend := rig.Set(rig.Service("web"), "spec.clusterIP", "None"), rig.Deployment("web")
	hookFor := func(c *kitrig.Case, group string) *rig.Object {
		return ownWebhook(c, fmt.Sprintf(`{service: {namespace: %s, name: web}}`, c.NS), group, "*")
	}
	first := func(hook *rig.Object) map[string]any { return rig.Field(hook, "webhooks").([]any)[0].(map[string]any) }

	t.Run("in one wave", func(t *testing.T) {
		c := kitrig.New(t)
		hook, job, widget := hookFor(c, "*"), rig.Job("patch", "certgen"), rig.Widget("widget")
		res := pass(t, c.Syncing(service, backend, hook, job, widget))
		rig.WantText(t, entry(t, res, report.Pending, hook).Message, "/web has a Pod")
		c.Want(rig.Gone, hook, widget)
		c.Want(rig.Intact, job)

		c.PatchStatus(backend, `status: {observedGeneration: 1, replicas: 1}`)
		c.Until(c.Syncing(service, backend, hook, job), state(c, rig.Intact, hook))
		if got, want := fmt.Sprint(first(c.Get(hook))["namespaceSelector"]), fmt.Sprint(first(hook)["namespaceSelector"]); got != want {
			t.Fatalf("got the selector %s, want %s", got, want)
		}

		c.PatchStatus(backend, `status: {replicas: 0}`)
		c.Restart()
		entry(t, pass(t, c.Syncing(service, backend, rig.Set(hook, "metadata.labels.new", "yes"), job)), report.Configured, hook)
	})
	t.Run("in an earlier wave", func(t *testing.T) {
		c := kitrig.New(t, unwatched)
		hook := rig.With(hookFor(c, ""), "wave=-1")
		entry(t, pass(t, c.Syncing(service, backend, hook)), report.Pending, hook)
		c.Want(rig.Gone, hook)
		c.MarkReady(backend)
		c.Converge(service, backend, hook)
		c.Want(rig.Intact, hook)
	})
	t.Run("unless it spares them", func(t *testing.T) {
		c := kitrig.New(t, unwatched)
		desired := []*rig.Object{service, backend}
		for i, change := range []string{`failurePolicy: Ignore`, `objectSelector: {matchLabels: {app: other}}`,
			`namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ` + c.NS + `, inject: "yes"}}`,
			`rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}]`} {
			hook := hookFor(c, "")
			hook.SetName(fmt.Sprint(c.NS, "-", i))
			for key, value := range rig.YAML("%s", change).Object {
				first(hook)[key] = value
			}
			desired = append(desired, hook)
		}
		pass(t, c.Syncing(desired...))
		c.Want(rig.Intact, desired...)
	})
}

// It is not parallel, since a broken API also stops the namespace controller.
func TestObjectsWaitForTheSetsOwnAPIServiceAndConversionWebhook(t *testing.T) {
	c := kitrig.NewSerial(t, unwatched)
	// The Service does not exist, so the API server has no address to call.
	aggregated, converted := c.NS+".aggregated.example.com", c.NS+".example.com"
	api := rig.YAML(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.%s}, spec: {group: %[1]s, version: v1,
  groupPriorityMinimum: 100, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: %[2]s, name: missing}}}`, aggregated, c.NS)
	crd := rig.Set(rig.CRD(converted), "spec.conversion", rig.YAML(`{strategy: Webhook,
  webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: %s, name: missing}}}}`, c.NS).Object)
	versions := rig.Field(crd, "spec.versions").([]any)
	second := maps.Clone(versions[0].(map[string]any))
	second["name"], second["storage"] = "v2", false
	crd = rig.Set(crd, "spec.versions", append(versions, second))
	defer c.Delete(api)
	defer c.Delete(crd)

	desired := []*rig.Object{rig.Deployment("web"), api, crd, rig.Gadget(aggregated, "aggregated"), rig.Set(rig.Gadget(converted, "converted"), "apiVersion", converted+"/v2")}
	res := pass(t, c.Syncing(desired...))
	rig.WantText(t, entry(t, res, report.Pending, desired[3]).Message, "APIService", "/web is not ready")
	c.Until(c.Syncing(desired...), func(res kitResult) error {
		if !slices.ContainsFunc(res.Entries, func(e report.Entry) bool { return strings.Contains(e.Message, "the conversion webhook of") }) {
			return errors.New("nothing waits for the conversion webhook")
		}
		return nil
	})
}
