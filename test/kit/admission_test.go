package kit_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
	"github.com/reconcilekit/reconcilekit/internal/rig/kitrig"
)

// admit has a webhook on loopback review ConfigMaps and Secrets in the case's
// namespace. review returns a JSON patch, or a reason to deny.
func admit(t *testing.T, c *kitrig.Case, review func(*admissionv1.AdmissionRequest) (patch, denial string)) {
	t.Helper()
	var probed atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var msg admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&msg); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		msg.Response = &admissionv1.AdmissionResponse{UID: msg.Request.UID, Allowed: true}
		if msg.Request.Name == "probe" {
			probed.Store(true)
		} else if patch, denial := review(msg.Request); denial != "" {
			msg.Response.Allowed, msg.Response.Result, msg.Response.Warnings = false, &metav1.Status{Message: denial}, []string{denial}
		} else if patch != "" {
			msg.Response.Patch, msg.Response.PatchType = []byte(patch), ptr.To(admissionv1.PatchTypeJSONPatch)
		}
		_ = json.NewEncoder(w).Encode(msg) // the API server reports a broken reply
	}))
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	c.Create(rig.YAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: %s}, webhooks: [{
  name: test.reconcilekit.io, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 30, clientConfig: {url: %q, caBundle: %q},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps, secrets], operations: [CREATE, UPDATE, DELETE]}]}]}`,
		c.NS, server.URL, base64.StdEncoding.EncodeToString(ca)))
	rig.Eventually(t, func() error {
		if err := c.Client.Create(t.Context(), c.Placed(rig.ConfigMap("probe")), client.DryRunAll); err != nil || !probed.Load() {
			return errors.Join(err, errors.New("the webhook is not called yet"))
		}
		return nil
	})
}

// confined makes the Kit a user whose only rights come from grant.
func confined(c *kitrig.Case) {
	c.REST.Impersonate.UserName = c.NS
	c.Create(rig.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: operator},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator}, subjects: [{kind: User, name: %s}]}`, c.NS))
	c.Create(role)
	grant(c, "get, list, watch, create, patch, delete")
}

var role = rig.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: operator}}`)

// grant gives the verbs on Secrets, beside the usual rights on the parent and on ConfigMaps.
func grant(c *kitrig.Case, verbs string) {
	// The last rule is a beacon that shows when the authorizer has this version.
	beacon := "beacon-" + c.Get(role).GetResourceVersion()
	c.Patch(role, `rules: [{apiGroups: [test.reconcilekit.io], resources: [apps], verbs: [get, list, watch, patch]},
  {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch, delete]},
  {apiGroups: [""], resources: [secrets], verbs: [%s]}, {apiGroups: [""], resources: [%s], verbs: [get]}]`, verbs, beacon)
	rig.Eventually(c.T, func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: c.NS,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: c.NS, Verb: "get", Resource: beacon}}}
		if err := c.Client.Create(c.T.Context(), review); err != nil || !review.Status.Allowed {
			return errors.Join(err, errors.New("the Role is not in force yet"))
		}
		return nil
	})
}
