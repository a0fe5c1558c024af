package search

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/internal/rig"
)

// This file reads and writes objects, as anybody could. The stored format is spelt out, to share no code with the library.

const (
	hands        = "hands"
	partOfLabel  = "applyset.kubernetes.io/part-of"
	ourKeep      = "reconcilekit.io/keep"
	ourWave      = "reconcilekit.io/wave"
	ourStage     = "reconcilekit.io/stage"
	stampPath    = "spec.template.metadata.annotations.restart.reconcilekit.io/stamp"
	surgePath    = "spec.strategy.rollingUpdate.maxSurge"
	commandPath  = "spec.template.spec.containers.0.command.0"
	rolledPath   = "spec.template.metadata.annotations.kubectl.kubernetes.io/restartedAt"
	injectedPath = "spec.template.spec.subdomain"
	sizePath     = "spec.volumeClaimTemplates.0.spec.resources.requests.storage"
)

// theirKeeps are other tools' keep markers.
var theirKeeps = map[string][2]string{"helm": {"helm.sh/resource-policy", "keep"}, "kapp": {"kapp.k14s.io/delete-strategy", "orphan"}}

var (
	appKind = schema.GroupVersionKind{Group: "test.reconcilekit.io", Version: "v1", Kind: "App"}
	podKind = schema.GroupVersionKind{Version: "v1", Kind: "Pod"}
	// kindOf has the kinds of members, by resource.
	kindOf = map[string]schema.GroupVersionKind{
		"configmaps": {Version: "v1", Kind: "ConfigMap"}, "secrets": {Version: "v1", Kind: "Secret"},
		"services": {Version: "v1", Kind: "Service"}, "persistentvolumeclaims": {Version: "v1", Kind: "PersistentVolumeClaim"},
		"deployments": {Group: "apps", Version: "v1", Kind: "Deployment"}, "statefulsets": {Group: "apps", Version: "v1", Kind: "StatefulSet"},
		"jobs": {Group: "batch", Version: "v1", Kind: "Job"}, "stores": appKind.GroupVersion().WithKind("Store"),
		"clusterroles": {Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRole"},
	}
)

// get returns nil for an object that does not exist.
func (h *history) get(kind schema.GroupVersionKind, name string) *object {
	obj := &object{}
	obj.SetGroupVersionKind(kind)
	err := h.client.Get(h.ctx, client.ObjectKey{Namespace: h.ns, Name: name}, obj)
	if apierrors.IsNotFound(err) {
		return nil
	}
	must(err)
	return obj
}

func (h *history) list(kind schema.GroupVersionKind) (all []*object) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind)
	must(h.client.List(h.ctx, list, client.InNamespace(h.ns)))
	for i := range list.Items {
		all = append(all, &list.Items[i])
	}
	return all
}

func mergePatch(format string, args ...any) client.Patch {
	data, err := json.Marshal(rig.YAML(format, args...).Object)
	must(err)
	return client.RawPatch(types.MergePatchType, data)
}

// patch does nothing to an object that has gone meanwhile.
func (h *history) patch(obj *object, format string, args ...any) {
	must(client.IgnoreNotFound(h.client.Patch(h.ctx, obj.DeepCopy(), mergePatch(format, args...))))
}

func hasRecord(parent *object) bool {
	return parent.GetAnnotations()["reconcilekit.io/set"] != "" || parent.GetAnnotations()["set.reconcilekit.io/named"] != ""
}

// recordsReplacement reports whether a parent holds a workload that is to be replaced with its Pods left running.
func recordsReplacement(parent *object) bool {
	for key := range parent.GetAnnotations() {
		if strings.HasPrefix(key, "resize.reconcilekit.io/") || strings.HasPrefix(key, "progress.reconcilekit.io/Handover") {
			return true
		}
	}
	return false
}

func terminating(obj *object) bool { return obj.GetDeletionTimestamp() != nil }

func number(obj *object, path string) int64 {
	n, _ := rig.Field(obj, path).(int64)
	return n
}

func ownedBy(obj *object, owner types.UID) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner })
}

func smaller(a, b string) bool {
	size := resource.MustParse(a)
	return size.Cmp(resource.MustParse(b)) < 0
}

// fields has values by their dotted paths.
type fields map[string]string

// content is all of an object but its status, and the metadata that belongs to Kubernetes or to the library.
func content(obj *object) fields {
	all := fields{}
	for key, value := range obj.Object {
		if key != "metadata" && key != "status" {
			all.add(key, value)
		}
	}
	for section, values := range map[string]map[string]string{"labels": obj.GetLabels(), "annotations": obj.GetAnnotations()} {
		for key, value := range values {
			defaulted := key == "controller-uid" || key == "job-name" // the server gives these to a Job that has no labels
			if !strings.Contains(key, "reconcilekit.io/") && !strings.Contains(key, "kubernetes.io/") && !defaulted {
				all["metadata."+section+"."+key] = value
			}
		}
	}
	return all
}

func (f fields) add(path string, value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for key, item := range value {
			f.add(path+"."+key, item)
		}
	case []any:
		for i, item := range value {
			f.add(fmt.Sprint(path, ".", i), item)
		}
	default:
		f[path] = fmt.Sprint(value)
	}
}

func (f fields) filter(keep func(path string) bool) fields {
	rest := maps.Clone(f)
	maps.DeleteFunc(rest, func(path, _ string) bool { return !keep(path) })
	return rest
}

func (f fields) under(prefix string) fields {
	return f.filter(func(path string) bool { return strings.HasPrefix(path, prefix) })
}

func (f fields) without(prefixes ...string) fields {
	return f.filter(func(path string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path, prefix) })
	})
}

// diff is empty if the two are equal.
func (f fields) diff(to fields) string {
	var lines []string
	both := maps.Clone(f)
	maps.Copy(both, to)
	for _, path := range slices.Sorted(maps.Keys(both)) {
		if f[path] != to[path] {
			lines = append(lines, fmt.Sprintf("%s: %q -> %q", path, f[path], to[path]))
		}
	}
	return strings.Join(lines, ", ")
}

func template(obj *object) fields { return content(obj).under("spec.template.") }

// valueOf is what the spec's key for its slot would be, if the object were as desired.
func valueOf(obj *object) string {
	f := content(obj)
	if obj.GetKind() == "Secret" {
		plain, _ := base64.StdEncoding.DecodeString(f["data.key"]) // the server has checked it
		return string(plain)
	}
	return cmp.Or(strings.TrimSuffix(f["data.key"], "!"), f["spec.shards"], f["spec.template.spec.containers.0.image"], f["spec.containers.0.image"])
}

// inputsOf names the ConfigMaps and Secrets of a workload or a Pod.
func inputsOf(obj *object) []string {
	return slices.Collect(maps.Values(content(obj).filter(func(path string) bool { return strings.HasSuffix(path, "Ref.name") })))
}

// isPodOf goes by the name, which also tells of a Pod that has lost its owner.
func isPodOf(pod *object, workload string) bool {
	return strings.HasPrefix(pod.GetName(), workload+"-")
}

var freshByBody sync.Map

// fresh is the content that a slot's object has if it is simply created: the server's answer to a dry run.
func (h *history) fresh(s spec, slot string) fields {
	obj := s.with("untidy=").render(metav1.NamespaceDefault, slot, parentLabels())
	obj.SetName("fresh")
	body := fmt.Sprint(obj.Object)
	if known, ok := freshByBody.Load(body); ok {
		return known.(fields)
	}
	must(h.client.Create(h.ctx, obj, client.DryRunAll))
	freshByBody.Store(body, content(obj))
	return content(obj)
}

func parentLabels() map[string]string { return map[string]string{"team": "shop"} }
