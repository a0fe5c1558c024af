package workloads

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/reconcilekit/reconcilekit/internal/object"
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

// role is what a use means to a Pod.
type role struct {
	// restarts is set if a change calls for new Pods, and required if they cannot start without it. They are independent.
	restarts, required bool
	// asFile and asVariable say how containers see it. The kubelet makes no variable of a ConfigMap's binaryData.
	asFile, asVariable bool
	// ignored has the keys whose change restarts nothing, sorted.
	ignored []string
}

type uses map[use]role

// add notes data that containers see.
func (all uses) add(u use, optional *bool, asFile bool) {
	if u.name != "" {
		r := all[u]
		r.restarts, r.asFile, r.asVariable = true, r.asFile || asFile, r.asVariable || !asFile
		all[u] = r
		all.require(u, optional)
	}
}

// require notes that a key, and so its object, must exist.
func (all uses) require(key use, optional *bool) {
	if key.name != "" && !ptr.Deref(optional, false) {
		for _, u := range []use{key, {input: key.input}} {
			r := all[u]
			r.required = true
			all[u] = r
		}
	}
}

func (all uses) sorted() []use {
	return slices.SortedFunc(maps.Keys(all), func(a, b use) int { return cmp.Compare(a.id(), b.id()) })
}

// usesOf returns the data that reaches a Pod's containers. An image pull Secret does not.
func usesOf(pod *corev1.PodSpec) uses {
	all := uses{}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		all.addEnvironment(c)
	}
	all.addVolumes(pod)
	return all
}

func (all uses) addVolumes(pod *corev1.PodSpec) {
	subPaths := map[string][]string{}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, mount := range c.VolumeMounts {
			top, _, _ := strings.Cut(path.Clean(mount.SubPath), "/")
			subPaths[mount.Name] = append(subPaths[mount.Name], top)
		}
	}
	for _, v := range pod.Volumes {
		mounted, used := subPaths[v.Name]
		if !used {
			continue // the kubelet does not set it up
		}
		if slices.Contains(mounted, ".") {
			mounted = nil
		}
		if s := v.ConfigMap; s != nil {
			all.addFiles(input{configMap, s.Name}, s.Items, s.Optional, mounted)
		}
		if s := v.Secret; s != nil {
			all.addFiles(input{secret, s.SecretName}, s.Items, s.Optional, mounted)
		}
		for _, source := range ptr.Deref(v.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if s := source.ConfigMap; s != nil {
				all.addFiles(input{configMap, s.Name}, s.Items, s.Optional, mounted)
			}
			if s := source.Secret; s != nil {
				all.addFiles(input{secret, s.Name}, s.Items, s.Optional, mounted)
			}
		}
	}
}

func (all uses) addEnvironment(c corev1.Container) {
	for _, from := range c.EnvFrom {
		if s := from.ConfigMapRef; s != nil {
			all.add(use{input{configMap, s.Name}, ""}, s.Optional, false)
		}
		if s := from.SecretRef; s != nil {
			all.add(use{input{secret, s.Name}, ""}, s.Optional, false)
		}
	}
	for _, env := range c.Env {
		from := ptr.Deref(env.ValueFrom, corev1.EnvVarSource{})
		if s := from.ConfigMapKeyRef; s != nil {
			all.add(use{input{configMap, s.Name}, s.Key}, s.Optional, false)
		}
		if s := from.SecretKeyRef; s != nil {
			all.add(use{input{secret, s.Name}, s.Key}, s.Optional, false)
		}
	}
}

// addFiles adds the keys of a volume. mounted has the names that containers mount by subPath, or is nil if they see all of it.
func (all uses) addFiles(in input, items []corev1.KeyToPath, optional *bool, mounted []string) {
	all.require(use{in, ""}, optional)
	for _, item := range items {
		all.require(use{in, item.Key}, optional)
		if top, _, _ := strings.Cut(path.Clean(item.Path), "/"); mounted == nil || slices.Contains(mounted, top) {
			all.add(use{in, item.Key}, optional, true)
		}
	}
	if len(items) > 0 {
		return
	}
	if mounted == nil {
		all.add(use{in, ""}, optional, true)
	}
	for _, key := range mounted {
		all.add(use{in, key}, ptr.To(true), true) // a Pod starts without the file at a subPath
	}
}

// leaveOut applies the value of [RestartIgnoreAnnotation]. What it lists restarts nothing, but may still be required.
func (all uses) leaveOut(list string) error {
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		listed, ok := parseIgnored(item)
		if !ok {
			return fmt.Errorf("annotation %s has %q, and takes ConfigMap/NAME, ConfigMap/NAME/KEY, ConfigMap/*, the same for Secret, or *",
				RestartIgnoreAnnotation, object.Clip(item, 100))
		}
		for u, r := range all {
			switch {
			case item != "*" && (listed.kind != u.kind || listed.name != "*" && listed.name != u.name):
			case listed.key == "" || listed.key == u.key:
				r.restarts = false
			case u.key == "":
				r.ignored = slices.Compact(slices.Sorted(slices.Values(append(r.ignored, listed.key))))
			}
			all[u] = r
		}
	}
	return nil
}

func parseIgnored(item string) (listed use, ok bool) {
	kind, rest, _ := strings.Cut(item, "/")
	name, key, hasKey := strings.Cut(rest, "/")
	listed = use{input{kind, name}, key}
	switch {
	case kind != configMap && kind != secret:
		return listed, item == "*"
	case name == "" || strings.ContainsAny(name, " *"):
		return listed, rest == "*"
	}
	return listed, !hasKey || len(validation.IsConfigMapKey(key)) == 0
}
