package workloads

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const (
	configMap = "ConfigMap"
	secret    = "Secret"
)

// input is a ConfigMap or Secret in the workload's namespace.
type input struct{ kind, name string }

func (in input) String() string { return in.kind + " " + in.name }

// use is one key of an input or, with no key, all of them.
type use struct {
	input
	key string
}

// id is the stored form. No name or key can hold a slash.
func (u use) id() string { return path.Join(u.kind, u.name, u.key) }

// role is what a use means to a Pod. Its two fields are independent.
type role struct {
	// restarts is set if a change calls for new Pods, and required if they cannot start without it.
	restarts, required bool
}

type uses map[use]role

// add notes data that containers see.
func (all uses) add(kind, name, key string, optional *bool) {
	if name != "" {
		u := use{input{kind, name}, key}
		all[u] = role{restarts: true, required: all[u].required}
		all.require(kind, name, key, optional)
	}
}

// require notes that a key, and so its object, must exist.
func (all uses) require(kind, name, key string, optional *bool) {
	if name != "" && !ptr.Deref(optional, false) {
		in := input{kind, name}
		for _, u := range []use{{in, key}, {in, ""}} {
			all[u] = role{restarts: all[u].restarts, required: true}
		}
	}
}

func (all uses) sorted() []use {
	return slices.SortedFunc(maps.Keys(all), func(a, b use) int { return cmp.Compare(a.id(), b.id()) })
}

// usesOf returns the data that reaches a Pod's containers. An image pull Secret does not.
func usesOf(pod *corev1.PodSpec) uses {
	all := uses{}
	subPaths := map[string][]string{}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		all.addEnvironment(c)
		for _, mount := range c.VolumeMounts {
			top, _, _ := strings.Cut(path.Clean(mount.SubPath), "/")
			subPaths[mount.Name] = append(subPaths[mount.Name], top)
		}
	}
	for _, v := range pod.Volumes {
		mounted := subPaths[v.Name]
		if slices.Contains(mounted, ".") {
			mounted = nil
		}
		if s := v.ConfigMap; s != nil {
			all.addFiles(configMap, s.Name, s.Items, s.Optional, mounted)
		}
		if s := v.Secret; s != nil {
			all.addFiles(secret, s.SecretName, s.Items, s.Optional, mounted)
		}
		for _, source := range ptr.Deref(v.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if s := source.ConfigMap; s != nil {
				all.addFiles(configMap, s.Name, s.Items, s.Optional, mounted)
			}
			if s := source.Secret; s != nil {
				all.addFiles(secret, s.Name, s.Items, s.Optional, mounted)
			}
		}
	}
	return all
}

func (all uses) addEnvironment(c corev1.Container) {
	for _, from := range c.EnvFrom {
		if s := from.ConfigMapRef; s != nil {
			all.add(configMap, s.Name, "", s.Optional)
		}
		if s := from.SecretRef; s != nil {
			all.add(secret, s.Name, "", s.Optional)
		}
	}
	for _, env := range c.Env {
		from := ptr.Deref(env.ValueFrom, corev1.EnvVarSource{})
		if s := from.ConfigMapKeyRef; s != nil {
			all.add(configMap, s.Name, s.Key, s.Optional)
		}
		if s := from.SecretKeyRef; s != nil {
			all.add(secret, s.Name, s.Key, s.Optional)
		}
	}
}

// addFiles adds the keys of a volume. mounted has the names that containers mount by subPath, or is nil if they see all of it.
func (all uses) addFiles(kind, name string, items []corev1.KeyToPath, optional *bool, mounted []string) {
	all.require(kind, name, "", optional)
	for _, item := range items {
		all.require(kind, name, item.Key, optional)
		if top, _, _ := strings.Cut(path.Clean(item.Path), "/"); mounted == nil || slices.Contains(mounted, top) {
			all.add(kind, name, item.Key, optional)
		}
	}
	if len(items) > 0 {
		return
	}
	if mounted == nil {
		all.add(kind, name, "", optional)
	}
	for _, key := range mounted {
		all.add(kind, name, key, ptr.To(true)) // a Pod starts without the file at a subPath
	}
}
