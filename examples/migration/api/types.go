// Package api holds the Database type, which all versions of the operator serve.
package api

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reconcilekit/reconcilekit/examples/internal/operator"
)

// Database is a StatefulSet with its Services, configuration and credentials.
type Database struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   DatabaseSpec   `json:"spec"`
	Status DatabaseStatus `json:"status,omitzero"`
}

// DatabaseSpec is what the user asks for.
type DatabaseSpec struct {
	Image    string `json:"image"`
	Replicas int32  `json:"replicas"`
	// Storage is the size of each replica's volume.
	Storage resource.Quantity `json:"storage"`
	// Config is the content of the configuration file.
	Config string `json:"config,omitempty"`
	// Metrics adds a Service for metrics and, where its CRD is installed, a ServiceMonitor.
	Metrics bool `json:"metrics,omitempty"`

	// Only the version with a Kit reads the fields below.

	// CASecret names a Secret whose ca.crt is handed to clients with their credentials.
	CASecret string `json:"caSecret,omitempty"`
	// HoldRestarts puts off each change that would restart a Pod.
	HoldRestarts bool `json:"holdRestarts,omitempty"`
}

// DatabaseStatus is what the operator reports.
type DatabaseStatus struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

// DeepCopy returns a copy that shares no memory with db.
func (db *Database) DeepCopy() *Database { return operator.Copy(db) }

// DeepCopyObject implements [runtime.Object].
func (db *Database) DeepCopyObject() runtime.Object { return db.DeepCopy() }

// AddToScheme registers Database and its list.
func AddToScheme(scheme *runtime.Scheme) {
	operator.Register[Database](scheme, "migration.example.com")
}
