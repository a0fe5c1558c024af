package fakeclient

import (
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// clusterScoped has the types of the built-in kinds that have no namespace:
// those whose typed client, such as CoreV1().Nodes(), takes none. Unlike
// testrestmapper's list, it keeps up with the client-go that is linked in.
var clusterScoped = sync.OnceValue(func() sets.Set[reflect.Type] {
	types := sets.New[reflect.Type]()
	for _, group := range parameterless(reflect.TypeFor[kubernetes.Interface]()) {
		for _, resource := range parameterless(group) {
			if create, ok := resource.MethodByName("Create"); ok {
				types.Insert(create.Type.Out(0).Elem())
			}
		}
	}
	return types
})

// parameterless returns the interfaces that iface's methods without parameters return.
func parameterless(iface reflect.Type) (results []reflect.Type) {
	for i := range iface.NumMethod() {
		if method := iface.Method(i).Type; method.NumIn() == 0 && method.NumOut() == 1 && method.Out(0).Kind() == reflect.Interface {
			results = append(results, method.Out(0))
		}
	}
	return results
}

// newMapper maps the kinds of c's scheme as well as those of its mapper.
func newMapper(c client.Client) meta.RESTMapper {
	static := testrestmapper.TestOnlyStaticRESTMapper(c.Scheme())
	scopes := meta.FirstHitRESTMapper{MultiRESTMapper: meta.MultiRESTMapper{c.RESTMapper(), static}}
	known := meta.NewDefaultRESTMapper(c.Scheme().PrioritizedVersionsAllGroups())
	for gvk, goType := range c.Scheme().AllKnownTypes() {
		if clusterScoped().Has(goType) {
			known.Add(gvk, meta.RESTScopeRoot)
		} else if mapping, err := scopes.RESTMapping(gvk.GroupKind(), gvk.Version); err == nil {
			known.Add(gvk, mapping.Scope)
		}
	}
	return meta.FirstHitRESTMapper{MultiRESTMapper: meta.MultiRESTMapper{known, c.RESTMapper()}}
}
