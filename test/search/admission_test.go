package search

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// reviewedLabel puts a namespace under the webhook.
const reviewedLabel = "reviewed"

// rules are what the webhook does in one namespace. It looks them up for each request, so a change holds at once.
type rules struct {
	// denied is the slot whose content may not change, and reason is how that is said.
	denied string
	reason metav1.StatusReason
	// rewrite changes what is created.
	rewrite bool
}

var rulesByNamespace sync.Map

// installWebhook returns once the server calls it. It serves until the process ends.
func installWebhook(ctx context.Context, c client.Client) error {
	server := httptest.NewUnstartedServer(http.HandlerFunc(review))
	server.EnableHTTP2 = true
	server.StartTLS()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	config := rig.YAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: search},
  webhooks: [{name: search.example.com, clientConfig: {url: %q, caBundle: %q}, admissionReviewVersions: [v1], sideEffects: None,
    timeoutSeconds: 30, namespaceSelector: {matchLabels: {%s: "true"}}, rules: [{operations: [CREATE, UPDATE], apiGroups: ["*"],
      apiVersions: ["*"], resources: [configmaps, secrets, stores, deployments, statefulsets]}]}]}`,
		server.URL, base64.StdEncoding.EncodeToString(ca), reviewedLabel)
	rulesByNamespace.Store("probe", rules{denied: "notes"})
	for _, obj := range []*object{config, rig.Set(rig.Namespace("probe"), "metadata.labels."+reviewedLabel, "true")} {
		if err := c.Create(ctx, obj); err != nil {
			return err
		}
	}
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		return c.Create(ctx, rig.In("probe", rig.ConfigMap("notes")), client.DryRunAll) != nil, nil
	})
}

func review(w http.ResponseWriter, req *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(req.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	stored, _ := rulesByNamespace.Load(review.Request.Namespace)
	r, _ := stored.(rules)
	review.Request, review.Response = nil, r.answer(review.Request)
	_ = json.NewEncoder(w).Encode(review) // the server reports a broken answer to its client
}

func (r rules) answer(req *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	answer := &admissionv1.AdmissionResponse{UID: req.UID, Allowed: true}
	var next, old struct {
		Spec, Data map[string]any
		Immutable  bool
	}
	var options metav1.UpdateOptions
	// What a request lacks stays empty.
	_, _, _ = json.Unmarshal(req.Object.Raw, &next), json.Unmarshal(req.OldObject.Raw, &old), json.Unmarshal(req.Options.Raw, &options)
	rewrite := r.rewrite && req.Operation == admissionv1.Create
	switch {
	case options.FieldManager == hands:
	case r.denied != "" && slotOf(req.Name) == r.denied && !reflect.DeepEqual(next, old):
		answer.Allowed, answer.Result = false, &metav1.Status{Code: http.StatusForbidden, Reason: r.reason, Message: "not today"}
		if r.reason == metav1.StatusReasonInvalid {
			answer.Result.Code = http.StatusUnprocessableEntity
		}
	case rewrite && next.Immutable:
		answer.Patch = fmt.Appendf(nil, `[{"op": "add", "path": "/data/key", "value": "%s!"}]`, next.Data["key"])
	case rewrite && next.Spec["template"] != nil:
		answer.Patch = []byte(`[{"op": "add", "path": "/spec/template/spec/subdomain", "value": "injected"}]`)
	}
	if answer.Patch != nil {
		answer.PatchType = ptr.To(admissionv1.PatchTypeJSONPatch)
	}
	return answer
}
