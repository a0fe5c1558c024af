package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/examples/internal/operator"
)

const group = "mesh.example.com"

// resource is what the three kinds have in common.
type resource interface {
	client.Object
	// mesh is the name of its Mesh, in the same namespace.
	mesh() string
	// remote gives its path and content in the external API.
	remote() (path string, content any)
	status() *operator.Status
}

// Mesh holds VirtualNodes and VirtualServices.
type Mesh struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   MeshSpec        `json:"spec"`
	Status operator.Status `json:"status,omitzero"`
}

// MeshSpec says whether traffic may leave the mesh.
type MeshSpec struct {
	AllowEgress bool `json:"allowEgress"`
}

// VirtualNode is a backend.
type VirtualNode struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   NodeSpec        `json:"spec"`
	Status operator.Status `json:"status,omitzero"`
}

// NodeSpec says where a backend listens.
type NodeSpec struct {
	Mesh string `json:"mesh"`
	Port int32  `json:"port"`
}

// VirtualService is a name that routes to a VirtualNode.
type VirtualService struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ServiceSpec     `json:"spec"`
	Status operator.Status `json:"status,omitzero"`
}

// ServiceSpec names the backend.
type ServiceSpec struct {
	Mesh string `json:"mesh"`
	Node string `json:"node"`
}

func (m *Mesh) mesh() string           { return m.Name }
func (n *VirtualNode) mesh() string    { return n.Spec.Mesh }
func (s *VirtualService) mesh() string { return s.Spec.Mesh }

func (m *Mesh) remote() (string, any)           { return meshPath(m), m.Spec }
func (n *VirtualNode) remote() (string, any)    { return meshPath(n) + "/nodes/" + n.Name, n.Spec }
func (s *VirtualService) remote() (string, any) { return meshPath(s) + "/services/" + s.Name, s.Spec }

// meshPath is unique, as a namespace has no dot in its name.
func meshPath(r resource) string { return "/meshes/" + r.GetNamespace() + "." + r.mesh() }

func (m *Mesh) status() *operator.Status           { return &m.Status }
func (n *VirtualNode) status() *operator.Status    { return &n.Status }
func (s *VirtualService) status() *operator.Status { return &s.Status }

func (m *Mesh) DeepCopyObject() runtime.Object           { return operator.Copy(m) }
func (n *VirtualNode) DeepCopyObject() runtime.Object    { return operator.Copy(n) }
func (s *VirtualService) DeepCopyObject() runtime.Object { return operator.Copy(s) }

func addTypes(scheme *runtime.Scheme) {
	operator.Register[Mesh](scheme, group)
	operator.Register[VirtualNode](scheme, group)
	operator.Register[VirtualService](scheme, group)
}
