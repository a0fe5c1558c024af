package main

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reconcilekit/reconcilekit/examples/internal/operator"
)

const group = "appset.example.com"

// AppSet makes one App for each entry.
type AppSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   AppSetSpec      `json:"spec"`
	Status operator.Status `json:"status,omitzero"`
}

// AppSetSpec is a list and a template.
type AppSetSpec struct {
	Entries []Entry `json:"entries,omitempty"`
	// EntriesFrom names a ConfigMap with more entries, as YAML under the key "entries".
	EntriesFrom string `json:"entriesFrom,omitempty"`
	// AllowEmpty says that having no entry at all is meant.
	AllowEmpty bool `json:"allowEmpty,omitempty"`
	// Template is the spec of each App. In its values, ${key} stands for the entry's value.
	Template AppSpec `json:"template"`
}

// Entry holds the values for one App. It must have a "name".
type Entry map[string]string

// App stands for a deployed application. What it deploys is one ConfigMap.
type App struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AppSpec `json:"spec"`
}

// AppSpec is the content of the ConfigMap.
type AppSpec struct {
	Data map[string]string `json:"data,omitempty"`
}

func (s *AppSet) DeepCopyObject() runtime.Object { return operator.Copy(s) }
func (a *App) DeepCopyObject() runtime.Object    { return operator.Copy(a) }

func addTypes(scheme *runtime.Scheme) {
	operator.Register[AppSet](scheme, group)
	operator.Register[App](scheme, group)
}
