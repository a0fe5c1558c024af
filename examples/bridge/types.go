package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reconcilekit/reconcilekit/examples/internal/operator"
)

const group = "bridge.example.com"

// Application is a team's request, in the team's own namespace.
type Application struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ApplicationSpec   `json:"spec"`
	Status ApplicationStatus `json:"status,omitzero"`
}

// ApplicationSpec says what to release, and where.
type ApplicationSpec struct {
	Spec `json:",inline"`

	// TargetNamespace holds the Release. Empty means the central namespace. It cannot be changed.
	TargetNamespace string `json:"targetNamespace,omitempty"`
}

// ApplicationStatus tells a team about a Release that it may have no right to read.
type ApplicationStatus struct {
	operator.Status `json:",inline"`

	Release string `json:"release,omitempty"`
	Phase   string `json:"phase,omitempty"`
}

// Release is what a deployment system, which watches only its own namespace, acts on.
type Release struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   Spec          `json:"spec"`
	Status ReleaseStatus `json:"status,omitzero"`
}

// ReleaseStatus is written by the deployment system.
type ReleaseStatus struct {
	Phase string `json:"phase,omitempty"`
}

// Spec is copied from an Application to its Release.
type Spec struct {
	Image string `json:"image"`
}

func (a *Application) DeepCopyObject() runtime.Object { return operator.Copy(a) }
func (r *Release) DeepCopyObject() runtime.Object     { return operator.Copy(r) }

func addTypes(scheme *runtime.Scheme) {
	operator.Register[Application](scheme, group)
	operator.Register[Release](scheme, group)
}
