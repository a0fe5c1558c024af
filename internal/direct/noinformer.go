package direct

import (
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// NoInformer is an option that exempts one request from controller-runtime's read-your-writes consistency.
// With that on, any request first starts an informer for its kind: a write to one Secret would cache all
// Secrets, or hang without the permission to list them.
//
// It stands in for client.DisableReadYourWritesConsistency, which the oldest supported controller-runtime
// lacks. Where the options have no such field, it does nothing.
var NoInformer noInformer

type noInformer struct{}

func (noInformer) set(options any) {
	field := reflect.ValueOf(options).Elem().FieldByName("DisableReadYourWritesConsistency")
	if field.Kind() == reflect.Bool {
		field.SetBool(true)
	}
}

func (n noInformer) ApplyToGet(o *client.GetOptions)                           { n.set(o) }
func (n noInformer) ApplyToList(o *client.ListOptions)                         { n.set(o) }
func (n noInformer) ApplyToCreate(o *client.CreateOptions)                     { n.set(o) }
func (n noInformer) ApplyToPatch(o *client.PatchOptions)                       { n.set(o) }
func (n noInformer) ApplyToDelete(o *client.DeleteOptions)                     { n.set(o) }
func (n noInformer) ApplyToSubResourcePatch(o *client.SubResourcePatchOptions) { n.set(o) }
