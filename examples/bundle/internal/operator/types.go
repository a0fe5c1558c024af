package operator

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is where Bundles are served.
var GroupVersion = schema.GroupVersion{Group: "examples.reconcilekit.io", Version: "v1alpha1"}

// AddToScheme registers Bundle and BundleList.
func AddToScheme(scheme *runtime.Scheme) {
	scheme.AddKnownTypes(GroupVersion, &Bundle{}, &BundleList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
}

// Bundle is a list of objects that are applied, pruned and deleted together.
type Bundle struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   Spec   `json:"spec"`
	Status Status `json:"status,omitzero"`
}

// Spec is described field by field in crd.yaml.
type Spec struct {
	Resources           []runtime.RawExtension `json:"resources,omitempty"`
	AllowEmpty          bool                   `json:"allowEmpty,omitempty"`
	OptionalKinds       []string               `json:"optionalKinds,omitempty"`
	Stages              []string               `json:"stages,omitempty"`
	StuckTimeoutSeconds int32                  `json:"stuckTimeoutSeconds,omitempty"`
	RestartOnChange     bool                   `json:"restartOnChange,omitempty"`
	GrowVolumes         bool                   `json:"growVolumes,omitempty"`
	Paused              bool                   `json:"paused,omitempty"`
	DeletionPolicy      string                 `json:"deletionPolicy,omitempty"`
}

// Status holds the Ready condition.
type Status struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// BundleList is a list of Bundles.
type BundleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Bundle `json:"items"`
}

// DeepCopy returns a copy that shares no memory with b.
func (b *Bundle) DeepCopy() *Bundle {
	out := *b
	b.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Resources = slices.Clone(b.Spec.Resources)
	for i := range b.Spec.Resources {
		b.Spec.Resources[i].DeepCopyInto(&out.Spec.Resources[i])
	}
	out.Spec.OptionalKinds = slices.Clone(b.Spec.OptionalKinds)
	out.Spec.Stages = slices.Clone(b.Spec.Stages)
	out.Status.Conditions = slices.Clone(b.Status.Conditions)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (b *Bundle) DeepCopyObject() runtime.Object { return b.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (l *BundleList) DeepCopyObject() runtime.Object {
	out := *l
	l.ListMeta.DeepCopyInto(&out.ListMeta)
	out.Items = slices.Clone(l.Items)
	for i := range l.Items {
		out.Items[i] = *l.Items[i].DeepCopy()
	}
	return &out
}
