package converge_test

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// family is a kind's template, with the choices for each of its gaps. Not every combination is valid.
type family struct {
	head, spec string
	gaps       [][]string
}

// form has one choice for each gap.
type form []any

func (f family) draw(r *rand.Rand) form {
	return f.vary(r, make(form, len(f.gaps)), len(f.gaps))
}

// vary draws n of the choices again.
func (f family) vary(r *rand.Rand, choices form, n int) form {
	choices = slices.Clone(choices)
	for _, i := range r.Perm(len(f.gaps))[:n] {
		choices[i] = f.gaps[i][r.IntN(len(f.gaps[i]))]
	}
	return choices
}

func (f family) build(name string, choices form) *rig.Object {
	return rig.YAML(`{%s, metadata: {name: %s}, spec: {%s}}`, f.head, name, fmt.Sprintf(f.spec, choices...))
}

func workload(head, spec, restart string, gaps ...[]string) family {
	template := `template: {metadata: {labels: {app: web}}, spec: {%s %s restartPolicy: ` + restart + `, containers: [{%s %s %s %s %s name: app}]}}`
	return family{head, fmt.Sprintf(spec, template), append(gaps,
		[]string{"", "serviceAccountName: a,", "serviceAccountName: b,", "nodeSelector: {a: b},", "nodeSelector: {c: d},", "dnsPolicy: None, dnsConfig: {nameservers: [127.0.0.1]},"},
		[]string{"volumes: [],", "volumes: [{name: v}],", "volumes: [{name: v, configMap: {name: c}}],", "volumes: [{name: v, secret: {secretName: s}}, {name: w, emptyDir: {}}],"},
		[]string{`image: "web:1",`, `image: "web:2", volumeMounts: [{name: v, mountPath: /v}],`, "image: web,"},
		[]string{"", "env: [{name: A, value: a}],", "env: [{name: B, value: b}, {name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}],", "env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}, {name: B}],"},
		[]string{"", "livenessProbe: {httpGet: {port: 80}},", "livenessProbe: {tcpSocket: {port: 80}, periodSeconds: 5},", "livenessProbe: {exec: {command: [x]}},"},
		[]string{"", "ports: [{name: http, containerPort: 80}],", "ports: [{name: http, containerPort: 81}, {name: dns, containerPort: 81, protocol: UDP}],"},
		[]string{"resources: {},", "resources: {limits: {cpu: 100m}},", "resources: {requests: {cpu: 200m}},"},
	)}
}

const selecting = `selector: {matchLabels: {app: web}}, %%s %%s %s`

// families leaves the head of the custom resource to the test.
var families = map[string]family{
	"Deployment": workload("apiVersion: apps/v1, kind: Deployment", selecting, "Always",
		[]string{"", "strategy: {type: Recreate},", "strategy: {type: RollingUpdate},", "strategy: {rollingUpdate: {maxSurge: 0}},", "strategy: {rollingUpdate: {maxUnavailable: 0}},"},
		[]string{"", "replicas: 3,", "minReadySeconds: 100,", "progressDeadlineSeconds: 50,"}),
	"StatefulSet": workload("apiVersion: apps/v1, kind: StatefulSet", "serviceName: web, "+selecting, "Always",
		[]string{"", "updateStrategy: {type: OnDelete},", "updateStrategy: {rollingUpdate: {partition: 1}},"},
		[]string{"", "replicas: 3,", "persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},", "podManagementPolicy: Parallel,"}),
	"DaemonSet": workload("apiVersion: apps/v1, kind: DaemonSet", selecting, "Always",
		[]string{"", "updateStrategy: {type: OnDelete},", "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}},", "updateStrategy: {rollingUpdate: {maxUnavailable: 2}},"},
		[]string{"", "minReadySeconds: 5,"}),
	"CronJob": workload("apiVersion: batch/v1, kind: CronJob", `%%s jobTemplate: {spec: {%%s %s}}`, "Never",
		[]string{`schedule: "@daily",`, `schedule: "@hourly", timeZone: UTC,`, `schedule: "@daily", concurrencyPolicy: Forbid,`},
		[]string{"", "backoffLimit: 1,", "completionMode: Indexed, completions: 2,", "parallelism: 2,"}),
	"Service": {"apiVersion: v1, kind: Service", "%s %s %s %s", [][]string{
		{"", "type: NodePort,", "type: LoadBalancer,", "type: LoadBalancer, externalTrafficPolicy: Local,", "clusterIP: None,", "type: ExternalName, externalName: example.com,"},
		{"ports: [{port: 80}],", "ports: [{name: http, port: 80}],", "ports: [{name: http, port: 81, targetPort: 80}],", "ports: [{name: dns, port: 53, protocol: UDP}, {name: http, port: 80, targetPort: web}],"},
		{"", "selector: {a: b},", "selector: {c: d},"},
		{"", "sessionAffinity: ClientIP,", "sessionAffinity: ClientIP, sessionAffinityConfig: {clientIP: {timeoutSeconds: 5}},"}}},
	"Ingress": {"apiVersion: networking.k8s.io/v1, kind: Ingress", "%s %s %s", [][]string{
		{"", "defaultBackend: {service: {name: a, port: {number: 80}}},", "defaultBackend: {service: {name: a, port: {name: http}}},", "defaultBackend: {resource: {kind: Bucket, name: b}},"},
		{"rules: [],", "rules: [{host: example.com}],", "rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: a, port: {number: 80}}}}]}}],"},
		{"", "ingressClassName: a,", "tls: [{secretName: s}],"}}},
	"PodDisruptionBudget": {"apiVersion: policy/v1, kind: PodDisruptionBudget", "%s %s %s", [][]string{
		{"minAvailable: 1,", "minAvailable: 50%,", "maxUnavailable: 1,"},
		{"", "selector: {},", "selector: {matchLabels: {a: b}},", "selector: {matchExpressions: [{key: a, operator: Exists}]},"},
		{"", "unhealthyPodEvictionPolicy: AlwaysAllow,"}}},
	"HorizontalPodAutoscaler": {"apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler", "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, %s %s %s", [][]string{
		{"maxReplicas: 2,", "maxReplicas: 9,", "minReplicas: 5, maxReplicas: 9,"},
		{"", "metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}],", "metrics: [{type: Pods, pods: {metric: {name: m}, target: {type: AverageValue, averageValue: 1k}}}],"},
		{"", "behavior: {scaleDown: {stabilizationWindowSeconds: 60}},", "behavior: {scaleUp: {policies: [{type: Pods, value: 1, periodSeconds: 60}]}},"}}},
	"Gadget": {"", "%s %s %s %s", [][]string{
		{"", "tags: {},", "tags: {a: b},", "tags: {c: d},"},
		{"", "store: {disk: {}},", "store: {disk: {size: 2}},", "store: {bucket: {name: b}},"},
		{"", "routes: [],", "routes: [{port: 80, id: a}],", "routes: [{port: 81, id: a}, {port: 82, id: b}],"},
		{"", "note: null,", "note: text,"}}},
}

const gadgetSchema = `properties: {note: {type: string}, tags: {type: object, additionalProperties: {type: string}},
  store: {type: object, oneOf: [{required: [disk]}, {required: [bucket]}], properties: {
    disk: {type: object, properties: {size: {type: integer, default: 1}}}, bucket: {type: object, properties: {name: {type: string}}}}},
  routes: {type: array, maxItems: 9, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [port],
    x-kubernetes-validations: [{rule: "self.all(a, self.exists_one(b, a.id == b.id))"}],
    items: {type: object, required: [port, id], properties: {port: {type: integer}, id: {type: string, maxLength: 9}}}}}`
