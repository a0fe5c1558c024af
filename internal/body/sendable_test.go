package body_test

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconcilekit/reconcilekit/internal/body"
	"github.com/reconcilekit/reconcilekit/internal/rig"
)

func TestMakeSendable(t *testing.T) {
	const same = ""
	ports := func(list string) string { return `spec: {initContainers: [{ports: [` + list + `]}]}` }
	const revision, generation = `deployment.kubernetes.io/revision: "3"`, `deprecated.daemonset.template.generation: "3"`
	for _, c := range []struct{ kind, content, want string }{
		{"Pod", `spec: {imagePullSecrets: [{name: a}, {name: b}, {name: a}]}`, `spec: {imagePullSecrets: [{name: a}, {name: b}]}`},
		{"Pod", `spec: {hostAliases: [{ip: a, hostnames: [p, q]}, {ip: b}, {ip: a, hostnames: [q, r]}]}`,
			`spec: {hostAliases: [{ip: a, hostnames: [p, q, r]}, {ip: b}]}`},
		{"Pod", ports(`{containerPort: 80}, {containerPort: 80, protocol: TCP, name: http}`), ports(`{containerPort: 80, name: http}`)},
		{"Pod", ports(`{containerPort: 80, name: http, hostPort: 0}, {containerPort: 80, hostPort: 8080}`),
			ports(`{containerPort: 80, name: http, hostPort: 8080}`)},
		{"Pod", ports(`{containerPort: 53}, {containerPort: 53, protocol: UDP}, {containerPort: 54}`), same},
		{"Pod", ports(`{containerPort: 80, name: http}, {containerPort: 80, name: metrics}`), same},
		{"Pod", ports(`{containerPort: 80, hostPort: 80}, {containerPort: 80, hostPort: 81}`), same},
		{"Pod", ports(`{containerPort: 80, hostPort: 80}, {containerPort: 80, hostPort: 80, hostIP: 127.0.0.1}`), same},
		{"Pod", `spec: {hostAliases: [1, 1], containers: [7, {ports: [a, a, {name: []}]}], imagePullSecrets: 1}`, same},
		{"Widget.example.com", `metadata: {finalizers: [a, b, a], ownerReferences: [{uid: a}, {uid: a}]}`,
			`metadata: {finalizers: [a, b], ownerReferences: [{uid: a}]}`},
		{"Widget.example.com", `spec: {imagePullSecrets: [{name: a}, {name: a}]}`, same},
		{"ServiceAccount", `secrets: [{name: a}, {name: a}]`, `secrets: [{name: a}]`},
		{"ServiceAccount", `imagePullSecrets: [{name: a}, {name: a}]`, same}, // this list is atomic, so an apply accepts it

		{"Deployment.apps", `metadata: {annotations: {a: b, ` + revision + `}}`, `metadata: {annotations: {a: b}}`},
		{"Deployment.apps", `spec: {template: {metadata: {annotations: {` + revision + `}}}}`, same},
		{"DaemonSet.apps", `metadata: {annotations: {a: b, ` + generation + `}}`, `metadata: {annotations: {a: b}}`},
		{"ConfigMap", `metadata: {annotations: {` + revision + `}}`, same},
		{"ClusterRole.rbac.authorization.k8s.io", `{aggregationRule: {}, rules: [{verbs: [get]}]}`, `{aggregationRule: {}}`},
		{"ClusterRole.rbac.authorization.k8s.io", `rules: [{verbs: [get]}]`, same},
	} {
		if c.want == same {
			c.want = c.content
		}
		content := rig.YAML("%s", c.content).Object
		body.MakeSendable(content, schema.ParseGroupKind(c.kind))
		rig.Equal(t, c.kind+" "+c.content, fmt.Sprint(content), fmt.Sprint(rig.YAML("%s", c.want).Object))
	}
}
