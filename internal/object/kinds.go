package object

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reconcilekit/reconcilekit/report"
)

// The kinds that get special treatment.
var (
	Namespace   = schema.GroupKind{Kind: "Namespace"}
	ConfigMap   = schema.GroupKind{Kind: "ConfigMap"}
	ClusterRole = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}
	DaemonSet   = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	Secret      = schema.GroupKind{Kind: "Secret"}
	PVC         = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	PV          = schema.GroupKind{Kind: "PersistentVolume"}
	Service     = schema.GroupKind{Kind: "Service"}
	Deployment  = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	Pod         = schema.GroupKind{Kind: "Pod"}
	Job         = schema.GroupKind{Group: "batch", Kind: "Job"}
	StatefulSet = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	CRD         = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	APIService  = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
)

// The groups are listed one by one, because some CRDs have a group that ends in k8s.io too.
var builtInGroups = sets.New("", "apps", "batch", "autoscaling", "policy", "extensions",
	"admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io", "certificates.k8s.io",
	"coordination.k8s.io", "discovery.k8s.io", "events.k8s.io", "flowcontrol.apiserver.k8s.io",
	"networking.k8s.io", "node.k8s.io", "rbac.authorization.k8s.io", "resource.k8s.io",
	"scheduling.k8s.io", "storage.k8s.io", "storagemigration.k8s.io")

var workloads = sets.New(Job, StatefulSet, Deployment, DaemonSet,
	schema.GroupKind{Group: "apps", Kind: "ReplicaSet"},
	schema.GroupKind{Group: "batch", Kind: "CronJob"},
	schema.GroupKind{Kind: "ReplicationController"})

// GroupKind returns the kind of ref.
func GroupKind(ref report.Ref) schema.GroupKind {
	return schema.GroupKind{Group: ref.Group, Kind: ref.Kind}
}

// NamespaceRef returns the identity of a Namespace.
func NamespaceRef(name string) report.Ref { return report.Ref{Kind: Namespace.Kind, Name: name} }

// IsBuiltIn reports whether kube-apiserver itself serves the group.
func IsBuiltIn(group string) bool { return builtInGroups.Has(group) }

// IsWorkload reports whether the kind is a built-in one that runs Pods.
func IsWorkload(gk schema.GroupKind) bool { return workloads.Has(gk) }

// HoldsData reports whether deleting an object of the kind destroys more than the object.
func HoldsData(gk schema.GroupKind) bool { return gk == Namespace || gk == CRD || gk == PVC }
