package fakeclient

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// clusterScoped has the built-in kinds that testrestmapper takes to be namespaced.
var clusterScoped = sets.New("CSIDriver", "CSINode", "DeviceClass", "FlowSchema", "IngressClass", "IPAddress",
	"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "PriorityLevelConfiguration", "ResourceSlice", "RuntimeClass",
	"SelfSubjectReview", "ServiceCIDR", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "VolumeAttributesClass", "ClusterTrustBundle")

// newMapper maps the kinds of c's scheme as well as those of its mapper.
func newMapper(c client.Client) meta.RESTMapper {
	scopes := meta.FirstHitRESTMapper{MultiRESTMapper: meta.MultiRESTMapper{c.RESTMapper(), testrestmapper.TestOnlyStaticRESTMapper(c.Scheme())}}
	official, _ := builtIn()
	known := meta.NewDefaultRESTMapper(c.Scheme().PrioritizedVersionsAllGroups())
	for gvk := range c.Scheme().AllKnownTypes() {
		if clusterScoped.Has(gvk.Kind) && official.Recognizes(gvk) {
			known.Add(gvk, meta.RESTScopeRoot)
		} else if mapping, err := scopes.RESTMapping(gvk.GroupKind(), gvk.Version); err == nil {
			known.Add(gvk, mapping.Scope)
		}
	}
	return meta.FirstHitRESTMapper{MultiRESTMapper: meta.MultiRESTMapper{known, c.RESTMapper()}}
}
