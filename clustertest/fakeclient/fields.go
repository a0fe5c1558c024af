package fakeclient

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/applyconfigurations"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// builtIn has the schemas of client-go's kinds. Its scheme is its own, as tests add to the global one.
var builtIn = sync.OnceValues(func() (*runtime.Scheme, managedfields.TypeConverter) {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	return scheme, applyconfigurations.NewTypeConverter(scheme)
})

// fieldManager is the API server's own. Without a schema, a custom resource's lists are atomic.
func fieldManager(gvk schema.GroupVersionKind) (*managedfields.FieldManager, error) {
	scheme, converter := builtIn()
	if !scheme.Recognizes(gvk) {
		converter = managedfields.NewDeducedTypeConverter()
	}
	return managedfields.NewDefaultFieldManager(converter, asIs{}, asIs{}, asIs{}, gvk, gvk.GroupVersion(), "", nil)
}

// asIs is the scheme of unstructured objects that have one version and no defaults.
type asIs struct{}

func (asIs) New(gvk schema.GroupVersionKind) (runtime.Object, error) {
	return named(gvk, client.ObjectKey{}), nil
}

func (asIs) Default(runtime.Object) {}

func (asIs) ConvertToVersion(in runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return in, nil
}

func (asIs) Convert(_, _, _ any) error { return errors.ErrUnsupported }

func (asIs) ConvertFieldLabel(_ schema.GroupVersionKind, label, value string) (string, string, error) {
	return label, value, nil
}

// credit works out the managedFields of obj after a write that was no apply. live is nil for a create.
func (w *wrapper) credit(live *unstructured.Unstructured, obj client.Object, manager string) error {
	gvk, err := w.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	if live == nil {
		live = named(gvk, client.ObjectKey{})
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return err
	}
	next := (&unstructured.Unstructured{Object: content}).DeepCopy()
	next.SetGroupVersionKind(gvk)
	next.SetManagedFields(live.GetManagedFields())
	if next, err = w.normalised(next); err != nil {
		return err
	}
	if next, err = updated(live, next, manager); err != nil {
		return err
	}
	w.ledger.note(live, next)
	w.ledger.complete(gvk.GroupKind(), obj)
	return nil
}

// updated returns next with manager as the owner of what has changed.
func updated(live, next *unstructured.Unstructured, manager string) (*unstructured.Unstructured, error) {
	fields, err := fieldManager(next.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	// The server names a writer that gives no name after its program.
	result := fields.UpdateNoErrors(withoutStatus(live), withoutStatus(next), cmp.Or(manager, filepath.Base(os.Args[0])))
	next = next.DeepCopy()
	next.SetManagedFields(result.(client.Object).GetManagedFields())
	return next, nil
}

func withoutStatus(obj *unstructured.Unstructured) *unstructured.Unstructured {
	content := maps.Clone(obj.Object)
	delete(content, "status")
	return (&unstructured.Unstructured{Object: content}).DeepCopy()
}
