package rig

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// Object is the form in which tests hold objects.
type Object = unstructured.Unstructured

// YAML parses one object, and panics on a mistake in the test.
func YAML(format string, args ...any) *Object {
	u := &Object{}
	data, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, args...))
	if err == nil {
		err = utiljson.Unmarshal(data, &u.Object)
	}
	if err != nil {
		panic(err)
	}
	return u
}

// With returns a copy with annotations, given as key=value. A key without a slash is under reconcilekit.io.
func With(obj *Object, annotations ...string) *Object {
	obj = obj.DeepCopy()
	for _, pair := range annotations {
		key, value, _ := strings.Cut(pair, "=")
		if !strings.Contains(key, "/") {
			key = "reconcilekit.io/" + key
		}
		if err := unstructured.SetNestedField(obj.Object, value, "metadata", "annotations", key); err != nil {
			panic(err)
		}
	}
	return obj
}

// Set returns a copy with the field at a dotted path set.
func Set(obj *Object, path string, value any) *Object {
	obj = obj.DeepCopy()
	if err := unstructured.SetNestedField(obj.Object, value, strings.Split(path, ".")...); err != nil {
		panic(err)
	}
	return obj
}

// Field returns the field at a dotted path, or nil.
func Field(obj *Object, path string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, strings.Split(path, ".")...)
	return value
}

// In returns a copy in that namespace.
func In(namespace string, obj *Object) *Object { return Set(obj, "metadata.namespace", namespace) }

// ConfigMap has the data {key: value}. Like the other builders, it takes annotations as With does.
func ConfigMap(name string, annotations ...string) *Object {
	return With(YAML(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %q}, data: {key: value}}`, name), annotations...)
}

// Secret has the stringData {key: value}.
func Secret(name string, annotations ...string) *Object {
	return With(YAML(`{apiVersion: v1, kind: Secret, metadata: {name: %q}, stringData: {key: value}}`, name), annotations...)
}

// Namespace is a Namespace.
func Namespace(name string, annotations ...string) *Object {
	return With(YAML(`{apiVersion: v1, kind: Namespace, metadata: {name: %q}}`, name), annotations...)
}

// Service has one port, and no targetPort.
func Service(name string, annotations ...string) *Object {
	return With(YAML(`{apiVersion: v1, kind: Service, metadata: {name: %q},
  spec: {selector: {app: web}, ports: [{port: 80}]}}`, name), annotations...)
}

// ClusterRole may read ConfigMaps.
func ClusterRole(name string, annotations ...string) *Object {
	return With(YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %q},
  rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]}`, name), annotations...)
}

// PVC has no class.
func PVC(name string, annotations ...string) *Object {
	return With(YAML(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %q},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name), annotations...)
}

const podSpec = `selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1"}]}}`

// Deployment has two replicas. It is not ready until it is marked so.
func Deployment(name string, annotations ...string) *Object {
	return With(YAML(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %q},
  spec: {replicas: 2, %s}}`, name, podSpec), annotations...)
}

// StatefulSet has one replica.
func StatefulSet(name string, annotations ...string) *Object {
	return With(YAML(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: %q},
  spec: {serviceName: web, %s}}`, name, podSpec), annotations...)
}

// Job runs the image.
func Job(name, image string, annotations ...string) *Object {
	return With(YAML(`{apiVersion: batch/v1, kind: Job, metadata: {name: %q},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: %q}]}}}}`, name, image), annotations...)
}

// App is a parent.
func App(name string) *Object {
	return YAML(`{apiVersion: test.reconcilekit.io/v1, kind: App, metadata: {name: %q}, spec: {}}`, name)
}

// Widget is a custom resource whose CRD is installed already.
func Widget(name string, annotations ...string) *Object {
	return With(YAML(`{apiVersion: test.reconcilekit.io/v1, kind: Widget, metadata: {name: %q}, spec: {size: 1}}`, name), annotations...)
}

// CRD defines Gadget in a group that one test has to itself.
func CRD(group string, annotations ...string) *Object {
	return With(YAML(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.%s},
  spec: {group: %[1]s, scope: Namespaced, names: {kind: Gadget, plural: gadgets},
    versions: [{name: v1, served: true, storage: true,
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, group), annotations...)
}

// Gadget is an instance of CRD(group).
func Gadget(group, name string, annotations ...string) *Object {
	return With(YAML(`{apiVersion: %s/v1, kind: Gadget, metadata: {name: %q}, spec: {size: 1}}`, group, name), annotations...)
}
