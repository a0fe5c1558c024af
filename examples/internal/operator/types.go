package operator

import (
	"encoding/json"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// List is the list type of the kind T.
type List[T any] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []T `json:"items"`
}

// DeepCopyObject implements [runtime.Object].
func (l *List[T]) DeepCopyObject() runtime.Object { return Copy(l) }

// Copy makes a deep copy by way of JSON. That is slower than generated code, but
// cannot fall behind the type.
func Copy[T any](in *T) *T {
	data, err := json.Marshal(in)
	utilruntime.Must(err)
	out := new(T)
	utilruntime.Must(json.Unmarshal(data, out))
	return out
}

// Register adds T and its [List] to the scheme, as version v1 of the group.
func Register[T any, P interface {
	*T
	runtime.Object
}](scheme *runtime.Scheme, group string) {
	gv := schema.GroupVersion{Group: group, Version: "v1"}
	scheme.AddKnownTypes(gv, P(new(T)))
	scheme.AddKnownTypeWithName(gv.WithKind(reflect.TypeFor[T]().Name()+"List"), &List[T]{})
	metav1.AddToGroupVersion(scheme, gv)
}
