package main

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func (r *recorder) validation() {
	r.record("invalid value", 422, r.apply(rig.Set(rig.Deployment("invalid"), "spec.replicas", int64(-1))))
	r.record("unknown field in an apply", 500, r.apply(rig.Set(rig.ConfigMap("unknown"), "dta", "x")))
	r.record("mistyped field in an apply", 500, r.apply(rig.Set(rig.ConfigMap("mistyped"), "immutable", "x")))
	r.record("duplicate key in an apply", 500, r.apply(rig.Set(rig.Deployment("duplicate"), "spec.template.spec.imagePullSecrets",
		[]any{map[string]any{"name": "a"}, map[string]any{"name": "a"}})))
	r.record("missing namespace", 404, r.apply(rig.In("missing", rig.ConfigMap("config"))))

	web, db := rig.Deployment("web"), rig.StatefulSet("db")
	nodePort := func(name string) *rig.Object {
		return rig.YAML(`{apiVersion: v1, kind: Service, metadata: {name: %s},
  spec: {type: NodePort, ports: [{port: 80, nodePort: 30080}]}}`, name)
	}
	r.prepare(r.apply(web), r.apply(db), r.apply(nodePort("first")))
	relabelled := rig.Set(rig.Set(web, "spec.selector.matchLabels.app", "new"), "spec.template.metadata.labels.app", "new")
	r.record("immutable selector", 422, r.apply(relabelled))
	r.record("immutable field of a StatefulSet", 422, r.apply(rig.Set(db, "spec.serviceName", "new")))
	r.record("allocated node port", 422, r.create(nodePort("second")))
}

func (r *recorder) conflicts() {
	config, scaled := rig.ConfigMap("edited"), rig.Deployment("scaled")
	r.prepare(r.apply(config), r.patch(config, "", `data: {key: edited}`), r.apply(scaled), r.patch(scaled, "scale", `spec: {replicas: 5}`))
	r.record("conflict over a field", 409, r.apply(config))
	r.record("conflict with a subresource", 409, r.apply(scaled))
	r.record("stale resourceVersion", 409, r.apply(rig.Set(config, "metadata.resourceVersion", "1"), client.ForceOwnership))
}

func (r *recorder) quotas() {
	const figures = `{pods: "1", requests.cpu: 500m}`
	quota := rig.YAML(`{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: full, name: small}, spec: {hard: %s}}`, figures)
	r.prepare(r.create(rig.Namespace("full")), r.create(quota),
		r.create(rig.YAML(`{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: full, name: pods}}`)),
		r.patch(quota, "status", fmt.Sprintf(`status: {hard: %s, used: {pods: "1", requests.cpu: 400m}}`, figures)))
	r.record("exceeded quota", 403, r.create(rig.YAML(`{apiVersion: v1, kind: Pod, metadata: {namespace: full, name: web-x7k2p},
  spec: {serviceAccountName: pods, containers: [{name: app, image: web, resources: {requests: {cpu: 200m}}}]}}`), client.DryRunAll))
}

func (r *recorder) permissions() {
	r.record("missing permission", 403, func() error {
		cfg := r.cluster.Config()
		cfg.Impersonate.UserName = "nobody"
		nobody, err := client.New(cfg, client.Options{})
		if err != nil {
			return err
		}
		return nobody.Create(r.ctx, placed(rig.Secret("secret")))
	})
	held := rig.Set(rig.In("going", rig.ConfigMap("held")), "metadata.finalizers", []any{rig.HoldFinalizer})
	r.prepare(r.create(rig.Namespace("going")), r.create(held), r.delete(rig.Namespace("going")))
	r.record("terminating namespace", 403, r.create(rig.In("going", rig.Secret("secret")), client.DryRunAll))
}

// review refuses each object in the way that its name asks for. Any other request gets a 503.
func review(w http.ResponseWriter, req *http.Request) {
	invalid := apierrors.NewInvalid(schema.GroupKind{Kind: "ConfigMap"}, "invalid",
		field.ErrorList{field.Invalid(field.NewPath("data", "key"), "value", "no such class")})
	results := map[string]*metav1.Status{"denied": {Message: "not today"}, "silent": {}, "invalid": &invalid.ErrStatus}
	var msg admissionv1.AdmissionReview
	if err := json.NewDecoder(req.Body).Decode(&msg); err != nil || msg.Request == nil || results[msg.Request.Name] == nil {
		http.Error(w, "not up", http.StatusServiceUnavailable)
		return
	}
	msg.Response = &admissionv1.AdmissionResponse{UID: msg.Request.UID, Result: results[msg.Request.Name]}
	_ = json.NewEncoder(w).Encode(msg) // the API server reports a broken reply
}

func (r *recorder) webhooks() {
	server := httptest.NewTLSServer(http.HandlerFunc(review))
	defer server.Close()
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	clientConfig := fmt.Sprintf(`{url: %q, caBundle: %q}`, server.URL, ca)
	r.prepare(r.create(rig.Namespace("reviewed")), r.create(rig.YAML(`{apiVersion: admissionregistration.k8s.io/v1,
  kind: ValidatingWebhookConfiguration, metadata: {name: review}, webhooks: [{name: review.example.com, clientConfig: %s,
  admissionReviewVersions: [v1], sideEffects: None, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: reviewed}},
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]}]}`, clientConfig)))
	try := func(name string) request { return r.apply(rig.In("reviewed", rig.ConfigMap(name)), client.DryRunAll) }
	r.record("webhook denies", 400, try("denied"))
	r.record("webhook denies without a message", 400, try("silent"))
	r.record("webhook denies as Invalid", 422, try("invalid"))
	r.record("webhook does not answer", 500, try("unanswered"))

	const group = "converted.example.com"
	crd := rig.Set(gadgets(group, version("v1", true, sized), version("v2", false, sized)), "spec.conversion",
		rig.YAML(`{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: %s}}`, clientConfig).Object)
	r.prepare(r.create(crd), r.create(gadget(group, "v1", `{size: 1}`)))
	r.record("conversion webhook does not answer", 500, func() error {
		obj := placed(gadget(group, "v2", `{}`))
		return r.client.Get(r.ctx, client.ObjectKeyFromObject(obj), obj)
	})
}

func (r *recorder) policy() {
	policy := rig.YAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: policy}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]},
  validations: [{expression: "object.metadata.name != 'banned'"}]}}`)
	if _, err := r.client.IsObjectNamespaced(policy); meta.IsNoMatchError(err) {
		return // Kubernetes serves the kind from 1.30 on
	}
	r.prepare(r.create(policy), r.create(rig.YAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding,
  metadata: {name: binding}, spec: {policyName: policy, validationActions: [Deny]}}`)))
	r.record("policy denies", 422, r.apply(rig.ConfigMap("banned"), client.DryRunAll))
}

const sized = `size: {type: integer}`

// version is a version of a CRD whose spec has those properties, and whose status has no observedGeneration.
func version(name string, storage bool, properties string) any {
	return rig.YAML(`{name: %s, served: true, storage: %t, subresources: {status: {}},
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}, status: {type: object, properties: {
    conditions: {type: array, items: {type: object, properties: {type: {type: string}}}}}}}}}}`, name, storage, properties).Object
}

func gadgets(group string, versions ...any) *rig.Object {
	return rig.Set(rig.CRD(group), "spec.versions", versions)
}

func gadget(group, version, spec string) *rig.Object {
	return rig.YAML(`{apiVersion: %s/%s, kind: Gadget, metadata: {name: gadget}, spec: %s}`, group, version, spec)
}

func (r *recorder) schemas() {
	const group = "schema.example.com"
	crd := gadgets(group, version("v1", true, sized+`, name: {type: string, maxLength: 2},
  few: {type: array, maxItems: 1, items: {type: integer}},
  ruled: {type: array, items: {type: integer}, x-kubernetes-validations: [{rule: "size(self) <= 1"}]}`))
	held := rig.Set(gadget(group, "v1", `{size: 1}`), "metadata.finalizers", []any{rig.HoldFinalizer})
	r.prepare(r.create(crd), r.apply(held))
	r.record("null in a custom resource", 422, r.apply(gadget(group, "v1", `{size: null}`)))
	r.record("too long", 422, r.apply(gadget(group, "v1", `{name: long}`)))
	r.record("too many items", 422, r.apply(gadget(group, "v1", `{few: [1, 2]}`)))
	r.record("rule on a size", 422, r.apply(gadget(group, "v1", `{ruled: [1, 2]}`)))
	r.record("unknown fields under strict validation", 422,
		r.patch(held, "status", `status: {observedGeneration: 1, conditions: [{type: Ready, observedGeneration: 1}]}`))

	r.prepare(r.delete(crd))
	late := r.create(rig.Set(gadget(group, "v1", `{}`), "metadata.name", "late"), client.DryRunAll)
	r.retry(late, func(err error) error {
		if err == nil {
			return fmt.Errorf("the CRD of %s is not terminating", group)
		}
		return nil
	})
	code := int32(405)
	if apierrors.IsForbidden(late()) { // the code depends on the server's version
		code = 403
	}
	r.record("terminating CRD", code, late)
}

func (r *recorder) versions() {
	const dropped, defaulted = "dropped.example.com", "defaulted.example.com"
	r.prepare(r.apply(gadgets(dropped, version("v1", false, sized), version("v2", true, sized))),
		r.apply(gadget(dropped, "v1", `{size: 1}`)), r.apply(gadgets(dropped, version("v2", true, sized))))
	r.record("dropped version", 500, r.apply(gadget(dropped, "v2", `{size: 2}`), client.DryRunAll))

	r.prepare(r.create(gadgets(defaulted, version("v1", false, sized), version("v2", true, sized+`, mode: {type: string, default: auto}`))),
		r.apply(gadget(defaulted, "v1", `{size: 1}`)))
	r.record("field that another version lacks", 500, r.apply(gadget(defaulted, "v2", `{size: 2}`), client.DryRunAll))
}
